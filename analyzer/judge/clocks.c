#include "judge/clocks.h"

#include "base/macros.h"
#include "judge/clients.h"
#include "judge/load.h"

enum {
    /* A queue that is empty, or a pool that is out of view, for less than the stall time divided by
     * this has not recovered. */
    GAP_DIVISOR = 4,
    /* A pool that is still starting adds its workers faster than this. */
    GROWTH_STALL_MS = 100,
};

/* Times a condition, through short gaps. */
struct stopwatch {
    bool on;
    int64_t ms, gap_ms;
};

/* A waiter at the last round. */
struct waiter_mark {
    uint64_t progress, wakeups, cpu_ns, run_ns;
    uint64_t resource; /* the id of the one that it waited for, or 0 */
    int64_t seen_ms, stayed_ms;
    bool was_seen, was_held;
};

struct queue_clock {
    uint64_t id;
    struct timing timing;
    struct stopwatch starved, behind;
    struct load_window window;
    uint64_t progress, tasks_started, members; /* the last is a hash of who they were */
    size_t workers, most_blocked, in_line;
    bool grew;            /* at the last round */
    bool progress_unseen; /* `progress` changed at the last round, before any worker showed it */
    int64_t seen_ms;
};

struct host_clocks {
    struct id_table threads, coroutines; /* of waiter_mark */
    struct id_table queues;

    /* Of the service that it speaks for. */
    struct client_history clients;
    struct stopwatch complaint;
    uint64_t answers;
    int64_t first_ms, seen_ms;
};

/* What one round shows of a queue. */
struct queue_reading {
    struct load_reading load;
    bool any_free;     /* some member is idle or computes */
    bool any_ran;      /* some member that was blocked has run */
    bool line_stands;  /* a resource has waiters, and no holder is seen */
    size_t progressed; /* members that have */
    uint64_t members;
    bool pool_moved;  /* some member has run, and its pool has ended a task with no worker free */
    int64_t still_ms; /* of the member that has been still for the shortest */
};

/* Those that wait for one resource. */
struct line {
    size_t count, stayers; /* the stayers were in it at the last round too */
    int64_t longest_ms;
    const struct queue *feeder; /* a pool that some of them work for */
};

static void release_host(void *entry)
{
    struct host_clocks *host = entry;
    id_table_clear(&host->threads, NULL);
    id_table_clear(&host->coroutines, NULL);
    id_table_clear(&host->queues, NULL);
}

void clocks_deinit(struct clocks *clocks)
{
    id_table_clear(&clocks->hosts, release_host);
}

void clocks_forget(struct clocks *clocks, pid_t pid)
{
    id_table_remove(&clocks->hosts, pid, release_host);
}

static struct host_clocks *clocks_of(struct clocks *clocks, const struct host *host)
{
    return ID_TABLE_GET(&clocks->hosts, host->facts->pid, struct host_clocks);
}

static void run_stopwatch(struct stopwatch *stopwatch, bool holds, int64_t elapsed_ms,
                          int64_t stall_ms)
{
    stopwatch->ms += stopwatch->on ? elapsed_ms : 0;
    /* Nobody knows when between two rounds it ceased, so a gap counts from the later one. */
    stopwatch->gap_ms = holds ? -1 : stopwatch->gap_ms < 0 ? 0 : stopwatch->gap_ms + elapsed_ms;
    stopwatch->on =
        holds || (stopwatch->on && stopwatch->gap_ms + elapsed_ms / 2 < stall_ms / GAP_DIVISOR);
    if (!stopwatch->on)
        stopwatch->ms = 0;
}

static void join_line(struct id_table *lines, const struct waiter *waiter, bool was_in_it)
{
    struct line *line = ID_TABLE_GET(lines, waiter->resource->id, struct line);
    line->count++;
    line->stayers += was_in_it && !waiter->progressed;
    line->longest_ms = MAX(line->longest_ms, MAX(waiter->still_ms, waiter->stayed_ms));
    line->feeder = waiter->pool ?: line->feeder;
}

static void time_waiter(struct host_clocks *host, struct waiter *waiter, int64_t now_ms,
                        struct id_table *lines)
{
    const struct thread *thread = waiter->thread;
    bool is_coroutine = thread->kind != THREAD_OF_KERNEL;
    struct waiter_mark *mark = ID_TABLE_GET(is_coroutine ? &host->coroutines : &host->threads,
                                            waiter_id(waiter), struct waiter_mark);
    uint64_t resource = waiter->resource ? waiter->resource->id : 0;
    waiter->progressed = mark->was_seen && mark->progress != thread->progress;
    if (mark->was_seen && thread->kernel.wakeups > mark->wakeups)
        waiter->wakeups = MIN(thread->kernel.wakeups - mark->wakeups, UINT32_MAX);
    /* One that is caught between two tries, or just after a broadcast, has not left its wait. */
    bool is_in_between = waiter->activity == ACTIVITY_RUNNING && !waiter->progressed;
    bool is_still_held = is_held(waiter) ||
                         (mark->was_held && (thread->polls || is_in_between) && !thread->computes);
    if (mark->was_held && is_still_held && !waiter->progressed)
        waiter->stayed_ms = mark->stayed_ms + now_ms - mark->seen_ms;
    waiter->stayed_ms = MAX(waiter->stayed_ms, is_held(waiter) ? waiter->still_ms : 0);
    waiter->ran = mark->was_held && (waiter->wakeups || waiter->progressed || !is_held(waiter));
    const struct kernel_state *kernel = &thread->kernel;
    waiter->lacks_cpu = thread->computes && mark->was_seen &&
                        2 * (kernel->run_ns - mark->run_ns) < kernel->cpu_ns - mark->cpu_ns;
    if (is_coroutine)
        waiter->still_ms = waiter->stayed_ms;
    if (resource)
        join_line(lines, waiter, mark->resource == resource);
    *mark = (struct waiter_mark){
        thread->progress, kernel->wakeups,   kernel->cpu_ns, kernel->run_ns, resource,
        now_ms,           waiter->stayed_ms, true,           is_still_held};
}

/* One that waits for a thread which the machine is too busy to run is short of CPU too. */
static bool is_at_work(const struct waiter *waiter)
{
    const struct need *need = waiter->thread->wait.need;
    return waiter->thread->computes || (need && need->kind == NEED_THREAD &&
                                        host_waiter(waiter->host, need->thread)->lacks_cpu);
}

static struct queue_reading read_members(const struct queue *queue)
{
    struct queue_reading reading = {.load.longest_wait_ms = -1, .still_ms = INT64_MAX};
    FOR_EACH(each, queue->members, queue->count) {
        const struct waiter *member = *each;
        bool is_idle = member->activity == ACTIVITY_IDLE, computes = is_at_work(member);
        reading.load.workers++;
        reading.load.blocked += is_held(member) && !computes;
        reading.load.outstanding += !is_idle;
        reading.load.served += MAX(member->wakeups, (uint32_t)member->progressed);
        /* One that is caught running may be a poller between two sleeps: its CPU time decides. */
        reading.any_free |= is_idle || computes;
        reading.any_ran |= member->ran;
        reading.progressed += member->progressed && member->ran;
        reading.members += waiter_id(member);
        reading.still_ms = MIN(reading.still_ms, member->still_ms);
        const struct timing *own = member->pool ? &member->pool->timing : NULL;
        reading.pool_moved |= member->ran && own && own->stalled && !own->stalled_ms;
    }
    return reading;
}

static void read_pool(struct queue_reading *reading, const struct queue *queue,
                      struct queue_clock *clock, int64_t stall_ms)
{
    const struct pool *pool = queue->pool;
    struct load_reading *load = &reading->load;
    int64_t clients = clients_as_backlog(queue, stall_ms);
    clock->timing.backlog_is_clients = clients > MAX(pool->queued, 0);
    load->backlog = clock->timing.backlog_is_clients ? clients : pool->queued;
    load->outstanding += MAX(load->backlog, 0);
    load->capped = pool->more_queued && !clock->timing.backlog_is_clients;
    load->waiting_clients = clients;
    if (clients_wait_for(queue, stall_ms)) {
        struct waiting_clients waiting = clients_of(queue);
        load->waiting_clients = MAX(clients, waiting.unread);
        load->longest_wait_ms = waiting.longest_unread_ms;
    }

    load->counted = pool->tasks_started != 0;
    if (load->counted)
        load->served = clock->tasks_started && pool->tasks_started > clock->tasks_started
                           ? pool->tasks_started - clock->tasks_started
                           : 0;
    /* Coroutines have no wakeups to count. If every one has moved on, any number may have. */
    else if (queue->count && queue->members[0]->thread->kind != THREAD_OF_KERNEL &&
             reading->progressed == queue->count)
        load->served += MAX(load->backlog, 0);
    clock->tasks_started = pool->tasks_started;
}

static void read_resource(struct queue_reading *reading, const struct queue *queue,
                          struct queue_clock *clock, struct line line, int64_t stall_ms)
{
    struct load_reading *load = &reading->load;
    load->backlog = (int64_t)line.count;
    load->longest_wait_ms = line.longest_ms;
    size_t left = clock->in_line - MIN(line.stayers, clock->in_line);
    load->served = MAX(load->served, left);
    /* With no holder in view, the line must show whether any is given back. */
    reading->line_stands = !queue->count && line.count;
    reading->progressed += reading->line_stands && left;
    clock->in_line = line.count;
    /* The workers of a batch keep the line full, and it is their queue that drains. */
    load->outstanding += load->backlog + (line.feeder ? MAX(line.feeder->pool->queued, 0) : 0);
    struct waiting_clients clients = clients_of(queue);
    int waiting = clients.unanswered + clients.unsure;
    if (MAX(clients.longest_unanswered_ms, line.longest_ms) >= stall_ms && waiting >= load->backlog)
        load->waiting_clients = waiting + clients.unread;
}

/* The one rule for progress: a task has ended, a holder has let go, or a request has been answered.
 * A source tells of the first by a member's `progress`, or by its pool's where tasks are too short
 * for any member to be seen in one. */
static bool has_progressed(const struct queue *queue, struct queue_clock *clock,
                           const struct queue_reading *reading)
{
    bool grows = queue->count > clock->workers, grew = clock->grew;
    clock->grew = grows;
    /* A holder that ends its task may borrow again for the next, before anybody else can. */
    if (!queue->pool)
        return reading->progressed || reading->pool_moved ||
               (reading->members != clock->members && !grows);
    bool takes_clients = queue->kind == QUEUE_FRONT || queue->pool->is_event_loop;
    if (takes_clients && reading->any_ran && queue->host->service && queue->host->service->answered)
        return true;
    if (reading->progressed && (queue->kind == QUEUE_FRONT || queue->pool->processes ||
                                queue->members[0]->thread->kind != THREAD_OF_KERNEL))
        return true;
    /* A pool that adds a worker lets it run whatever is due, such as a timer, before it blocks like
     * the others. That is no progress, since none of the blocked tasks has moved. */
    bool changed = queue->pool->progress != clock->progress;
    bool progressed =
        reading->any_ran ? changed || clock->progress_unseen : changed && !grows && !grew;
    /* The threads are inspected before the pool is read, so they may show it only next time. */
    clock->progress_unseen = changed && !progressed;
    return progressed;
}

static void advance(struct queue_clock *clock, const struct queue *queue,
                    const struct queue_reading *reading, const struct round *round)
{
    struct timing *timing = &clock->timing;
    struct load_reading load = reading->load;
    int64_t elapsed_ms = clock->window.count ? round->now_ms - clock->seen_ms : 0;
    bool moved = has_progressed(queue, clock, reading) && clock->window.count;
    bool held = reading->line_stands || (load.workers && !reading->any_free);
    bool still = held && timing->stalled && !moved;

    /* The wakeups of stalled workers are retries. */
    load.served = still && !load.counted ? 0 : load.served;
    timing->backlog = load.backlog;
    timing->has_moved |= moved || (load.workers && !held);
    /* In a stall, a look may miss a worker, or take a thread that is passing by for one. Only more
     * blocked workers than ever show that the pool has grown. */
    size_t blocked = queue_members_that_are(queue, ACTIVITY_BLOCKED);
    bool grew = still ? blocked > clock->most_blocked : clock->grew;
    timing->grows_when_stalled |= grew && timing->stalled_ms >= GROWTH_STALL_MS;
    timing->steady_ms = grew ? 0 : timing->steady_ms + elapsed_ms;
    timing->stalled_ms = still ? timing->stalled_ms + elapsed_ms : 0;
    /* A stall begins with a round that sees every member wait. */
    timing->stalled = still || reading->line_stands || (held && queue_is_all_held(queue));
    if (!still)
        clock->starved = (struct stopwatch){0};
    /* A queue that could not be counted this time has not been seen to be empty. */
    bool has_work = load.backlog > 0;
    bool is_unknown = load.backlog == QUEUE_UNKNOWN;
    run_stopwatch(&clock->starved,
                  timing->stalled && (has_work || (is_unknown && clock->starved.on)), elapsed_ms,
                  round->stall_ms);
    run_stopwatch(&clock->behind, load.workers && has_work, elapsed_ms, round->stall_ms);
    timing->starved_ms = clock->starved.ms;
    timing->behind_ms = clock->behind.ms;
    load_add(&clock->window, &load, round->now_ms, round->stall_ms);
    load_assess(&clock->window, timing, round->stall_ms);

    clock->progress = queue->pool ? queue->pool->progress : 0;
    clock->members = reading->members;
    clock->workers = queue->count;
    clock->most_blocked = still ? MAX(clock->most_blocked, blocked) : blocked;
    clock->seen_ms = round->now_ms;
}

/* A resource may come into view only when stacks are taken, long after its holders stopped. With
 * no holders to watch, the longest wait for one is all there is to go by. */
static void backdate(struct timing *timing, const struct queue *queue,
                     const struct queue_reading *reading)
{
    int64_t longest_wait_ms = reading->load.longest_wait_ms;
    if (queue_has_leaked(queue) && timing->backlog > 0) {
        timing->stalled = true;
        timing->stalled_ms = longest_wait_ms;
    } else if (timing->stalled && queue->count) {
        timing->stalled_ms = MAX(timing->stalled_ms, reading->still_ms);
    }
    if (timing->stalled)
        timing->starved_ms = MAX(timing->starved_ms, MIN(timing->stalled_ms, longest_wait_ms));
}

static void time_queue(struct host_clocks *host, struct queue *queue, const struct round *round,
                       const struct id_table *lines)
{
    struct queue_clock *clock = ID_TABLE_GET(&host->queues, queue->id, struct queue_clock);
    const struct line *line = id_table_find(lines, queue->id);
    struct queue_reading reading = read_members(queue);
    clock->id = queue->id;
    if (queue->pool)
        read_pool(&reading, queue, clock, round->stall_ms);
    else
        read_resource(&reading, queue, clock, line ? *line : (struct line){0}, round->stall_ms);
    advance(clock, queue, &reading, round);
    if (queue->resource)
        backdate(&clock->timing, queue, &reading);
    queue->timing = clock->timing;
}

static void time_service(struct host_clocks *host, struct service *service,
                         const struct scene *scene)
{
    int64_t now_ms = scene->round->now_ms, held_ms;
    if (!host->clients.count)
        host->first_ms = host->seen_ms = now_ms;
    service->answered = host->clients.count && service->total.answers != host->answers;
    service->complaint = clients_complain(&host->clients, scene, service, &held_ms);
    run_stopwatch(&host->complaint, service->complaint, now_ms - host->seen_ms, scene->stall_ms);
    service->complaint_ms = host->complaint.ms = MAX(host->complaint.ms, held_ms);
    service->has_trend = now_ms - host->first_ms > scene->stall_ms && host->clients.count > 2;
    service->may_have_trend = clients_may_have_trend(&host->clients, scene, service);
    host->answers = service->total.answers;
    host->seen_ms = now_ms;
}

static void forget_the_absent(struct host_clocks *host, const struct snapshot *facts,
                              const struct round *round)
{
    id_table_sweep(&host->threads, NULL);
    if (!facts->has_unread_coroutines)
        id_table_sweep(&host->coroutines, NULL);
    ID_TABLE_FOR_EACH(struct queue_clock, clock, &host->queues)
        if (round->now_ms - clock->seen_ms < round->stall_ms / GAP_DIVISOR)
            ID_TABLE_GET(&host->queues, clock->id, struct queue_clock);
    id_table_sweep(&host->queues, NULL);
}

void clocks_advance(struct clocks *clocks, struct scene *scene)
{
    struct id_table lines = {0};
    FOR_EACH(host, scene->hosts, scene->host_count) {
        if (host->facts->is_paused)
            clocks_forget(clocks, host->facts->pid);
        struct host_clocks *own = clocks_of(clocks, host);
        FOR_EACH(waiter, host->waiters, host->count)
            time_waiter(own, waiter, scene->round->now_ms, &lines);
    }
    for (struct service *service = scene->services; service; service = service->next)
        time_service(clocks_of(clocks, *service->hosts), service, scene);
    for (struct queue *queue = scene->queues; queue; queue = queue->next)
        if (queue->kind != QUEUE_RELAY)
            time_queue(clocks_of(clocks, queue->host), queue, scene->round, &lines);
    FOR_EACH(host, scene->hosts, scene->host_count) {
        if (host->facts->is_paused)
            clocks_forget(clocks, host->facts->pid);
        else
            forget_the_absent(clocks_of(clocks, host), host->facts, scene->round);
    }
    id_table_clear(&lines, NULL);
}

void clocks_add_timeline(const struct clocks *clocks, struct arena *arena,
                         const struct queue *queue, struct finding *finding)
{
    const struct host_clocks *host = id_table_find(&clocks->hosts, queue->host->facts->pid);
    const struct queue_clock *clock = host ? id_table_find(&host->queues, queue->id) : NULL;
    if (clock)
        load_add_timeline(&clock->window, arena, finding);
}
