#include "cli/output_file.h"

#include "capture/target/files.h"
#include "cli/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

char *path_for_pid(const char *pattern, pid_t pid)
{
    DRAFT(path);
    for (const char *mark; (mark = strstr(pattern, "%p")); pattern = mark + 2)
        fprintf(path.out, "%.*s%d", (int)(mark - pattern), pattern, pid);
    fputs(pattern, path.out);
    return xstrdup(draft_text(&path));
}

/* Such a name may mean something else later: /dev/stdout does once CMD has started. */
static bool names_descriptor(const char *path)
{
    return strcmp(path, "-") == 0 || fnmatch("/dev/std*", path, 0) == 0 ||
           fnmatch("/dev/fd/*", path, 0) == 0 || fnmatch("/proc/*/fd/*", path, 0) == 0;
}

/* A write that a full disk cut short must not spoil the next line of JSON too. */
static void end_torn_line(int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || !file.st_size)
        return;
    SCOPED_FD int reader = reopen(fd, O_RDONLY);
    char first, last;
    if (pread(reader, &first, 1, 0) == 1 && first == '{' &&
        pread(reader, &last, 1, file.st_size - 1) == 1 && last != '\n')
        (void)!write(fd, "\n", 1);
}

static int open_output(const char *path, enum output_mode mode)
{
    if (strcmp(path, "-") == 0)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    int truncate = mode == OUTPUT_REPLACE && !names_descriptor(path) ? O_TRUNC : 0;
    /* Without O_NONBLOCK, opening a FIFO would wait for a reader. */
    int fd =
        open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | truncate,
             S_IRUSR | S_IWUSR);
    if (fd >= 0 && !names_descriptor(path))
        end_torn_line(fd);
    return fd;
}

static bool can_create(const char *pattern)
{
    SCOPED_FREE char *directory = xstrndup(pattern, lbasename(pattern) - pattern);
    return access(directory, W_OK | X_OK) == 0;
}

bool output_file_open(struct output_file *file, const char *pattern, enum output_mode mode,
                      struct error *error)
{
    *file = (struct output_file){0};
    if (!pattern)
        return true;
    bool later = strstr(pattern, "%p");
    int fd = later ? -1 : open_output(pattern, mode);
    if (later ? !can_create(pattern) : fd < 0)
        return fail(error, "cannot write to %s: %m", pattern);
    *file = (struct output_file){.pattern = pattern, .writer.fd = fd};
    return true;
}

static bool note_trouble(struct output_file *file)
{
    if (*file->trouble.message)
        return false;
    bool unread = errno == EAGAIN || errno == ENOBUFS;
    return fail(&file->trouble, "cannot write to %s: %s", file->pattern,
                unread ? "it takes no more" : strerror(errno));
}

static bool is_open_as(int fd, const char *path)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static void release(struct output_file *file, int patience_ms)
{
    if (!writer_flush(&file->writer, patience_ms))
        note_trouble(file);
    writer_deinit(&file->writer);
    scoped_close(&file->writer.fd);
}

static bool open_anew(struct output_file *file, const char *path)
{
    int fd = open_output(path, OUTPUT_APPEND);
    if (fd < 0)
        return note_trouble(file);
    release(file, 0);
    file->writer.fd = fd;
    return true;
}

bool output_file_append(struct output_file *file, pid_t pid, const char *text)
{
    if (!file->pattern)
        return false;
    SCOPED_FREE char *path = path_for_pid(file->pattern, pid);
    bool current = (file->writer.fd >= 0 && names_descriptor(path)) ||
                   is_open_as(file->writer.fd, path) || open_anew(file, path);
    return current && (writer_write(&file->writer, text) || errno == EAGAIN || note_trouble(file));
}

void output_file_tend(struct output_file *file)
{
    writer_flush(&file->writer, 0);
}

void output_file_close(struct output_file *file)
{
    if (file->pattern)
        release(file, WRITER_LAST_PATIENCE_MS);
    file->pattern = NULL;
}
