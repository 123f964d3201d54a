#include "pools/native/motion.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "threads/memory.h"
#include "threads/syscalls.h"

/* Below 4 GiB lie too many plain numbers, such as the nanoseconds of a deadline. */
static bool points_to_data(struct target *target, uint64_t word)
{
    if (!memory_may_be_pointer(word) || word <= UINT32_MAX)
        return false;
    const struct mapping *mapping = memory_mapping_at(target, word);
    char byte;
    return mapping ? !mapping->executable : target_read(target, word, &byte, 1);
}

/* Stands for the task in hand: a hash of the objects that the stack refers to. 0 if the thread woke
 * while it was read. */
static uint64_t hash_pointers(struct target *target, const struct thread *thread, uint64_t self)
{
    enum { MAX_WORDS = 512 };
    uint64_t words[MAX_WORDS], sp = thread->kernel.sp, hash = HASH_SEED;
    uint64_t size = memory_stack_end(target, sp, self) - sp;
    size_t count = memory_read_stack(target, sp, self, words, MAX_WORDS);
    struct thread after = *thread;
    if (!target_time_thread(target, &after) || after.kernel.wakeups != thread->kernel.wakeups)
        return 0;
    FOR_EACH(word, words, count)
        if (*word - sp > size && points_to_data(target, *word))
            hash = hash_number(hash, *word);
    return hash;
}

/* A run of short tasks that sleep differs from one that polls only in what its stack refers to. */
static bool sleeps_in_new_task(struct motion *motion, struct target *target,
                               const struct thread *thread, uint64_t self)
{
    uint64_t pointers = hash_pointers(target, thread, self);
    if (!pointers)
        return false;
    FOR_EACH(sleep, motion->sleeps, REMEMBERED_SITES) {
        if (sleep->sp && sleep->sp != thread->kernel.sp)
            continue;
        bool changed = sleep->sp && sleep->pointers != pointers;
        sleep->sp = thread->kernel.sp;
        sleep->pointers = pointers;
        return changed;
    }
    return true; /* no polling loop sleeps in so many places */
}

static void begin_timed_waits(struct motion *motion, const struct thread *thread, int64_t now_ms)
{
    motion->timed_since_ms = now_ms;
    motion->wakeups_before = thread->kernel.wakeups;
    motion->rewaits = 0;
    motion->longest_timeout_ms = 0;
    motion->shortest_timeout_ms = NO_TIMEOUT;
}

/* Whether it wakes far more often than its timeouts explain, so that data or signals must wake it.
 */
static bool is_woken_early(struct motion *motion, struct target *target,
                           const struct thread *thread, int64_t now_ms)
{
    /* Loops with shorter timeouts tend to mix in sleeps that a look seldom catches. */
    enum { SHORTEST_TELLING_MS = 100, MARGIN = 4 };

    int64_t timeout_ms = syscall_timeout_ms(target, thread);
    /* What is left until a deadline says only how long the timeout is at least. */
    if (thread->wait.kind == WAIT_SLEEP)
        motion->shortest_timeout_ms = MIN(motion->shortest_timeout_ms, timeout_ms);
    else
        motion->longest_timeout_ms = MAX(motion->longest_timeout_ms, timeout_ms);
    int64_t period_ms = MIN(motion->longest_timeout_ms, motion->shortest_timeout_ms);
    if (period_ms < SHORTEST_TELLING_MS)
        return false;
    uint64_t timeouts = (uint64_t)((now_ms - motion->timed_since_ms) / period_ms) + 1;
    return thread->kernel.wakeups - motion->wakeups_before > MARGIN * timeouts;
}

static bool has_moved(struct motion *motion, struct target *target, const struct thread *thread,
                      uint64_t self, int64_t now_ms)
{
    if (motion->waited && !motion->timed)
        return true;
    if (thread->wait.kind == WAIT_NONE)
        return false;
    if (!thread->wait.expires)
        return motion->waited;
    return is_woken_early(motion, target, thread, now_ms) ||
           (thread->wait.kind == WAIT_SLEEP && sleeps_in_new_task(motion, target, thread, self));
}

void motion_observe(struct motion *motion, struct look_context *look, struct thread *thread,
                    uint64_t self)
{
    int64_t now_ms = monotonic_ms();
    struct wait *wait = &thread->wait;
    if (!motion->seen)
        begin_timed_waits(motion, thread, now_ms);
    motion->recent <<= 1;
    if (!motion->seen || thread->kernel.wakeups != motion->wakeups) {
        if (has_moved(motion, look->target, thread, self, now_ms)) {
            motion->moves++;
            motion->recent |= 1;
            begin_timed_waits(motion, thread, now_ms);
        } else if (wait->expires && motion->timed) {
            motion->rewaits++;
        }
    }
    /* Once may be one task following another. */
    bool woke_often = thread->kernel.wakeups - motion->wakeups_before > 2;
    wait->repeats |= wait->expires && motion->rewaits >= (woke_often ? 1 : 2);
    motion->seen = true;
    motion->wakeups = thread->kernel.wakeups;
    motion->waited = wait->kind != WAIT_NONE;
    motion->timed = wait->expires;
}

bool motion_is_steady(const struct motion *motion)
{
    return motion->recent & 1 && __builtin_popcount(motion->recent) > 1;
}

bool motion_may_be_pacing(const struct motion *motion)
{
    return motion->rewaits && !motion->longest_timeout_ms;
}
