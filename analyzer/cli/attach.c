#include "base/scoped.h"
#include "base/task_stat.h"
#include "cli/adoption.h"
#include "cli/attaching.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/interrupts.h"
#include "cli/option_types.h"
#include "cli/status.h"

enum { TEND_PERIOD_MS = 250 };

static bool goes_on(const struct reporter *reporter, const UT_array *roots)
{
    bool any_watched = false;
    for (const pid_t *pid = NULL; (pid = utarray_next(roots, pid));)
        any_watched |= watcher_watches(reporter->watcher, *pid);
    return any_watched && !interrupted() &&
           (reporter->options->follow ||
            (attaching_is_in_doubt(reporter, 0) && reporter_until_certain(reporter) > 0));
}

static void watch_until_decided(struct reporter *reporter, const UT_array *roots, pid_t first)
{
    SCOPED(adoption_deinit) struct adoption family;
    adoption_init(&family, reporter->options, first, reporter->watcher,
                  reporter_listener(reporter));
    for (const pid_t *pid = NULL; (pid = utarray_next(roots, pid));)
        descendants_add_root(&family.descendants, *pid);
    adoption_tend(&family);
    int64_t limit_ms = 0;
    do {
        /* Newcomers would keep a single answer in doubt for ever. */
        if (reporter->options->follow)
            adoption_tend(&family);
        watcher_step(reporter->watcher, -1, limit_ms);
        reporter_tend(reporter);
        limit_ms = TEND_PERIOD_MS;
    } while (goes_on(reporter, roots));
    watcher_finish_looks(reporter->watcher);
}

/* Complains if the process is in no state to be called healthy or starved. One that ends after it
 * has been looked at, as a batch job may, is judged by what was seen. */
static bool can_be_judged(const struct reporter *reporter, pid_t pid)
{
    struct task_stat stat;
    if (!task_stat_read(pid, &stat) || task_stat_process_ended(&stat) ||
        !watcher_watches(reporter->watcher, pid)) {
        complain("process %d ended while it was being looked at", pid);
        return reporter->overviews != NULL;
    }
    if (stat.state == 'T' || stat.state == 't')
        return complain("process %d is stopped by %s, so its pools cannot be judged", pid,
                        stat.state == 'T' ? "a signal" : "a debugger");
    return true;
}

/* A process that is given by its id must be readable. Those of a port or a unit are adopted with
 * the descendants, where one that is not only counts as unwatched. */
static bool find_roots(struct reporter *reporter, UT_array *roots)
{
    for (char **operand = reporter->options->operands; *operand; operand++) {
        pid_t pid = parse_positive(*operand);
        if (!attaching_resolve(*operand, roots) ||
            (pid && !attaching_adopt(reporter->watcher, pid)))
            return false;
    }
    return true;
}

static bool all_can_be_judged(const struct reporter *reporter)
{
    for (char **operand = reporter->options->operands; *operand; operand++)
        if (parse_positive(*operand) && !can_be_judged(reporter, parse_positive(*operand)))
            return false;
    return true;
}

static int attach(const struct options *options)
{
    SCOPED(reporter_deinit) struct reporter reporter;
    if (!reporter_init(&reporter, options))
        return STATUS_TROUBLE;
    reporter_watch(&reporter);
    reporter.holds_text = !options->follow;
    reporter.keeps_overviews = true;
    SCOPED_PIDS(roots);
    if (!find_roots(&reporter, &roots) || (!options->follow && !all_can_be_judged(&reporter)))
        return STATUS_TROUBLE;

    catch_interrupts();
    const pid_t *first = utarray_front(&roots);
    pid_t pid = first ? *first : 0;
    watch_until_decided(&reporter, &roots, pid);
    if (!options->follow) {
        if (!all_can_be_judged(&reporter))
            return STATUS_TROUBLE;
        if (interrupted() && watcher_undecided(reporter.watcher))
            reporter_note_blindness(&reporter, "interrupted before the stall time had passed");
    }
    if (!watcher_totals(reporter.watcher).processes)
        reporter_note_blindness(&reporter, "no process could be looked at");
    return conclude(&reporter, pid);
}

const struct command attach_command = {
    .id = COMMAND_ATTACH,
    .name = "attach",
    .operand = "PID",
    .operands = "PID|:PORT|UNIT|CGROUP...",
    .purpose = "Diagnose a running process, without stopping it",
    .details = "The processes need not be preloaded, and their descendants are looked at too. "
               "--stall 0 takes one look. The exit status is 66 "
               "for saturation or worse, 67 for only a suspect, 125 if it could not look, and "
               "else 0.",
    .main = attach,
};
