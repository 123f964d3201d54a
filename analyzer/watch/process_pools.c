#include "watch/process_pools.h"

#include "base/clock.h"
#include "base/macros.h"
#include "judge/verdict.h"
#include "tell/saved.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    /* Workers are looked at one by one. This lets the looks of one round be judged together. */
    LEAST_PAUSE_MS = 50,
    /* A longer pause was a stop or a suspend, which must not count. */
    LONGEST_PAUSE_MS = 1250,
};

struct process_pool {
    uint64_t listener;
    bool counted;
    struct clocks clocks;
    struct episodes episodes;
    struct arena arena;
    const struct party *party; /* in `arena`, for overviews */

    /* Of this round. */
    struct process **workers, *master;
    size_t worker_count, room;
};

/* A process that holds a listener and is the parent of another that does. */
struct parent {
    struct process *process;
    bool has_workers;
};

static void release(void *entry)
{
    struct process_pool *pool = entry;
    episodes_deinit(&pool->episodes);
    clocks_deinit(&pool->clocks);
    arena_deinit(&pool->arena);
    free(pool->workers);
}

void process_pools_deinit(struct process_pools *pools)
{
    id_table_clear(&pools->by_listener, release);
}

static uint64_t first_listener(const struct acceptor *acceptor)
{
    uint64_t first = UINT64_MAX;
    for (const struct waiting_clients *each = acceptor->snapshot.clients; each; each = each->next)
        first = MIN(first, each->inode);
    return first;
}

static bool holds_listener(const struct acceptor *acceptor, uint64_t listener)
{
    const struct waiting_clients *clients;
    DL_SEARCH_SCALAR(acceptor->snapshot.clients, clients, inode, listener);
    return clients != NULL;
}

static struct parent *parent_of(const struct id_table *by_pid, const struct acceptor *acceptor)
{
    struct parent *parent = id_table_find(by_pid, acceptor->parent);
    return parent && holds_listener(&parent->process->acceptor, first_listener(acceptor)) ? parent
                                                                                          : NULL;
}

static void add_worker(struct process_pools *pools, struct process *process,
                       const struct parent *parent)
{
    uint64_t listener = first_listener(&process->acceptor);
    struct process_pool *pool = ID_TABLE_GET(&pools->by_listener, listener, struct process_pool);
    if (!pool->listener) {
        pool->listener = listener;
        pool->clocks.stall_ms = process->settings->stall_ms;
        pool->episodes.listener = process->listener;
        arena_init(&pool->arena);
    }
    if (pool->worker_count == pool->room) {
        pool->room = 2 * pool->room + 1;
        pool->workers = xrealloc(pool->workers, pool->room * sizeof(struct process *));
    }
    pool->workers[pool->worker_count++] = process;
    pool->master = parent ? parent->process : pool->master;
}

/* A master holds the listener only to hand it to new workers. A process with pools of its own is
 * judged by those. */
static void group(struct process_pools *pools, struct process *processes)
{
    struct id_table by_pid = {0};
    struct process *process;
    DL_FOREACH(processes, process)
        if (process->acceptor.present)
            ID_TABLE_GET(&by_pid, process->pid, struct parent)->process = process;
    ID_TABLE_FOR_EACH(struct parent, each, &by_pid) {
        struct parent *parent = parent_of(&by_pid, &each->process->acceptor);
        if (parent)
            parent->has_workers = true;
    }
    ID_TABLE_FOR_EACH(struct parent, each, &by_pid) {
        struct acceptor *acceptor = &each->process->acceptor;
        acceptor->is_pooled = each->has_workers;
        if (!each->has_workers && !acceptor->has_pools)
            add_worker(pools, each->process, parent_of(&by_pid, acceptor));
    }
    id_table_clear(&by_pid, NULL);
}

static int by_pid(const void *left, const void *right)
{
    return (*(struct process *const *)left)->pid - (*(struct process *const *)right)->pid;
}

/* Borrows the workers' stacks, clients and caveats. */
static void compose(struct snapshot *snapshot, const struct process_pool *group)
{
    const struct process *latest = group->workers[0];
    snapshot->threads = ARENA_ARRAY(&snapshot->arena, struct thread, group->worker_count);
    struct pool *pool = snapshot_add_pool(snapshot, group->listener,
                                          arena_printf(&snapshot->arena, "workers on %s",
                                                       latest->acceptor.snapshot.clients->address));
    pool->of_processes = true;
    pool->queued = 0;
    snapshot->for_report = true;
    FOR_EACH(process, group->workers, group->worker_count) {
        const struct snapshot *own = &(*process)->acceptor.snapshot;
        struct thread *worker = &snapshot->threads[snapshot->thread_count++];
        *worker = *own->threads;
        pool_add_worker(pool, worker, worker->activity);
        pool->progress += worker->kernel.wakeups;
        if (worker->wait.peer_is_self)
            worker->wait.need = need_pool(
                snapshot, pool, "the socket is connected to a port that this pool serves");
        snapshot->for_report &= own->for_report;
        latest = (*process)->looked_ms > latest->looked_ms ? *process : latest;
    }
    snapshot->clients = latest->acceptor.snapshot.clients;
    snapshot->caveats = latest->acceptor.snapshot.caveats;
    snapshot->unread_runtime = latest->acceptor.snapshot.unread_runtime;
}

static void keep_party(struct process_pool *pool, struct snapshot *snapshot)
{
    arena_deinit(&pool->arena);
    arena_init(&pool->arena);
    pool->party = keep_overview(&pool->arena, verdict_overview(snapshot))->parties;
}

static void judge(struct process_pool *pool, int64_t elapsed_ms, bool asked)
{
    qsort(pool->workers, pool->worker_count, sizeof(struct process *), by_pid);
    struct process *speaker = pool->master ?: pool->workers[0];
    bool suspects = asked || speaker->settings->asked;
    struct snapshot snapshot;
    snapshot_init(&snapshot, speaker->pid, speaker->acceptor.snapshot.program);
    compose(&snapshot, pool);

    clocks_advance(&pool->clocks, &snapshot, elapsed_ms);
    struct finding *findings =
        verdict_findings(&snapshot, (struct criteria){pool->clocks.stall_ms, suspects});
    enum news news =
        episodes_update(&pool->episodes, &pool->clocks, &snapshot, findings, unix_ms());
    bool wants_report = news == NEWS_NEEDS_STACKS || news == NEWS_NEEDS_SAMPLES;
    struct outlook outlook = outlook_of(&pool->clocks, &pool->episodes, &snapshot, suspects);
    FOR_EACH(process, pool->workers, pool->worker_count) {
        struct acceptor *acceptor = &(*process)->acceptor;
        acceptor->is_pooled = true;
        acceptor->wants_report = wants_report;
        acceptor->undecided =
            outlook.undecided || wants_report || episodes_may_be_ending(&pool->episodes);
        acceptor->is_covered = outlook.strained || episodes_have_finding(&pool->episodes);
    }
    if (speaker->listener->overview) {
        keep_party(pool, &snapshot);
        speaker->acceptor.pool = pool->party;
    }
    snapshot_deinit(&snapshot);
}

/* A lone process with several threads may serve from any of them, and one whose loop is known is
 * better judged by that. */
static bool is_a_pool(const struct process_pool *pool)
{
    const struct acceptor *first = &pool->workers[0]->acceptor;
    return pool->worker_count > 1 || pool->master ||
           (first->has_one_thread && !first->had_own_loop);
}

void process_pools_tend(struct process_pools *pools, struct process *processes, bool asked)
{
    uint64_t notes = 0;
    struct process *process;
    DL_FOREACH(processes, process)
        notes += process->acceptor.present ? process->acceptor.notes : 0;
    int64_t now_ms = monotonic_ms(), elapsed_ms = now_ms - pools->judged_ms;
    if (notes == pools->notes || (elapsed_ms < LEAST_PAUSE_MS && !asked))
        return;
    pools->notes = notes;
    pools->judged_ms = now_ms;

    DL_FOREACH(processes, process) {
        struct acceptor *acceptor = &process->acceptor;
        acceptor->is_pooled = acceptor->is_covered = acceptor->wants_report = acceptor->undecided =
            false;
        acceptor->pool = NULL;
    }
    group(pools, processes);
    id_table_sweep(&pools->by_listener, release);
    ID_TABLE_FOR_EACH(struct process_pool, pool, &pools->by_listener) {
        if (is_a_pool(pool)) {
            pools->seen += !pool->counted;
            pool->counted = true;
            judge(pool, MIN(elapsed_ms, LONGEST_PAUSE_MS), asked);
        }
        pool->worker_count = 0;
        pool->master = NULL;
    }
}
