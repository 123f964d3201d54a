#include "capture/threads/progress.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

/* Stands for the task in hand: a hash of the objects that the stack refers to. 0 if the thread woke
 * while it was read. */
static uint64_t hash_pointers(struct target *target, const struct thread *thread)
{
    enum { WORDS = 256, LARGEST_STACK = 8 << 20 };
    uint64_t words[WORDS], sp = thread->kernel.sp, hash = HASH_SEED;
    const struct memory_map *map = target_memory_map(target, false);
    size_t count = target_read_some(target, sp, words, sizeof words) / sizeof *words;
    struct thread after = *thread;
    if (!target_time_thread(target, &after) || after.kernel.wakeups != thread->kernel.wakeups)
        return 0;
    FOR_EACH(word, words, count) {
        /* Below 4 GiB lie too many plain numbers, such as the nanoseconds of a deadline. */
        bool may_point = *word > UINT32_MAX && *word % WORD_BYTES == 0 && *word - sp > sizeof words;
        const struct mapping *mapping = may_point ? memory_map_find(map, *word) : NULL;
        if (mapping && !mapping->executable)
            hash = hash_number(hash, *word);
    }
    return hash;
}

/* A run of short tasks that sleep differs from one that polls only in what its stack refers to. */
static bool sleeps_in_new_task(struct progress *progress, struct target *target,
                               const struct thread *thread)
{
    uint64_t pointers = hash_pointers(target, thread);
    if (!pointers)
        return false;
    FOR_EACH(sleep, progress->sleeps, REMEMBERED_SLEEPS) {
        if (sleep->sp && sleep->sp != thread->kernel.sp)
            continue;
        bool changed = sleep->sp && sleep->pointers != pointers;
        sleep->sp = thread->kernel.sp;
        sleep->pointers = pointers;
        return changed;
    }
    return true; /* no polling loop sleeps in so many places */
}

/* Whether it wakes far more often than its timeouts explain, so that data or signals must wake it.
 * What is left until a deadline says only how long the timeout is at least. */
static bool is_woken_early(struct progress *progress, struct target *target,
                           const struct thread *thread)
{
    /* Loops with shorter timeouts tend to mix in sleeps that a look seldom catches. */
    enum { SHORTEST_TELLING_MS = 100, MARGIN = 4 };
    if (thread->wait.kind == WAIT_SLEEP)
        return false;
    progress->period_ms = MAX(progress->period_ms, syscall_timeout_ms(target, thread));
    return progress->period_ms >= SHORTEST_TELLING_MS &&
           progress->wakeups > MARGIN * (uint64_t)(progress->elapsed_ms / progress->period_ms + 1);
}

static bool record_shows_progress(const struct progress *progress, const struct slot *slot)
{
    const struct call_counts *before = &progress->calls, *now = &slot->calls;
    bool timed_out = now->timeouts != before->timeouts, slept = now->sleeps != before->sleeps;
    return slot->tasks_returned != progress->tasks_returned || now->served != before->served ||
           now->reads != before->reads || (now->wakes != before->wakes && !timed_out) ||
           (now->writes != before->writes && !timed_out && !slept);
}

static bool kernel_shows_progress(struct progress *progress, struct target *target,
                                  const struct thread *thread, bool is_recorded)
{
    if (progress->was_waiting && !progress->was_timed)
        return true;
    if (thread->wait.kind == WAIT_NONE)
        return false;
    if (!thread->wait.expires)
        return progress->was_waiting;
    if (thread->wait.kind == WAIT_SLEEP)
        return sleeps_in_new_task(progress, target, thread);
    return !is_recorded && is_woken_early(progress, target, thread);
}

void progress_observe(struct progress *progress, struct target *target, const struct thread *thread,
                      const struct slot *slot, uint64_t wakeups, int64_t elapsed_ms)
{
    /* What a new worker does on its way to blocking like the others is no progress. */
    bool is_new = !progress->looks++;
    progress->elapsed_ms += elapsed_ms;
    progress->wakeups += is_new ? 0 : wakeups;
    bool has_moved =
        !is_new && ((slot && record_shows_progress(progress, slot)) ||
                    (wakeups && kernel_shows_progress(progress, target, thread, slot)));
    if (has_moved) {
        progress->count++;
        progress->elapsed_ms = progress->period_ms = 0;
        progress->wakeups = progress->rewaits = 0;
    } else if (wakeups && thread->wait.expires && progress->was_timed) {
        progress->rewaits++;
    }
    /* Once may be one task following another. */
    progress->polls = progress->rewaits >= (progress->wakeups > 2 ? 1U : 2U);
    /* A poller that is caught between two tries is still one. */
    if (thread->wait.kind != WAIT_NONE || !progress->polls) {
        progress->was_waiting = thread->wait.kind != WAIT_NONE;
        progress->was_timed = thread->wait.expires;
    }
    if (slot) {
        progress->calls = slot->calls;
        progress->tasks_returned = slot->tasks_returned;
    }
}
