#include "watch/pulses.h"

#include "base/macros.h"

#include <libiberty/libiberty.h>
#include <stdio.h>
#include <uthash.h>

/* CPU time fills a bucket that leaks at a quarter of real time. A burst does not fill it. */
enum { LEAK_DIVISOR = 4, COMPUTING_LEVEL_US = 40000, BUCKET_US = 60000 };

struct pulse {
    pid_t tid;
    char name[64];
    struct kernel_state kernel;
    int64_t still_ms;
    int64_t waiting_ms;         /* by the record, when it was last inspected */
    int64_t wanted_us, used_us; /* buckets of CPU time: with and without the waits for a CPU */
    unsigned round;
    UT_hash_handle hh;
};

static struct pulse *find(const struct pulses *pulses, pid_t tid)
{
    struct pulse *pulse;
    HASH_FIND_INT(pulses->by_tid, &tid, pulse);
    return pulse;
}

static void drop_older(struct pulses *pulses, unsigned round)
{
    struct pulse *pulse, *next;
    HASH_ITER(hh, pulses->by_tid, pulse, next) {
        if (pulse->round != round) {
            HASH_DEL(pulses->by_tid, pulse);
            free(pulse);
        }
    }
}

void pulses_deinit(struct pulses *pulses)
{
    drop_older(pulses, pulses->round + 1);
}

static int64_t fill(int64_t level_us, uint64_t before_ns, uint64_t now_ns, int64_t elapsed_ms)
{
    int64_t added_us = now_ns > before_ns ? (now_ns - before_ns) / 1000 : 0;
    return MIN(MAX(level_us + added_us - elapsed_ms * 1000 / LEAK_DIVISOR, 0), BUCKET_US);
}

static void compare(struct pulse *pulse, const struct thread *thread, int64_t elapsed_ms)
{
    const struct kernel_state *before = &pulse->kernel, *now = &thread->kernel;
    bool still = now->state == RUN_WAITING && before->state == RUN_WAITING &&
                 now->wakeups == before->wakeups && now->cpu_ns == before->cpu_ns;
    pulse->still_ms = still ? pulse->still_ms + elapsed_ms : 0;

    pulse->wanted_us = fill(pulse->wanted_us, before->cpu_ns, now->cpu_ns, elapsed_ms);
    pulse->used_us = fill(pulse->used_us, before->run_ns, now->run_ns, elapsed_ms);
}

static bool take_one(struct pulses *pulses, struct look_context *look, struct thread *thread,
                     int64_t waiting_ms, int64_t elapsed_ms)
{
    struct arena *arena = &look->snapshot->arena;
    struct pulse *pulse = find(pulses, thread->tid);
    bool same_wait = pulse && pulse->kernel.state == RUN_WAITING && pulse->waiting_ms > 0 &&
                     waiting_ms >= pulse->waiting_ms + elapsed_ms;
    /* The first thread is always inspected, to tell whether the process is stopped. */
    if (same_wait && thread != look->snapshot->threads) {
        thread->kernel = pulse->kernel;
        thread->name = arena_strdup(arena, pulse->name);
    } else if (!target_inspect_thread(look->target, arena, thread)) {
        return false;
    }

    if (pulse) {
        compare(pulse, thread, elapsed_ms);
    } else {
        pulse = xcalloc(1, sizeof *pulse);
        pulse->tid = thread->tid;
        HASH_ADD_INT(pulses->by_tid, tid, pulse);
    }
    *stpncpy(pulse->name, thread->name ? thread->name : "", sizeof pulse->name - 1) = '\0';
    pulse->kernel = thread->kernel;
    pulse->waiting_ms = waiting_ms;
    pulse->round = pulses->round;
    thread->still_ms = pulse->still_ms;
    return true;
}

void pulses_take(struct pulses *pulses, struct look_context *look, const struct evidence *evidence,
                 int64_t elapsed_ms)
{
    struct snapshot *snapshot = look->snapshot;
    size_t kept = 0;
    pulses->round++;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct thread *place = &snapshot->threads[kept];
        *place = *thread;
        kept += take_one(pulses, look, place, evidence_waiting_ms(evidence, place->inner_tid),
                         elapsed_ms);
    }
    snapshot->thread_count = kept;
    drop_older(pulses, pulses->round);
}

bool pulses_computes(const struct pulses *pulses, const struct thread *thread)
{
    const struct pulse *pulse = find(pulses, thread->tid);
    /* On a crowded machine, a poller waits for a CPU after each of its sleeps. */
    bool polls = thread->activity == ACTIVITY_BLOCKED && thread->wait.repeats;
    return pulse && (polls ? pulse->used_us : pulse->wanted_us) >= COMPUTING_LEVEL_US;
}
