#include "watch/clocks.h"

#include "base/macros.h"

#include <libiberty/libiberty.h>
#include <uthash.h>

enum { TIMELINE_MOMENTS = 64, MOMENT_SPACING_MS = 100 };

struct stall_clock {
    uint64_t id;
    uint64_t progress;
    int workers;
    unsigned moves; /* looks that have found its progress changed */
    bool stalled, queued;
    int64_t stalled_ms, starved_ms, steady_ms;
    struct moment timeline[TIMELINE_MOMENTS]; /* a ring; `ago_ms` holds the time */
    size_t moments;
    unsigned round;
    UT_hash_handle hh;
};

static struct stall_clock *find(const struct clocks *clocks, uint64_t id)
{
    struct stall_clock *clock;
    HASH_FIND(hh, clocks->by_id, &id, sizeof id, clock);
    return clock;
}

static void drop_older(struct clocks *clocks, unsigned round)
{
    struct stall_clock *clock, *next;
    HASH_ITER(hh, clocks->by_id, clock, next) {
        if (clock->round != round) {
            HASH_DEL(clocks->by_id, clock);
            free(clock);
        }
    }
}

void clocks_deinit(struct clocks *clocks)
{
    drop_older(clocks, clocks->round + 1);
}

/* A worker that is caught running may be a poller between two sleeps: its CPU time decides. */
static bool is_stalled(const struct pool *pool, const struct pulses *pulses)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (worker->activity == ACTIVITY_IDLE || pulses_computes(pulses, worker))
            return false;
    return pool->workers != NULL;
}

static void note_moment(struct stall_clock *clock, const struct pool *pool, int64_t now_ms)
{
    const struct moment *last = &clock->timeline[(clock->moments - 1) % TIMELINE_MOMENTS];
    if (clock->moments && now_ms - last->ago_ms < MOMENT_SPACING_MS)
        return;
    clock->timeline[clock->moments++ % TIMELINE_MOMENTS] = (struct moment){
        now_ms, pool->worker_count, pool_count(pool, ACTIVITY_BLOCKED), pool->queued};
}

static void advance(struct stall_clock *clock, struct pool *pool, bool stalled, int64_t elapsed_ms)
{
    bool still = stalled && clock->stalled && pool->progress == clock->progress;
    bool queued = pool->queued > 0;
    clock->stalled_ms = still ? clock->stalled_ms + elapsed_ms : 0;
    clock->starved_ms = still && queued && clock->queued ? clock->starved_ms + elapsed_ms : 0;
    clock->steady_ms = pool->worker_count <= clock->workers ? clock->steady_ms + elapsed_ms : 0;
    /* A stall begins with a look that sees every worker blocked. */
    clock->stalled = still || (stalled && pool_is_all_blocked(pool));
    clock->queued = queued;
    clock->moves += clock->workers && pool->progress != clock->progress;
    clock->progress = pool->progress;
    clock->workers = pool->worker_count;

    pool->stalled_ms = clock->stalled_ms;
    pool->starved_ms = clock->starved_ms;
    pool->steady_ms = clock->steady_ms;
}

void clocks_advance(struct clocks *clocks, struct snapshot *snapshot, const struct pulses *pulses,
                    int64_t elapsed_ms)
{
    clocks->round++;
    clocks->now_ms += elapsed_ms;
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        struct stall_clock *clock = find(clocks, pool->id);
        if (!clock) {
            clock = xcalloc(1, sizeof *clock);
            clock->id = pool->id;
            HASH_ADD(hh, clocks->by_id, id, sizeof clock->id, clock);
        }
        clock->round = clocks->round;
        advance(clock, pool, is_stalled(pool, pulses), elapsed_ms);
        note_moment(clock, pool, clocks->now_ms);
    }
    drop_older(clocks, clocks->round);
}

int64_t clocks_stalled_ms(const struct clocks *clocks, uint64_t pool_id)
{
    const struct stall_clock *clock = find(clocks, pool_id);
    return clock && clock->stalled ? clock->stalled_ms : -1;
}

bool clocks_keeps_moving(const struct clocks *clocks, uint64_t pool_id)
{
    enum { MOVES_OF_A_HABIT = 3 };
    const struct stall_clock *clock = find(clocks, pool_id);
    return clock && clock->moves >= MOVES_OF_A_HABIT && !clock->stalled_ms;
}

void clocks_add_timeline(const struct clocks *clocks, struct arena *arena, struct finding *finding)
{
    const struct stall_clock *clock = find(clocks, finding->parties->id);
    if (!clock)
        return;
    finding->moments = MIN(clock->moments, TIMELINE_MOMENTS);
    finding->timeline = ARENA_ARRAY(arena, struct moment, finding->moments);
    size_t next = clock->moments - finding->moments;
    FOR_EACH(moment, finding->timeline, finding->moments) {
        *moment = clock->timeline[next++ % TIMELINE_MOMENTS];
        moment->ago_ms = clocks->now_ms - moment->ago_ms;
    }
}
