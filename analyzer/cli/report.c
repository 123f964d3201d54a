#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/stacks.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/status.h"
#include "tell/machines.h"

#include <elf.h>
#include <libiberty/libiberty.h>
#include <sys/stat.h>
#include <utlist.h>

/* The saved reports of all the operands, one after another. */
struct saved_files {
    struct saved_line *lines;
    bool is_damaged, lacks_a_summary;
};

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
static void repeat_outcome(struct reporter *reporter, const struct saved_files *files)
{
    const struct saved_line *lines = files->lines;
    const struct summary *last = files->lacks_a_summary ? NULL : lines->prev->summary;
    bool has_findings = false;
    for (const struct saved_line *line = lines; line; line = line->next)
        has_findings |= line->finding != NULL;
    reporter->outcome_is_saved = last && !(has_findings && reporter->options->suppressions);
    if (last && !has_findings)
        memcpy(reporter->summary.findings, last->findings, sizeof last->findings);
    if (!last)
        reporter->summary.fail_on = MIN(reporter->summary.fail_on, FINDING_SATURATION);
}

static bool read_saved(struct reporter *reporter, FILE *in, const char *path,
                       struct saved_files *files)
{
    struct saved_line *lines = NULL;
    struct error error;
    bool is_whole = saved_read(&reporter->arena, in, path, &lines, &error);
    if (!is_whole)
        complain("%s", error.message);
    files->is_damaged |= !is_whole;
    files->lacks_a_summary |= lines && !lines->prev->summary;
    /* An agent that has found nothing leaves an empty file. */
    if (!lines)
        return is_whole && (reporter->options->operands[1] || complain("%s holds no report", path));
    DL_CONCAT(files->lines, lines);
    return true;
}

static void show_saved(struct reporter *reporter, struct saved_files *files)
{
    join_machines(&reporter->arena, &files->lines);
    replay(reporter, files->lines);
    /* What is not damaged is still worth showing, but not as the whole truth. */
    if (files->is_damaged)
        reporter_note_blindness(reporter, "part of the file, which is damaged");
    else
        repeat_outcome(reporter, files);
}

static bool read_core(struct reporter *reporter, const char *path)
{
    struct error error;
    reporter_watch(reporter);
    return watcher_examine_core(reporter->watcher, path, &error) || complain("%s", error.message);
}

/* Complains and returns NULL if it will not do. */
static FILE *open_input(const struct options *options, const char *path)
{
    SCOPED_FILE FILE *in = fopen(path, "re");
    if (in)
        ungetc(getc(in), in);
    if (!in || ferror(in)) {
        complain("cannot read %s: %m", path);
    } else if (is_compressed(in)) {
        complain("%s is compressed; unpack it first, as with coredumpctl dump -o FILE", path);
    } else if (is_same_file(options->json, in) || is_same_file(options->html, in) ||
               is_same_file(options->junit, in)) {
        complain("%s cannot be both the input and an output", path);
    } else {
        FILE *usable = in;
        in = NULL;
        return usable;
    }
    return NULL;
}

static const char *path_of(const char *operand)
{
    return strcmp(operand, "-") == 0 ? "/dev/stdin" : operand;
}

static int report_on(const struct options *options, FILE **inputs)
{
    SCOPED(reporter_deinit) struct reporter reporter;
    if (!reporter_init(&reporter, options))
        return STATUS_TROUBLE;
    reporter.holds_text = reporter.keeps_overviews = true;
    reporter.summary.command = path_of(options->operands[0]);
    struct saved_files files = {0};
    for (size_t i = 0; inputs[i]; i++) {
        const char *path = path_of(options->operands[i]);
        bool is_core = ungetc(getc(inputs[i]), inputs[i]) == ELFMAG0;
        if (is_core && inputs[1])
            complain("%s is a core file, which must be given alone", path);
        if ((is_core && inputs[1]) || !(is_core ? read_core(&reporter, path)
                                                : read_saved(&reporter, inputs[i], path, &files)))
            return STATUS_TROUBLE;
    }
    if (!files.lines && !reporter.watcher) {
        complain("none of the files holds a report");
        return STATUS_TROUBLE;
    }
    if (files.lines)
        show_saved(&reporter, &files);
    int status = conclude(&reporter, reporter.overviews ? reporter.overviews->pid : getpid());
    return files.is_damaged ? STATUS_TROUBLE : status;
}

/* Every input is checked before any output is opened, which might replace it. */
static int report(const struct options *options)
{
    int count = countargv(options->operands), opened = 0;
    SCOPED_FREE FILE **inputs = XCNEWVEC(FILE *, count + 1);
    while (opened < count &&
           (inputs[opened] = open_input(options, path_of(options->operands[opened]))))
        opened++;
    int status = opened == count ? report_on(options, inputs) : STATUS_TROUBLE;
    FOR_EACH(in, inputs, opened)
        fclose(*in);
    return status;
}

const struct command report_command = {
    .id = COMMAND_REPORT,
    .name = "report",
    .operand = "FILE",
    .operands = "FILE...",
    .purpose = "Show a saved --json file again, or diagnose a core file",
    .details = "In the files of several machines, waits that lead from one to another are joined. "
               "--debug-dir adds names to a report that was saved without them. The exit status "
               "repeats the outcome of the saved run; for a core file it is as for attach.",
    .main = report,
};
