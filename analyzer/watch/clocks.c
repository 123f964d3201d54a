#include "watch/clocks.h"

#include "base/hash.h"
#include "base/macros.h"
#include "judge/clients.h"
#include "watch/load.h"

enum {
    /* A queue that is empty, or a pool that is out of view, for less than the stall time divided by
     * this has not recovered. */
    GAP_DIVISOR = 4,
    /* A pool that is still starting adds its workers faster than this. */
    GROWTH_STALL_MS = 100,
    /* The first progress may be the workers settling in, and the second a late starter. */
    MOVES_OF_A_HABIT = 3,
};

/* What one look shows of a pool or a resource. */
struct queue_reading {
    struct load_reading load;
    bool all_blocked;
    bool any_free;    /* some worker is idle or computes */
    bool blocked_ran; /* some worker that was blocked at the last look has run since */
    uint64_t progress;
    int64_t still_ms; /* of the worker that ran last */
};

struct queue_clock {
    uint64_t id;
    struct timing timing;
    struct stopwatch starved, behind;
    struct load_window window;
    uint64_t progress, tasks_started;
    int workers;
    unsigned moves;       /* looks that have found it moving */
    bool grew;            /* at the last look */
    bool progress_unseen; /* `progress` changed at the last look, before any worker showed it */
    int64_t seen_ms;
};

/* A thread at the last look. */
struct thread_mark {
    uint64_t wakeups;
    bool blocked;
};

void clocks_deinit(struct clocks *clocks)
{
    id_table_clear(&clocks->queues, NULL);
    id_table_clear(&clocks->threads, NULL);
}

/* Times a condition, through short gaps. */
static void run_stopwatch(struct stopwatch *stopwatch, bool holds, int64_t elapsed_ms,
                          int64_t stall_ms)
{
    stopwatch->ms += stopwatch->on ? elapsed_ms : 0;
    /* Nobody knows when between two looks it ceased, so a gap counts from the first that lacks it.
     */
    stopwatch->gap_ms = holds ? -1 : stopwatch->gap_ms < 0 ? 0 : stopwatch->gap_ms + elapsed_ms;
    stopwatch->on =
        holds || (stopwatch->on && stopwatch->gap_ms + elapsed_ms / 2 < stall_ms / GAP_DIVISOR);
    if (!stopwatch->on)
        stopwatch->ms = 0;
}

static void read_worker(const struct clocks *clocks, struct queue_reading *reading,
                        const struct thread *worker)
{
    const struct thread_mark *before = id_table_find(&clocks->threads, worker->tid);
    uint64_t wakeups = before && worker->kernel.wakeups > before->wakeups
                           ? worker->kernel.wakeups - before->wakeups
                           : 0;
    bool idle = worker->pool && worker->activity == ACTIVITY_IDLE;
    bool blocked = thread_is_blocked(worker);
    bool first = !reading->load.workers++;
    reading->load.blocked += blocked && !worker->computes;
    reading->load.outstanding += !idle;
    reading->load.served += wakeups;
    reading->all_blocked = blocked && (first || reading->all_blocked);
    /* A worker that is caught running may be a poller between two sleeps: its CPU time decides. */
    reading->any_free |= idle || worker->computes;
    reading->blocked_ran |= before && before->blocked && (wakeups || !blocked);
    reading->still_ms = first ? worker->still_ms : MIN(reading->still_ms, worker->still_ms);
}

static struct queue_reading read_pool(const struct clocks *clocks, const struct snapshot *snapshot,
                                      const struct pool *pool, struct queue_clock *clock)
{
    struct queue_reading reading = {.progress = pool->progress, .load.longest_wait_ms = -1};
    struct load_reading *load = &reading.load;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        read_worker(clocks, &reading, worker);

    int64_t clients = clients_as_backlog(snapshot, pool, clocks->stall_ms);
    clock->timing.backlog_is_clients = clients > MAX(pool->queued, 0);
    load->backlog = clock->timing.backlog_is_clients ? clients : pool->queued;
    load->outstanding += MAX(load->backlog, 0);
    load->capped = pool->more_queued && !clock->timing.backlog_is_clients;
    load->waiting_clients = clients;
    if (clients_wait_for(snapshot, pool, clocks->stall_ms)) {
        struct waiting_clients total = clients_total(snapshot);
        load->waiting_clients = MAX(clients, total.unread);
        load->longest_wait_ms = total.longest_unread_ms;
    }

    load->counted = pool->tasks_started != 0;
    if (load->counted)
        load->served = clock->tasks_started && pool->tasks_started > clock->tasks_started
                           ? pool->tasks_started - clock->tasks_started
                           : 0;
    clock->tasks_started = pool->tasks_started;
    return reading;
}

static struct queue_reading read_resource(const struct clocks *clocks,
                                          const struct snapshot *snapshot,
                                          const struct resource *resource)
{
    struct queue_reading reading = {0};
    struct load_reading *load = &reading.load;
    FOR_EACH(each, resource->holders, resource->holder_count) {
        const struct thread *holder = *each;
        read_worker(clocks, &reading, holder);
        /* A holder that has woken may have given one back and borrowed it again. */
        reading.progress += hash_number(HASH_SEED, holder->tid) +
                            (holder->wait.repeats ? 0 : holder->kernel.wakeups);
    }
    const struct pool *feeder = NULL;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (thread->wait.resource != resource)
            continue;
        load->backlog++;
        load->longest_wait_ms = MAX(load->longest_wait_ms, thread->still_ms);
        feeder = thread->pool ?: feeder;
    }
    /* The workers of a batch keep the line full, and it is their queue that drains. */
    load->outstanding += load->backlog + (feeder ? MAX(feeder->queued, 0) : 0);
    struct waiting_clients total = clients_total(snapshot);
    if (total.longest_unanswered_ms >= clocks->stall_ms && total.unanswered >= load->backlog)
        load->waiting_clients = total.unanswered + total.unread;
    return reading;
}

/* A pool that adds a worker lets it run whatever is due, such as a timer, before it blocks like the
 * others. That is no progress: none of the blocked tasks has moved. */
static bool has_moved(struct queue_clock *clock, const struct queue_reading *reading)
{
    bool changed = reading->progress != clock->progress;
    bool grows = reading->load.workers > clock->workers;
    bool moved = reading->blocked_ran ? changed || clock->progress_unseen
                                      : changed && !grows && !clock->grew;
    /* The threads are inspected before the pool is read, so they may show it only next time. */
    clock->progress_unseen = changed && !moved;
    clock->grew = grows;
    return moved;
}

static void advance(const struct clocks *clocks, struct queue_clock *clock,
                    const struct queue_reading *reading)
{
    struct timing *timing = &clock->timing;
    struct load_reading load = reading->load;
    int64_t elapsed_ms = clock->window.count ? clocks->now_ms - clock->seen_ms : 0;
    bool moved = has_moved(clock, reading) && clock->window.count;
    bool held = load.workers && !reading->any_free;
    bool still = held && timing->stalled && !moved;

    /* The wakeups of stalled workers are retries. */
    load.served = still && !load.counted ? 0 : load.served;
    timing->backlog = load.backlog;
    timing->grows_when_stalled |= clock->grew && timing->stalled_ms >= GROWTH_STALL_MS;
    timing->steady_ms = clock->grew ? 0 : timing->steady_ms + elapsed_ms;
    timing->stalled_ms = still ? timing->stalled_ms + elapsed_ms : 0;
    /* A stall begins with a look that sees every worker blocked. */
    timing->stalled = still || (held && reading->all_blocked);
    if (!still)
        clock->starved = (struct stopwatch){0};
    run_stopwatch(&clock->starved, timing->stalled && load.backlog > 0, elapsed_ms,
                  clocks->stall_ms);
    run_stopwatch(&clock->behind, load.workers && load.backlog > 0, elapsed_ms, clocks->stall_ms);
    timing->starved_ms = clock->starved.ms;
    timing->behind_ms = clock->behind.ms;
    load_add(&clock->window, &load, clocks->now_ms, clocks->stall_ms);
    load_assess(&clock->window, timing, clocks->stall_ms);

    clock->moves += moved;
    clock->progress = reading->progress;
    clock->workers = load.workers;
    clock->seen_ms = clocks->now_ms;
}

/* A resource may come into view only when stacks are taken, long after its holders stopped. With
 * no holders to watch, the longest wait for one is all there is to go by. */
static void backdate(struct timing *timing, const struct resource *resource,
                     const struct queue_reading *reading)
{
    if (resource_has_leaked(resource) && timing->backlog > 0) {
        timing->stalled = true;
        timing->stalled_ms = reading->load.longest_wait_ms;
    }
    if (!timing->stalled)
        return;
    timing->stalled_ms = MAX(timing->stalled_ms, reading->still_ms);
    timing->starved_ms =
        MAX(timing->starved_ms, MIN(timing->stalled_ms, reading->load.longest_wait_ms));
}

static struct queue_clock *clock_of(struct clocks *clocks, uint64_t id)
{
    struct queue_clock *clock = ID_TABLE_GET(&clocks->queues, id, struct queue_clock);
    clock->id = id;
    return clock;
}

static void remember(struct clocks *clocks, const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        *ID_TABLE_GET(&clocks->threads, thread->tid, struct thread_mark) =
            (struct thread_mark){thread->kernel.wakeups, .blocked = thread_is_blocked(thread)};
    id_table_sweep(&clocks->threads, NULL);

    ID_TABLE_FOR_EACH(struct queue_clock, clock, &clocks->queues)
        if (clocks->now_ms - clock->seen_ms < clocks->stall_ms / GAP_DIVISOR)
            clock_of(clocks, clock->id);
    id_table_sweep(&clocks->queues, NULL);
}

void clocks_advance(struct clocks *clocks, struct snapshot *snapshot, int64_t elapsed_ms)
{
    clocks->now_ms += elapsed_ms;
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        struct queue_clock *clock = clock_of(clocks, pool->id);
        struct queue_reading reading = read_pool(clocks, snapshot, pool, clock);
        advance(clocks, clock, &reading);
        pool->timing = clock->timing;
    }
    for (struct resource *resource = snapshot->resources; resource; resource = resource->next) {
        struct queue_clock *clock = clock_of(clocks, resource->id);
        struct queue_reading reading = read_resource(clocks, snapshot, resource);
        advance(clocks, clock, &reading);
        backdate(&clock->timing, resource, &reading);
        resource->timing = clock->timing;
    }
    run_stopwatch(&clocks->unserved,
                  clients_go_unserved(snapshot, clients_notable_ms(clocks->stall_ms)), elapsed_ms,
                  clocks->stall_ms);
    snapshot->unserved_ms = clocks->unserved.on ? clocks->unserved.ms : -1;
    remember(clocks, snapshot);
}

const struct timing *clocks_timing(const struct clocks *clocks, uint64_t id)
{
    const struct queue_clock *clock = id_table_find(&clocks->queues, id);
    return clock ? &clock->timing : NULL;
}

bool clocks_keeps_moving(const struct clocks *clocks, uint64_t id)
{
    const struct queue_clock *clock = id_table_find(&clocks->queues, id);
    return clock && clock->moves >= MOVES_OF_A_HABIT && !clock->timing.stalled_ms;
}

void clocks_add_timeline(const struct clocks *clocks, struct arena *arena, struct finding *finding)
{
    const struct queue_clock *clock = id_table_find(&clocks->queues, finding->parties->id);
    if (clock)
        load_add_timeline(&clock->window, arena, finding);
}
