#include "cli/metrics_file.h"
#include "cli/output_file.h"
#include "support/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static struct error error;

static mode_t mode_of(const char *path)
{
    struct stat status;
    cr_assert_eq(stat(path, &status), 0, "%s", path);
    return status.st_mode & ALLPERMS;
}

Test(writer, keeps_what_a_full_pipe_will_not_take)
{
    enum { LINES = 3, LINE_BYTES = 100000 };
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    struct buffered_writer writer = {.fd = ends[1]};
    for (int line = 0; line < LINES; line++) {
        cr_assert_not(writer_write(&writer, textf("%*d", LINE_BYTES, line)));
        cr_assert_eq(errno, EAGAIN);
    }
    cr_assert_not(fcntl(ends[1], F_GETFL) & O_NONBLOCK);

    static char received[LINES * LINE_BYTES];
    for (size_t size = 0; size < sizeof received; writer_flush(&writer, 0))
        size += read(ends[0], received + size, sizeof received - size);
    for (int line = 0; line < LINES; line++)
        cr_assert_eq(received[(line + 1) * LINE_BYTES - 1], '0' + line);
    writer_deinit(&writer);
}

Test(writer, drops_text_once_its_backlog_is_full)
{
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    struct buffered_writer writer = {.fd = ends[1]};
    const char *megabyte = textf("%*s", 1 << 20, "");
    for (int i = 0; i < 10; i++)
        cr_assert_not(writer_write(&writer, megabyte));
    cr_assert_eq(errno, ENOBUFS);
    cr_assert_leq(writer.backlog_size, 5 << 20);
    writer_deinit(&writer);
}

Test(output_file, is_private_and_follows_rotation)
{
    umask(0);
    struct output_file file;
    cr_assert(output_file_open(&file, scratch("log"), OUTPUT_APPEND, &error));
    cr_assert(output_file_append(&file, 1, "old\n"));
    cr_assert_eq(rename(scratch("log"), scratch("log.1")), 0);
    cr_assert(output_file_append(&file, 1, "new\n"));
    output_file_close(&file);
    cr_assert_str_eq(read_file(scratch("log.1"), NULL), "old\n");
    cr_assert_str_eq(read_file(scratch("log"), NULL), "new\n");
    cr_assert_eq(mode_of(scratch("log")), 0600);
}

Test(output_file, is_one_for_each_process)
{
    struct output_file file;
    cr_assert(output_file_open(&file, scratch("%s.%p.log"), OUTPUT_APPEND, &error));
    output_file_append(&file, 1, "a\n");
    output_file_append(&file, 22, "b");
    output_file_append(&file, 1, "c");
    output_file_close(&file);
    cr_assert_str_eq(read_file(scratch("%s.1.log"), NULL), "a\nc");
    cr_assert_str_eq(read_file(scratch("%s.22.log"), NULL), "b");
    cr_assert_not(output_file_open(&file, scratch("missing/%p"), OUTPUT_APPEND, &error));
    assert_contains(error.message, "No such file");
}

Test(output_file, does_not_wait_for_a_fifo_to_be_read)
{
    struct output_file file;
    cr_assert_eq(mkfifo(scratch("fifo"), 0600), 0);
    cr_assert_not(output_file_open(&file, scratch("fifo"), OUTPUT_APPEND, &error));
    assert_contains(error.message, "fifo");
}

Test(metrics_file, is_readable_by_a_collector_unless_its_owner_says_otherwise)
{
    umask(022);
    struct metrics_file file;
    cr_assert(metrics_file_open(&file, scratch("pools.prom"), &error));
    metrics_file_close(&file);
    cr_assert_eq(mode_of(scratch("pools.prom")), 0644);

    chmod(scratch("pools.prom"), 0640);
    cr_assert(metrics_file_open(&file, scratch("pools.prom"), &error));
    metrics_file_close(&file);
    cr_assert_eq(mode_of(scratch("pools.prom")), 0640);
}

Test(metrics_file, never_replaces_what_is_no_regular_file)
{
    struct metrics_file file;
    cr_assert_eq(mkfifo(scratch("fifo"), 0600), 0);
    cr_assert_not(metrics_file_open(&file, scratch("fifo"), &error));
    assert_contains(error.message, "not a regular file");
}
