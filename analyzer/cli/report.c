#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/stacks.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/status.h"
#include "tell/saved.h"

#include <elf.h>
#include <sys/stat.h>

static bool is_same_file(const char *path, FILE *in)
{
    struct stat named, held;
    return path && stat(path, &named) == 0 && fstat(fileno(in), &held) == 0 &&
           S_ISREG(held.st_mode) && named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

/* As systemd-coredump and others keep core files. */
static bool is_compressed(FILE *in)
{
    static const char *const magics[] = {"\x28\xb5\x2f\xfd", "\x1f\x8b", "\xfd\x37zXZ",
                                         "\x04\x22\x4d\x18"};
    char head[8] = "";
    if (pread(fileno(in), head, sizeof head, 0) < 0)
        return false;
    FOR_EACH(magic, magics, COUNT_OF(magics))
        if (strncmp(head, *magic, strlen(*magic)) == 0)
            return true;
    return false;
}

static const struct stack *rename_stack(void *namer, const struct stack *saved)
{
    return namer_rename(namer, saved);
}

static int gravity_of(enum outcome outcome)
{
    static const int gravity[OUTCOMES] = {
        [OUTCOME_BLIND] = 1, [OUTCOME_SUSPECT] = 2, [OUTCOME_TIMEOUT] = 3, [OUTCOME_FAILED] = 4};
    return gravity[outcome];
}

/* A file may hold several runs, one after another. The worst decides. */
static void take_summary(struct reporter *reporter, const struct summary *saved)
{
    struct summary *summary = &reporter->summary;
    reporter_settle(reporter);
    summary->command = saved->command;
    summary->command_status = saved->command_status;
    summary->elapsed_ms += saved->elapsed_ms;
    summary->processes += saved->processes;
    summary->pools += saved->pools;
    summary->tasks += saved->tasks;
    summary->suppressed += saved->suppressed;
    if (gravity_of(saved->outcome) >= gravity_of(summary->outcome)) {
        summary->outcome = saved->outcome;
        summary->fail_on = saved->fail_on;
        summary->unsure = saved->unsure;
    }
    reporter->is_blind |= saved->outcome == OUTCOME_BLIND;
    for (const struct caveat *caveat = saved->unwatched; caveat; caveat = caveat->next)
        reporter_name_unwatched(reporter, caveat->text);
}

static void replay(struct reporter *reporter, struct saved_line *lines)
{
    const char *const *debug_dirs = reporter->options->debug_dirs;
    struct namer *namer = debug_dirs || getenv("DEBUGINFOD_URLS") ? namer_open(debug_dirs) : NULL;
    struct watch_listener listener = reporter_listener(reporter);
    for (struct saved_line *line = lines; line; line = line->next) {
        if (namer)
            saved_rename(line, rename_stack, namer);
        if (line->finding)
            listener.finding(listener.context, line->finding);
        else if (line->recovery)
            listener.recovery(listener.context, line->recovery);
        else if (line->overview)
            listener.overview(listener.context, line->overview);
        else
            take_summary(reporter, line->summary);
    }
    if (namer)
        namer_close(namer);
}

/* A run that was killed left no summary, and new suppressions may change an outcome. Those
 * findings are judged afresh. With "%p" in its name, a file may hold nothing but a summary. */
static void repeat_outcome(struct reporter *reporter, const struct saved_line *lines)
{
    const struct summary *last = lines->prev->summary;
    bool has_findings = false;
    for (const struct saved_line *line = lines; line; line = line->next)
        has_findings |= line->finding != NULL;
    reporter->outcome_is_saved = last && !(has_findings && reporter->options->suppressions);
    if (last && !has_findings)
        memcpy(reporter->summary.findings, last->findings, sizeof last->findings);
    if (!last)
        reporter->summary.fail_on = MIN(reporter->summary.fail_on, FINDING_SATURATION);
}

static bool read_saved(struct reporter *reporter, FILE *in, const char *path, bool *whole)
{
    struct saved_line *lines = NULL;
    struct error error;
    *whole = saved_read(&reporter->arena, in, path, &lines, &error);
    if (!*whole)
        complain("%s", error.message);
    if (!lines)
        return *whole && complain("%s holds no report", path);
    replay(reporter, lines);
    /* What is not damaged is still worth showing, but not as the whole truth. */
    if (*whole)
        repeat_outcome(reporter, lines);
    else
        reporter_note_blindness(reporter, "part of the file, which is damaged");
    return true;
}

static bool read_core(struct reporter *reporter, const char *path)
{
    struct error error;
    reporter_watch(reporter);
    return watcher_examine_core(reporter->watcher, path, &error) || complain("%s", error.message);
}

static int report(const struct options *options)
{
    const char *path = options->operands[0];
    if (strcmp(path, "-") == 0)
        path = "/dev/stdin";
    SCOPED_FILE FILE *in = fopen(path, "re");
    int first = in ? ungetc(getc(in), in) : EOF;
    if (!in || ferror(in)) {
        complain("cannot read %s: %m", path);
        return STATUS_TROUBLE;
    }
    if (is_compressed(in)) {
        complain("%s is compressed; unpack it first, as with coredumpctl dump -o FILE", path);
        return STATUS_TROUBLE;
    }
    if (is_same_file(options->json, in) || is_same_file(options->html, in) ||
        is_same_file(options->junit, in)) {
        complain("%s cannot be both the input and an output", path);
        return STATUS_TROUBLE;
    }

    SCOPED(reporter_deinit) struct reporter reporter;
    if (!reporter_init(&reporter, options))
        return STATUS_TROUBLE;
    reporter.holds_text = reporter.keeps_overviews = true;
    reporter.summary.command = path;
    bool whole = true;
    if (!(first == ELFMAG0 ? read_core(&reporter, path) : read_saved(&reporter, in, path, &whole)))
        return STATUS_TROUBLE;
    int status = conclude(&reporter, reporter.overviews ? reporter.overviews->pid : getpid());
    return whole ? status : STATUS_TROUBLE;
}

const struct command report_command = {
    .id = COMMAND_REPORT,
    .name = "report",
    .operand = "FILE",
    .purpose = "Show a saved --json file again, or diagnose a core file",
    .details = "--debug-dir adds names to a report that was saved without them. The exit status "
               "repeats the outcome of the saved run; for a core file it is as for attach.",
    .main = report,
};
