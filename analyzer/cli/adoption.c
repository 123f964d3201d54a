#include "cli/adoption.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/machine.h"
#include "cli/executable.h"
#include "record/protocol.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>

/* A scan lists every process on the machine. Tests are short-lived, and services are not. */
enum { FIRST_SCAN_MS = 100, CHECK_SCAN_PERIOD_MS = 200, SERVICE_SCAN_PERIOD_MS = 1000 };
/* A process that is just ending refuses too, but is gone by the next scan. */
enum { REFUSALS_TO_GIVE_UP = 2 };
/* A server listens soon after it starts, so an older process is asked only at every so many. */
enum { SCANS_OF_YOUTH = 16 };
enum { DEEPEST_TREE = 256 };

static bool launches(const struct adoption *adoption)
{
    return adoption->options->command & (COMMAND_RUN | COMMAND_CHECK);
}

void adoption_init(struct adoption *adoption, const struct options *options, pid_t root,
                   struct watcher *watcher, struct watch_listener listener)
{
    *adoption = (struct adoption){.options = options, .watcher = watcher, .listener = listener};
    descendants_init(&adoption->descendants, root);
    adoption->period_ms = FIRST_SCAN_MS;
    adoption->due_ms = launches(adoption) ? monotonic_ms() + FIRST_SCAN_MS : 0;
}

void adoption_deinit(struct adoption *adoption)
{
    descendants_deinit(&adoption->descendants);
}

void adoption_set_command(struct adoption *adoption, pid_t command)
{
    adoption->command = command;
    adoption->obstacle = executable_obstacle(adoption->options->operands[0]);
}

static void tell(const struct adoption *adoption, pid_t pid, const char *name, const char *text,
                 bool blind)
{
    const struct watch_listener *listener = &adoption->listener;
    if (listener->caveat)
        listener->caveat(listener->context, pid, name,
                         &(struct caveat){.text = text, .blind = blind});
}

/* A build may start thousands of static tools, so it is said of a child only if it matters. */
static void tell_of_adoption(const struct adoption *adoption, const struct known_process *process,
                             const char *obstacle)
{
    bool wants_hazards = adoption->options->fail_on == FINDING_HAZARD;
    if (!obstacle && !(wants_hazards && process->stat.threads > 1))
        return;
    SCOPED_FREE char *text = xasprintf("it %s, so it is watched from outside, where hazards do not "
                                       "show",
                                       obstacle ?: "does not report through the library");
    tell(adoption, process->pid, process->stat.name, text, false);
}

static bool is_last_refusal(const struct adoption *adoption, struct known_process *process)
{
    /* There may be no next scan. */
    if (!launches(adoption) && !pid_has_exited(process->pid, -1))
        process->refusals = REFUSALS_TO_GIVE_UP - 1;
    return ++process->refusals == REFUSALS_TO_GIVE_UP;
}

static void adopt(struct adoption *adoption, struct known_process *process)
{
    struct error error;
    bool is_command = process->pid == adoption->command;
    if (watcher_adopt(adoption->watcher, process->pid, &error)) {
        process->refusals = 0;
        tell_of_adoption(adoption, process, is_command ? adoption->obstacle : NULL);
    } else if (is_last_refusal(adoption, process)) {
        tell(adoption, process->pid, process->stat.name, error.message, true);
    } else {
        return;
    }
    if (is_command)
        adoption->obstacle = NULL;
}

static bool is_watcher(const struct known_process *process)
{
    return strcmp(process->stat.name, COMMAND_NAME) == 0;
}

static bool is_check(const struct known_process *process)
{
    if (!is_watcher(process))
        return false;
    char path[32], words[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/cmdline", process->pid);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, words, sizeof words - 2) > 0 &&
           strcmp(words + strlen(words) + 1, "check") == 0;
}

/* That one judges its own command, by its own options. */
static bool is_under_another_check(const struct adoption *adoption,
                                   const struct known_process *process)
{
    for (int depth = 0; process && depth < DEEPEST_TREE; depth++) {
        if (is_check(process))
            return true;
        process = descendants_parent(&adoption->descendants, process);
    }
    return false;
}

static bool is_server(const struct known_process *process)
{
    unsigned age = process->last_scan - process->first_scan;
    return (age < SCANS_OF_YOUTH || age % SCANS_OF_YOUTH == 0) && machine_is_server(process->pid);
}

static bool is_wanted(const struct adoption *adoption, const struct known_process *process)
{
    if (!launches(adoption))
        return !is_watcher(process) && (adoption->descendants.scans == 1 ||
                                        process->stat.threads > 1 || is_server(process));
    bool obstructed = process->pid == adoption->command && adoption->obstacle;
    /* It may hand out the jobs of a queue. Under `check` it is far likelier to be a shell. */
    bool may_dispatch = process->keeps_forks && adoption->options->command == COMMAND_RUN;
    return !is_watcher(process) && !is_under_another_check(adoption, process) &&
           (obstructed || may_dispatch || process->stat.threads > 1 || is_server(process));
}

static void note_activity(struct adoption *adoption)
{
    uint64_t activity = HASH_SEED;
    for (const struct known_process *each = NULL;
         (each = descendants_next(&adoption->descendants, each));)
        activity = hash_number(hash_number(activity, each->pid), each->stat.cpu_ticks);
    if (activity != adoption->activity)
        adoption->active_ms = monotonic_ms();
    adoption->activity = activity;
}

static void scan(struct adoption *adoption, bool takes_all)
{
    descendants_scan(&adoption->descendants);
    note_activity(adoption);
    /* A process registers before its first thread starts, so it is known by now if it ever is. */
    watcher_drain(adoption->watcher);
    for (struct known_process *each = NULL;
         (each = descendants_next(&adoption->descendants, each));)
        if (each->refusals < REFUSALS_TO_GIVE_UP &&
            !watcher_watches(adoption->watcher, each->pid) &&
            (takes_all || is_wanted(adoption, each)))
            adopt(adoption, each);
}

int64_t adoption_tend(struct adoption *adoption)
{
    /* A static launcher may have executed a program that does load the library. */
    if (adoption->obstacle && watcher_watches(adoption->watcher, adoption->command))
        adoption->obstacle = NULL;
    if (monotonic_ms() >= adoption->due_ms) {
        scan(adoption, false);
        bool checking = adoption->options->command == COMMAND_CHECK;
        adoption->period_ms =
            MIN(2 * adoption->period_ms, checking ? CHECK_SCAN_PERIOD_MS : SERVICE_SCAN_PERIOD_MS);
        adoption->due_ms = monotonic_ms() + adoption->period_ms;
    }
    return MAX(adoption->due_ms - monotonic_ms(), 0);
}

void adoption_take_all(struct adoption *adoption)
{
    scan(adoption, true);
}

bool adoption_take_resting(struct adoption *adoption)
{
    int64_t scanned_ms = adoption->due_ms - adoption->period_ms;
    if (scanned_ms - adoption->active_ms <= adoption->options->stall_ms)
        return false;
    bool has_added = false;
    for (struct known_process *each = NULL;
         (each = descendants_next(&adoption->descendants, each));) {
        if (each->was_found_at_rest || is_watcher(each) || is_under_another_check(adoption, each))
            continue;
        each->was_found_at_rest = true;
        has_added |= !watcher_watches(adoption->watcher, each->pid) &&
                     watcher_adopt(adoption->watcher, each->pid, NULL);
    }
    return has_added;
}

void adoption_finish(struct adoption *adoption)
{
    if (!adoption->obstacle)
        return;
    SCOPED_FREE char *text =
        xasprintf("it %s, and ended before it could be watched from outside", adoption->obstacle);
    tell(adoption, adoption->command, lbasename(adoption->options->operands[0]), text, true);
}
