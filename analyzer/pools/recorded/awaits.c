#include "pools/recorded/awaits.h"

#include "pools/recorded/described.h"

/* Beyond so many tasks for one thread, the rest are taken to be on their way. */
enum { MOST_TASKS = 256 };

struct pursuit {
    struct reader *reader;
    struct scene *scene;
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

static const struct task *describe(struct scene *scene, const struct task_entry *entry)
{
    struct task *task = ARENA_NEW(&scene->snapshot->arena, struct task);
    task->id = entry->key;
    task->function = entry->function ? stacks_function_at(scene->stacks, entry->function) : NULL;
    task->submitted_at =
        entry->submitted_at ? stacks_of_call(scene->stacks, entry->submitted_at) : NULL;
    return task;
}

static struct need *need_task(struct pursuit *pursuit, uint64_t key, bool shown);

/* `keys` holds `known` of the `count` tasks. */
static struct need *need_tasks(struct pursuit *pursuit, const uint64_t *keys, uint64_t known,
                               uint64_t count, bool any, bool shown)
{
    struct snapshot *snapshot = pursuit->scene->snapshot;
    if (count == 1 && known)
        return need_task(pursuit, *keys, shown);
    struct need *whole = need_new(snapshot, any ? NEED_ANY : NEED_ALL);
    FOR_EACH(key, keys, known)
        need_add_part(whole, need_task(pursuit, *key, shown));
    if (known < count)
        need_add_part(whole, need_new(snapshot, NEED_OUTSIDE));
    return whole;
}

/* What runs the task: its thread if it has one by now, or else its pool. */
static struct need *need_runner(struct pursuit *pursuit, const struct task_entry *entry)
{
    struct snapshot *snapshot = pursuit->scene->snapshot;
    if (entry->state == TASK_RUNNING) {
        struct thread *runner = snapshot_thread(snapshot, entry->runner);
        return runner ? need_thread(snapshot, runner, NULL) : NULL;
    }
    struct pool *pool = described_pool_numbered(pursuit->reader, pursuit->scene, entry->pool);
    return pool ? need_pool(snapshot, pool, NULL) : NULL;
}

/* Of a chain of tasks, the report shows only the first that needs a worker. */
static struct need *need_task(struct pursuit *pursuit, uint64_t key, bool shown)
{
    struct snapshot *snapshot = pursuit->scene->snapshot;
    struct task_entry entry;
    if (pursuit->budget-- <= 0 || !find_task(pursuit->reader, key, &entry))
        return need_new(snapshot, NEED_OUTSIDE);

    struct need *runner = need_runner(pursuit, &entry);
    if (runner && shown)
        runner->task = describe(pursuit->scene, &entry);
    if (entry.state != TASK_PENDING || !entry.need_count)
        return runner ? runner : need_new(snapshot, NEED_OUTSIDE);

    struct need *leaders = need_tasks(pursuit, entry.needs, MIN(entry.need_count, TASK_NEEDS),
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

static struct need *need_awaited(struct pursuit *pursuit, const struct await *await)
{
    struct scene *scene = pursuit->scene;
    if (await->drains)
        return need_drained(scene->snapshot, snapshot_pool(scene->snapshot, await->tasks));
    uint64_t keys[MOST_TASKS] = {await->tasks}, known = MIN(await->count, MOST_TASKS);
    /* The last of many are the likeliest to be still in a queue. */
    uint64_t first = await->tasks + (await->count - known) * sizeof *keys;
    if (await->count > 1 && !target_read(scene->target, first, keys, known * sizeof *keys))
        known = 0;
    return need_tasks(pursuit, keys, known, await->count, await->any, true);
}

void awaits_follow(const struct journal *journal, struct scene *scene)
{
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count) {
        const struct history *history = journal_find(journal, thread->inner_tid);
        const struct await *await = history ? &history->slot->assignment.await : NULL;
        struct wait *wait = &thread->wait;
        if (!await || !await->count || wait->kind == WAIT_NONE)
            continue;
        struct pursuit pursuit = {journal->reader, scene, 2 * MOST_TASKS};
        wait->need = need_awaited(&pursuit, await);
        wait->repeats |= await->repeats >= 2;
        if (wait->expires && wait->repeats)
            wait->need->inferred_from = "each timed wait for the task is followed by another";
        if (wait->kind != WAIT_SLEEP)
            wait->kind = await_kind(await);
    }
}
