#include "cli/page.h"

#include "base/macros.h"
#include "cli/console.h"

#include <errno.h>
#include <string.h>

enum { HOST_PATIENCE_MS = 1000 };

/* The report is all that `attach`, `scan` and `report` print, unless a file of theirs is "-". */
static bool uses_stdout(const struct options *options)
{
    const char *files[] = {options->json, options->html, options->junit};
    FOR_EACH(file, files, COUNT_OF(files))
        if (*file && strcmp(*file, "-") == 0)
            return false;
    return options->command & (COMMANDS_ATTACHING | COMMAND_REPORT);
}

static int borrow_stderr(const struct page *page)
{
    const struct reporter *reporter = page->reporter;
    bool borrows = reporter->options->command == COMMAND_WATCH && reporter->watcher;
    return borrows ? watcher_borrow_stderr(reporter->watcher, page->pid) : -1;
}

void page_init(struct page *page, struct reporter *reporter, pid_t pid, enum page_reach reach)
{
    const struct options *options = reporter->options;
    *page = (struct page){.reporter = reporter, .pid = pid, .reach = reach};
    draft_init(&page->draft);
    page->out = page->draft.out;
    page->host_stderr = borrow_stderr(page);

    int fd = uses_stdout(options) ? STDOUT_FILENO : STDERR_FILENO;
    if (page->host_stderr >= 0)
        fd = page->host_stderr;
    if (reporter->outputs.log.pattern)
        fd = -1;
    page->style = (struct text_style){
        .colour = wants_colour(options->colour, fd),
        .all = options->all,
        .dated = reporter->outputs.log.pattern ||
                 options->command & (COMMANDS_ATTACHING | COMMAND_REPORT),
    };
}

/* The descriptor cannot be kept until its reader catches up, or it would outlast the host's. */
static bool write_to_host(int fd, const char *text)
{
    SCOPED(writer_deinit) struct buffered_writer writer = {.fd = fd};
    return writer_write(&writer, text) || writer_flush(&writer, HOST_PATIENCE_MS);
}

/* No host writes here, and a pager may take as long as it likes, or leave. */
static void print(struct outputs *outputs, const char *text)
{
    if ((fputs(text, stdout) >= 0 && fflush(stdout) == 0) || errno == EPIPE)
        return;
    if (!outputs->lost_stdout)
        complain("cannot write to stdout: %m");
    outputs->lost_stdout = true;
}

static void show(const struct page *page, const char *text)
{
    if (uses_stdout(page->reporter->options)) {
        print(&page->reporter->outputs, text);
    } else if (page->host_stderr < 0 || !write_to_host(page->host_stderr, text)) {
        console_write(text);
    }
}

void page_send(struct page *page)
{
    const char *text = draft_text(&page->draft);
    if (*text) {
        bool logged = output_file_append(&page->reporter->outputs.log, page->pid, text);
        if (!logged || page->reach == PAGE_LOG_AND_USER)
            show(page, text);
    }
    scoped_close(&page->host_stderr);
    draft_deinit(&page->draft);
}
