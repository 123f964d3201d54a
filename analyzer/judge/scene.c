#include "judge/scene.h"

#include "base/hash.h"
#include "base/macros.h"

#include <utlist.h>

struct host *scene_host(const struct scene *scene, pid_t pid)
{
    struct host **host = id_table_find(&scene->hosts_by_pid, pid);
    return host ? *host : NULL;
}

struct queue *scene_queue(const struct scene *scene, uint64_t id)
{
    struct queue *queue;
    DL_SEARCH_SCALAR(scene->queues, queue, id, id);
    return queue;
}

struct waiter *host_waiter(const struct host *host, const struct thread *thread)
{
    const struct snapshot *facts = host->facts;
    if (thread->kind == THREAD_OF_KERNEL)
        return &host->waiters[thread - facts->threads];
    return &host->waiters[facts->thread_count + thread->coroutine_index];
}

static uint64_t id_in(const struct host *host, uint64_t id)
{
    return hash_number(hash_number(HASH_SEED, host->facts->pid), id);
}

uint64_t waiter_id(const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    return id_in(waiter->host,
                 thread->kind == THREAD_OF_KERNEL ? (uint64_t)thread->tid : ~thread->id);
}

struct queue *scene_add_queue(struct scene *scene, struct host *host, enum queue_kind kind,
                              uint64_t id, size_t room)
{
    struct queue *queue = ARENA_NEW(scene->arena, struct queue);
    *queue = (struct queue){
        .node.kind = NODE_QUEUE,
        .kind = kind,
        .id = hash_number(id_in(host, id), kind),
        .host = host,
        .members = ARENA_ARRAY(scene->arena, struct waiter *, room),
        .timing = {.backlog = QUEUE_UNKNOWN, .load = LOAD_UNKNOWN},
    };
    if (kind == QUEUE_FRONT)
        DL_PREPEND(scene->queues, queue);
    else
        DL_APPEND(scene->queues, queue);
    return queue;
}

void queue_add_process(struct queue *queue, struct host *host, bool is_idle)
{
    struct waiter *first = queue->members[queue->count++] = host->waiters;
    first->pool = queue;
    FOR_EACH(thread, host->facts->threads, host->facts->thread_count)
        first->activity = thread->computes ? ACTIVITY_RUNNING : first->activity;
    first->activity = is_idle ? ACTIVITY_IDLE : first->activity;
}

size_t queue_members_that_are(const struct queue *queue, enum activity activity)
{
    size_t count = 0;
    FOR_EACH(member, queue->members, queue->count)
        count += (*member)->activity == activity;
    return count;
}

bool queue_is_all_held(const struct queue *queue)
{
    FOR_EACH(member, queue->members, queue->count)
        if (!is_held(*member))
            return false;
    return queue->count > 0;
}

bool queue_has_idle(const struct queue *queue)
{
    return queue_members_that_are(queue, ACTIVITY_IDLE) > 0;
}

bool queue_is_full(const struct queue *queue)
{
    const struct pool *pool = queue->pool;
    return pool && pool->max_workers && queue->count >= (size_t)pool->max_workers;
}

bool queue_has_leaked(const struct queue *queue)
{
    return queue->resource && queue->resource->size > 0 && queue->all_members_known &&
           !queue->count;
}

static void add_pool(struct scene *scene, struct host *host, const struct pool *pool)
{
    struct queue *queue = scene_add_queue(scene, host, QUEUE_POOL, pool->id, pool->worker_count);
    queue->pool = pool;
    host->pools[pool->index] = queue;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
        struct waiter *waiter = queue->members[queue->count++] = host_waiter(host, worker);
        waiter->pool = queue;
    }
}

static void add_resource(struct scene *scene, struct host *host, const struct resource *resource)
{
    struct queue *queue =
        scene_add_queue(scene, host, QUEUE_RESOURCE, resource->id, resource->holder_count);
    queue->resource = resource;
    queue->inferred_from = resource->inferred_from;
    queue->all_members_known = resource->all_holders_known;
    FOR_EACH(holder, resource->holders, resource->holder_count)
        queue->members[queue->count++] = host_waiter(host, *holder);
    *ID_TABLE_GET(&scene->resources_by_address, (uintptr_t)resource, struct queue *) = queue;
}

static void describe_waiter(struct scene *scene, struct host *host, const struct thread *thread)
{
    struct waiter *waiter = host_waiter(host, thread);
    struct queue **resource =
        id_table_find(&scene->resources_by_address, (uintptr_t)thread->wait.resource);
    waiter->thread = thread;
    waiter->host = host;
    waiter->resource = resource ? *resource : NULL;
    waiter->still_ms = thread->still_ms;
    if (thread->pool)
        waiter->activity = thread->activity;
    else if (thread->wait.kind != WAIT_NONE)
        waiter->activity = ACTIVITY_BLOCKED;
}

static void add_host(struct scene *scene, const struct snapshot *facts)
{
    struct host *host = &scene->hosts[scene->host_count++];
    *host = (struct host){
        .node.kind = NODE_HOST,
        .facts = facts,
        .count = facts->thread_count + facts->coroutine_count,
        .pools = ARENA_ARRAY(scene->arena, struct queue *, facts->pool_count),
    };
    host->waiters = ARENA_ARRAY(scene->arena, struct waiter, host->count);
    *ID_TABLE_GET(&scene->hosts_by_pid, facts->pid, struct host *) = host;
    for (const struct pool *pool = facts->pools; pool; pool = pool->next)
        add_pool(scene, host, pool);
    for (const struct resource *resource = facts->resources; resource; resource = resource->next)
        add_resource(scene, host, resource);
    FOR_EACH(thread, facts->threads, facts->thread_count)
        describe_waiter(scene, host, thread);
    for (const struct thread *each = facts->coroutines; each; each = each->next_coroutine)
        describe_waiter(scene, host, each);
}

void scene_init(struct scene *scene, struct arena *arena, const struct round *round)
{
    *scene = (struct scene){arena, round, round->stall_ms,
                            .hosts = ARENA_ARRAY(arena, struct host, round->count)};
    FOR_EACH(snapshot, round->snapshots, round->count)
        add_host(scene, *snapshot);
}

void scene_deinit(struct scene *scene)
{
    id_table_clear(&scene->hosts_by_pid, NULL);
    id_table_clear(&scene->resources_by_address, NULL);
}
