#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/task_stat.h"
#include "cli/adoption.h"
#include "cli/attaching.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/interrupts.h"
#include "cli/status.h"

enum { TEND_PERIOD_MS = 250, STALL_TIMES_TO_WAIT = 3 };

/* On a busy machine, a few looks outlast a short stall time. And processes are judged as one pool
 * only after a look at each, so there even --stall 0 takes a few. */
enum { LEAST_WAIT_MS = 2000 };

static int64_t longest_wait_ms(const struct reporter *reporter)
{
    bool has_workers = watcher_process_count(reporter->watcher) > 1;
    int64_t stall_ms = reporter->options->stall_ms;
    return MAX(STALL_TIMES_TO_WAIT * stall_ms, has_workers || stall_ms ? LEAST_WAIT_MS : 0);
}

static bool goes_on(const struct reporter *reporter, pid_t pid)
{
    const struct options *options = reporter->options;
    if (interrupted() || !watcher_watches(reporter->watcher, pid))
        return false;
    return options->follow ||
           (watcher_undecided(reporter->watcher) && reporter_until_certain(reporter) > 0 &&
            reporter->clock_ms < longest_wait_ms(reporter));
}

static void watch_until_decided(struct reporter *reporter, pid_t pid)
{
    SCOPED(adoption_deinit) struct adoption workers;
    adoption_init(&workers, reporter->options, pid, reporter->watcher, reporter_listener(reporter));
    int64_t limit_ms = 0;
    do {
        adoption_tend(&workers);
        watcher_step(reporter->watcher, -1, limit_ms);
        reporter_tend(reporter);
        limit_ms = TEND_PERIOD_MS;
    } while (goes_on(reporter, pid));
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

static int attach(const struct options *options)
{
    pid_t pid = attaching_parse_pid(options->operands[0]);
    if (!pid)
        return STATUS_TROUBLE;
    SCOPED(reporter_deinit) struct reporter reporter;
    if (!reporter_init(&reporter, options))
        return STATUS_TROUBLE;
    reporter_watch(&reporter);
    reporter.holds_text = !options->follow;
    reporter.keeps_overviews = true;
    if (!attaching_adopt(reporter.watcher, pid) ||
        (!options->follow && !can_be_judged(&reporter, pid)))
        return STATUS_TROUBLE;

    catch_interrupts();
    watch_until_decided(&reporter, pid);
    if (!options->follow) {
        if (!can_be_judged(&reporter, pid))
            return STATUS_TROUBLE;
        if (interrupted() && watcher_undecided(reporter.watcher))
            reporter_note_blindness(&reporter, "interrupted before the stall time had passed");
    }
    return conclude(&reporter, pid);
}

const struct command attach_command = {
    .id = COMMAND_ATTACH,
    .name = "attach",
    .operand = "PID",
    .purpose = "Diagnose a running process, without stopping it",
    .details = "The process need not be preloaded. --stall 0 takes one look. The exit status is 66 "
               "for saturation or worse, 67 for only a suspect, 125 if it could not look, and "
               "else 0.",
    .main = attach,
};
