#include "capture/waits/awaits.h"

#include "capture/pools/described/described.h"

/* Beyond so many tasks for one thread, the rest are taken to be on their way. */
enum { MOST_TASKS = 256 };

struct task_walk {
    struct reader *reader;
    struct look_context *look;
    int budget;
};

enum wait_kind await_kind(const struct await *await)
{
    if (await->count == 1 && !await->drains)
        return WAIT_RESULT;
    return await->any ? WAIT_ANY : WAIT_ALL;
}

static bool find_task(struct reader *reader, uint64_t key, struct task_entry *entry)
{
    for (uint32_t probe = 0; key && probe < TABLE_PROBES; probe++) {
        READ_RECORD(reader, tasks[table_index(key, probe, RECORD_TASKS)], entry);
        if (entry->key == key)
            return true;
    }
    return false;
}

static const struct task *describe(struct look_context *look, const struct task_entry *entry)
{
    struct task *task = ARENA_NEW(&look->snapshot->arena, struct task);
    task->id = entry->key;
    task->function = entry->function ? stacks_function_at(look->stacks, entry->function) : NULL;
    task->submitted_at =
        entry->submitted_at ? stacks_of_call(look->stacks, entry->submitted_at) : NULL;
    return task;
}

static struct need *need_task(struct task_walk *walk, uint64_t key, bool shown);

/* `keys` holds `known` of the `count` tasks. */
static struct need *need_tasks(struct task_walk *walk, const uint64_t *keys, uint64_t known,
                               uint64_t count, bool any, bool shown)
{
    struct snapshot *snapshot = walk->look->snapshot;
    if (count == 1 && known)
        return need_task(walk, *keys, shown);
    struct need *whole = need_new(snapshot, any ? NEED_ANY : NEED_ALL);
    FOR_EACH(key, keys, known)
        need_add_part(whole, need_task(walk, *key, shown));
    if (known < count)
        need_add_part(whole, need_new(snapshot, NEED_OUTSIDE));
    return whole;
}

/* What runs the task: its thread if it has one by now, or else its pool. */
static struct need *need_runner(struct task_walk *walk, const struct task_entry *entry)
{
    struct snapshot *snapshot = walk->look->snapshot;
    if (entry->state == TASK_RUNNING) {
        struct thread *runner = snapshot_thread(snapshot, entry->runner);
        return runner ? need_thread(snapshot, runner, NULL) : NULL;
    }
    struct pool *pool = described_pool_numbered(walk->reader, walk->look, entry->pool);
    return pool ? need_pool(snapshot, pool, NULL) : NULL;
}

/* Of a chain of tasks, the report shows only the first that needs a worker. */
static struct need *need_task(struct task_walk *walk, uint64_t key, bool shown)
{
    struct snapshot *snapshot = walk->look->snapshot;
    struct task_entry entry;
    if (walk->budget-- <= 0 || !find_task(walk->reader, key, &entry))
        return need_new(snapshot, NEED_OUTSIDE);

    struct need *runner = need_runner(walk, &entry);
    if (runner && shown)
        runner->task = describe(walk->look, &entry);
    if (entry.state != TASK_PENDING || !entry.need_count)
        return runner ? runner : need_new(snapshot, NEED_OUTSIDE);

    struct need *leaders = need_tasks(walk, entry.needs, MIN(entry.need_count, TASK_NEEDS),
                                      entry.need_count, entry.any, shown && !runner);
    if (!runner)
        return leaders;
    struct need *both = need_new(snapshot, NEED_ALL);
    need_add_part(both, runner);
    need_add_part(both, leaders);
    return both;
}

static struct need *need_drained(struct snapshot *snapshot, struct pool *pool)
{
    struct need *all = need_new(snapshot, NEED_ALL);
    if (pool && pool->queued > 0)
        need_add_part(all, need_pool(snapshot, pool, NULL));
    for (struct thread *worker = pool ? pool->workers : NULL; worker; worker = worker->next)
        if (worker->activity != ACTIVITY_IDLE)
            need_add_part(all, need_thread(snapshot, worker, NULL));
    return all;
}

static struct need *need_awaited(struct task_walk *walk, const struct await *await)
{
    struct look_context *look = walk->look;
    if (await->drains)
        return need_drained(look->snapshot, snapshot_pool(look->snapshot, await->tasks));
    uint64_t keys[MOST_TASKS] = {await->tasks}, known = MIN(await->count, MOST_TASKS);
    /* The last of many are the likeliest to be still in a queue. */
    uint64_t first = await->tasks + (await->count - known) * sizeof *keys;
    if (await->count > 1 && !target_read(look->target, first, keys, known * sizeof *keys))
        known = 0;
    return need_tasks(walk, keys, known, await->count, await->any, true);
}

void awaits_follow(const struct record_cache *records, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded = record_cache_find(records, thread->inner_tid);
        const struct await *await = recorded ? &recorded->slot.assignment.await : NULL;
        struct wait *wait = &thread->wait;
        if (!await || !await->count || wait->kind == WAIT_NONE)
            continue;
        struct task_walk walk = {records->reader, look, 2 * MOST_TASKS};
        wait->need = need_awaited(&walk, await);
        wait->repeats |= await->repeats >= 2;
        if (wait->expires && wait->repeats)
            wait->need->inferred_from = "each timed wait for the task is followed by another";
        if (wait->kind != WAIT_SLEEP)
            wait->kind = await_kind(await);
    }
}
