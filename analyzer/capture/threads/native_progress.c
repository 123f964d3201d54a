#include "capture/threads/native_progress.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

#include <pthread.h>

enum {
    LOCK_CONTENDED = 2, /* the value on which glibc, GLib and Rust all wait for a lock */
    /* To wake, test a condition and wait again takes some microseconds. */
    LONGEST_RETRY_NS = 500000,
    TIMED_PLACE = 1, /* a loop that polls may do so in several places */
};

/* Stands for the task in hand: a hash of the objects that the stack refers to. */
static uint64_t hash_pointers(struct target *target, const struct thread *thread)
{
    enum { WORDS = 256 };
    uint64_t words[WORDS], sp = thread->kernel.sp, hash = HASH_SEED;
    const struct memory_map *map = target_memory_map(target, false);
    size_t count = target_read_some(target, sp, words, sizeof words) / sizeof *words;
    FOR_EACH(word, words, count) {
        /* Below 4 GiB lie too many plain numbers, such as the nanoseconds of a deadline. */
        bool may_point = *word > UINT32_MAX && *word % WORD_BYTES == 0 && *word - sp > sizeof words;
        /* A condition variable uses its two halves in turn. */
        bool is_in_condvar =
            *word - (thread->wait.object - sizeof(pthread_cond_t)) < 2 * sizeof(pthread_cond_t);
        const struct mapping *mapping =
            may_point && !is_in_condvar ? memory_map_find(map, *word) : NULL;
        if (mapping && !mapping->executable)
            hash = hash_number(hash, *word);
    }
    return hash;
}

bool thread_has_woken(struct target *target, const struct thread *thread)
{
    struct thread after = *thread;
    return !target_time_thread(target, &after) || after.kernel.wakeups != thread->kernel.wakeups;
}

/* A run of tasks that all wait in one place differs from one task that keeps waiting there only in
 * what the stack refers to. A stack that is read as its thread wakes may be torn, so a difference
 * counts only between two readings that are sure. */
static void read_attempt(struct native_progress *progress, struct target *target,
                         const struct thread *thread)
{
    uint64_t pointers = hash_pointers(target, thread);
    FOR_EACH(wait, progress->waits, REMEMBERED_WAITS) {
        if (wait->sp && wait->sp != thread->kernel.sp)
            continue;
        bool differs = wait->sp && wait->pointers != pointers;
        if (differs && thread_has_woken(target, thread))
            return;
        progress->attempt += differs && wait->is_sure;
        *wait = (struct remembered_wait){thread->kernel.sp, pointers, .is_sure = wait->sp};
        return;
    }
    progress->attempt++; /* no loop retries in so many places */
}

static void forget_other_waits(struct native_progress *progress, uint64_t sp)
{
    struct remembered_wait kept = {0};
    FOR_EACH(wait, progress->waits, REMEMBERED_WAITS) {
        kept = wait->sp == sp ? *wait : kept;
        *wait = (struct remembered_wait){0};
    }
    progress->waits[0] = kept;
}

/* Whether the wait may be on a condition variable, which wakes threads that have nothing to do. One
 * of those is waited for on 0, or on a count that each wake raises. A lock, a future and a parked
 * thread go back to the same value only after they have been served. */
static bool may_be_broadcast(const struct native_progress *progress, const struct futex_call *futex)
{
    return futex->address && futex->address / WORD_BYTES == progress->futex / WORD_BYTES &&
           (!futex->expected || futex->expected != progress->futex_value);
}

/* A timeout is no work, and nor is a line that is logged between two of them. */
static bool record_shows_work(const struct native_progress *progress, const struct slot *slot)
{
    const struct call_counts *before = &progress->calls, *now = &slot->calls;
    bool timed_out = now->timeouts != before->timeouts, slept = now->sleeps != before->sleeps;
    bool may_wake_in_vain = !progress->is_idle && (slot->wait.event == EVENT_COND_WAIT ||
                                                   slot->wait.event == EVENT_FUTEX_WAIT);
    return slot->tasks_returned != progress->tasks_returned || now->reads != before->reads ||
           (now->served != before->served && !may_wake_in_vain) ||
           (now->wakes != before->wakes && !timed_out) ||
           (now->writes != before->writes && !timed_out && !slept);
}

static void describe_wait(struct native_progress *progress, struct target *target,
                          const struct thread *thread, uint64_t wakeups, struct work_sample *sample)
{
    const struct kernel_state *kernel = &thread->kernel;
    const struct wait *wait = &thread->wait;
    struct futex_call futex = {0};
    syscall_futex(target, thread, &futex);
    /* After a broadcast the waiters line up for the mutex, on their way back to the same wait. So a
     * thread that has just come to a lock is as good as running. */
    bool is_at_new_lock = wakeups && futex.expected == LOCK_CONTENDED && !wait->expires &&
                          futex.address != progress->futex;
    progress->passes_lock = is_at_new_lock && (progress->rule.retries || !progress->passes_lock);
    if (progress->passes_lock)
        return;

    sample->activity = ACTIVITY_BLOCKED;
    sample->place =
        wait->expires ? TIMED_PLACE : hash_number(hash_number(HASH_SEED, kernel->sp), kernel->pc);
    sample->timeout_ms = wait->expires ? syscall_timeout_ms(target, thread) : NO_TIMEOUT;
    sample->only_expires = wait->kind == WAIT_SLEEP;
    sample->wake_is_work = progress->is_paced;
    /* With no wake that may have been in vain, the stack is read only to have one to compare with.
     */
    bool may_have_retried = sample->only_expires || (may_be_broadcast(progress, &futex) &&
                                                     kernel->run_ns - progress->run_ns <
                                                         MAX(wakeups, 1) * LONGEST_RETRY_NS);
    sample->epoch = progress->rule.last.epoch + (wakeups && !may_have_retried);
    if (sample->only_expires || (futex.address && !progress->is_idle)) {
        if (wakeups || progress->rule.last.activity != ACTIVITY_BLOCKED)
            read_attempt(progress, target, thread);
        sample->attempt = progress->attempt + 1;
    }
    FOR_EACH(known, progress->waits, wakeups ? 0 : REMEMBERED_WAITS)
        known->is_sure |= known->sp == kernel->sp;
    progress->futex = futex.address;
    progress->futex_value = futex.expected;
}

void native_progress_observe(struct native_progress *progress, struct target *target,
                             const struct thread *thread, const struct slot *slot, uint64_t wakeups,
                             int64_t elapsed_ms)
{
    struct progress *rule = &progress->rule;
    if (slot) {
        progress->task_mark += record_shows_work(progress, slot);
        progress->calls = slot->calls;
        progress->tasks_returned = slot->tasks_returned;
    }
    struct work_sample sample = {.at_ms = progress->now_ms += elapsed_ms,
                                 .wakeups = progress->wakeups += wakeups,
                                 .activity = ACTIVITY_RUNNING,
                                 .task_mark = progress->task_mark + 1};
    if (thread->wait.kind != WAIT_NONE)
        describe_wait(progress, target, thread, wakeups, &sample);
    progress->run_ns = thread->kernel.run_ns;
    if (progress_update(rule, &sample) == STEP_ADVANCED)
        forget_other_waits(progress, thread->kernel.sp);

    bool is_timed = rule->last.place == TIMED_PLACE;
    progress->will_rewait = rule->retries || (is_timed && sample.activity == ACTIVITY_BLOCKED);
    /* A single timeout may be one task following another. */
    progress->polls = is_timed && rule->retries &&
                      (rule->retries > 1 || progress->wakeups - rule->since_wakeups > 2);
}
