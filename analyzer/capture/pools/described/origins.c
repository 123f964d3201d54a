#include "capture/pools/described/origins.h"

#include "capture/pools/described/described.h"

#include <utlist.h>

enum { MOST_ORIGINS = 64, TASKS_A_READ = 256 };

static void add_origin(struct look_context *look, struct pool *pool, uint64_t submitted_at,
                       int64_t count)
{
    const struct stack *site = stacks_of_call(look->stacks, submitted_at);
    struct origin *origin;
    int others = 0;
    for (origin = pool->origins; origin && origin->site != site; origin = origin->next)
        others++;
    if (!origin && site && count > 0 && others < MOST_ORIGINS) {
        origin = ARENA_NEW(&look->snapshot->arena, struct origin);
        origin->site = site;
        DL_APPEND(pool->origins, origin);
    }
    if (origin)
        origin->count += count;
}

static void count_in_table(const struct record_cache *records, struct look_context *look)
{
    for (size_t first = 0; first < RECORD_TASKS; first += TASKS_A_READ) {
        struct task_entry entries[TASKS_A_READ];
        READ_RECORD(records->reader, tasks[first], &entries);
        FOR_EACH(entry, entries, TASKS_A_READ) {
            bool queued = entry->key && entry->state == TASK_QUEUED;
            struct pool *pool =
                queued ? described_pool_numbered(records->reader, look, entry->pool) : NULL;
            if (pool)
                add_origin(look, pool, entry->submitted_at, 1);
        }
    }
}

/* Where tasks have no identity: what blocked workers have just submitted is at the back of the
 * queue, and the rest can be named if it has only ever come from one place. */
static void estimate_from_submits(const struct record_cache *records, struct look_context *look,
                                  struct pool *pool, uint32_t number)
{
    int64_t rest = pool->queued;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
        const struct thread_record *recorded = record_cache_find(records, worker->inner_tid);
        int64_t count = recorded ? MIN(recorded->slot.assignment.submits, rest) : 0;
        if (count)
            add_origin(look, pool, recorded->slot.assignment.submitted_at, count);
        rest -= count;
    }
    struct pool_entry entry;
    READ_RECORD(records->reader, pools[(number - 1) % RECORD_POOLS], &entry);
    if (entry.submitted_at > MANY_PLACES)
        add_origin(look, pool, entry.submitted_at, rest);
}

static int compare_counts(const struct origin *a, const struct origin *b)
{
    return (a->count < b->count) - (a->count > b->count);
}

void origins_count(const struct record_cache *records, struct look_context *look)
{
    bool has_tasks = false;
    for (struct pool *pool = look->snapshot->pools; pool; pool = pool->next) {
        if (pool->queued <= 0 || pool->origins || !pool_is_all_blocked(pool))
            continue;
        const struct thread_record *worker = record_cache_find(records, pool->workers->inner_tid);
        if (worker && worker->slot.assignment.task)
            has_tasks = true;
        else if (worker && worker->slot.assignment.nesting)
            estimate_from_submits(records, look, pool, worker->slot.assignment.pool);
    }
    if (has_tasks)
        count_in_table(records, look);
    for (struct pool *pool = look->snapshot->pools; pool; pool = pool->next)
        DL_SORT(pool->origins, compare_counts);
}
