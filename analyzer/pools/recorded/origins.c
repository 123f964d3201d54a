#include "pools/recorded/origins.h"

#include "pools/recorded/described.h"
#include "pools/recorded/workers.h"

#include <utlist.h>

enum { MOST_ORIGINS = 64, TASKS_A_READ = 256 };

static void add_origin(struct scene *scene, struct pool *pool, uint64_t submitted_at, int64_t count)
{
    const struct stack *site = stacks_of_call(scene->stacks, submitted_at);
    struct origin *origin;
    int others = 0;
    for (origin = pool->origins; origin && origin->site != site; origin = origin->next)
        others++;
    if (!origin && site && count > 0 && others < MOST_ORIGINS) {
        origin = ARENA_NEW(&scene->snapshot->arena, struct origin);
        origin->site = site;
        DL_APPEND(pool->origins, origin);
    }
    if (origin)
        origin->count += count;
}

static void count_in_table(const struct journal *journal, struct scene *scene)
{
    for (size_t first = 0; first < RECORD_TASKS; first += TASKS_A_READ) {
        struct task_entry entries[TASKS_A_READ];
        READ_RECORD(journal->reader, tasks[first], &entries);
        FOR_EACH(entry, entries, TASKS_A_READ) {
            bool queued = entry->key && entry->state == TASK_QUEUED;
            struct pool *pool =
                queued ? described_pool_numbered(journal->reader, scene, entry->pool) : NULL;
            if (pool)
                add_origin(scene, pool, entry->submitted_at, 1);
        }
    }
}

/* Where tasks have no identity: what blocked workers have just submitted is at the back of the
 * queue, and the rest can be named if it has only ever come from one place. */
static void estimate_from_sites(const struct journal *journal, struct scene *scene,
                                struct pool *pool)
{
    int64_t rest = pool->queued;
    uint64_t other = 0;
    bool several = false;
    for (const struct history *history = journal->threads; history; history = history->next) {
        const struct thread *thread = snapshot_thread(scene->snapshot, history->tid);
        const struct need *need = thread && thread->pool == pool ? thread->wait.need : NULL;
        FOR_EACH_TALLY(tally, history) {
            if (tally->event != EVENT_SUBMIT || tally->object != pool->id)
                continue;
            if (need && need->kind == NEED_POOL && tally == history_submit(history)) {
                bool all_new = tally->site.first > history_task_began(history);
                int64_t count = MIN(all_new ? tally->site.count : 1, rest);
                add_origin(scene, pool, tally->caller, count);
                rest -= count;
            } else {
                several |= other && other != tally->caller;
                other = tally->caller;
            }
        }
    }
    if (other && !several)
        add_origin(scene, pool, other, rest);
}

static int compare_counts(const struct origin *a, const struct origin *b)
{
    return (a->count < b->count) - (a->count > b->count);
}

void origins_count(const struct journal *journal, struct scene *scene)
{
    bool has_tasks = false;
    for (struct pool *pool = scene->snapshot->pools; pool; pool = pool->next) {
        if (pool->queued <= 0 || pool->origins || !pool_is_all_blocked(pool))
            continue;
        const struct history *worker = journal_find(journal, pool->workers->inner_tid);
        if (worker && worker->slot->assignment.task)
            has_tasks = true;
        else if (worker)
            estimate_from_sites(journal, scene, pool);
    }
    if (has_tasks)
        count_in_table(journal, scene);
    for (struct pool *pool = scene->snapshot->pools; pool; pool = pool->next)
        DL_SORT(pool->origins, compare_counts);
}
