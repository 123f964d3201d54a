#include "facts/snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

void snapshot_init(struct snapshot *snapshot, pid_t pid, const char *program)
{
    *snapshot = (struct snapshot){.pid = pid};
    arena_init(&snapshot->arena);
    snapshot->program = arena_strdup(&snapshot->arena, program);
}

void snapshot_deinit(struct snapshot *snapshot)
{
    arena_deinit(&snapshot->arena);
}

static int compare_tid(const void *tid, const void *thread)
{
    pid_t a = *(const pid_t *)tid, b = ((const struct thread *)thread)->inner_tid;
    return (a > b) - (a < b);
}

struct thread *snapshot_thread(const struct snapshot *snapshot, pid_t inner_tid)
{
    if (!snapshot->thread_count)
        return NULL;
    return bsearch(&inner_tid, snapshot->threads, snapshot->thread_count, sizeof(struct thread),
                   compare_tid);
}

struct pool *snapshot_pool(const struct snapshot *snapshot, uint64_t id)
{
    struct pool *pool;
    DL_SEARCH_SCALAR(snapshot->pools, pool, id, id);
    return pool;
}

struct thread *snapshot_add_coroutine(struct snapshot *snapshot, enum thread_kind kind, uint64_t id,
                                      pid_t number)
{
    struct thread *coroutine = ARENA_NEW(&snapshot->arena, struct thread);
    *coroutine = (struct thread){.kind = kind, .id = id, .tid = number, .wait.fd = -1};
    LL_PREPEND2(snapshot->coroutines, coroutine, next_coroutine);
    coroutine->coroutine_index = snapshot->coroutine_count++;
    return coroutine;
}

struct pool *snapshot_add_pool(struct snapshot *snapshot, uint64_t id, const char *name)
{
    struct pool *pool = ARENA_NEW(&snapshot->arena, struct pool);
    pool->id = id;
    pool->index = snapshot->pool_count++;
    pool->name = arena_strdup(&snapshot->arena, name);
    pool->queued = QUEUE_UNKNOWN;
    DL_APPEND(snapshot->pools, pool);
    return pool;
}

void pool_add_worker(struct pool *pool, struct thread *thread, enum activity activity)
{
    thread->pool = pool;
    thread->activity = activity;
    DL_APPEND(pool->workers, thread);
    pool->worker_count++;
}

int pool_count(const struct pool *pool, enum activity activity)
{
    int count = 0;
    const struct thread *worker;
    DL_FOREACH(pool->workers, worker)
        count += worker->activity == activity;
    return count;
}

bool pool_is_all_blocked(const struct pool *pool)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (worker->activity != ACTIVITY_BLOCKED)
            return false;
    return pool->workers != NULL;
}

struct resource *snapshot_add_resource(struct snapshot *snapshot, uint64_t id, const char *name)
{
    struct resource *resource = ARENA_NEW(&snapshot->arena, struct resource);
    resource->id = id;
    resource->name = arena_strdup(&snapshot->arena, name);
    DL_APPEND(snapshot->resources, resource);
    return resource;
}

void resource_add_holder(struct snapshot *snapshot, struct resource *resource,
                         struct thread *holder)
{
    size_t count = resource->holder_count++;
    if ((count & (count - 1)) == 0) { /* the array is full at each power of two */
        struct thread **larger = ARENA_ARRAY(&snapshot->arena, struct thread *, 2 * count + 1);
        for (size_t i = 0; i < count; i++)
            larger[i] = resource->holders[i];
        resource->holders = larger;
    }
    resource->holders[count] = holder;
}

bool thread_is_blocked(const struct thread *thread)
{
    return thread->pool ? thread->activity == ACTIVITY_BLOCKED : thread->wait.kind != WAIT_NONE;
}

bool resource_is_held_by(const struct resource *resource, const struct thread *thread)
{
    for (size_t i = 0; i < resource->holder_count; i++)
        if (resource->holders[i] == thread)
            return true;
    return false;
}

struct need *need_new(struct snapshot *snapshot, enum need_kind kind)
{
    struct need *need = ARENA_NEW(&snapshot->arena, struct need);
    need->kind = kind;
    return need;
}

struct need *need_pool(struct snapshot *snapshot, struct pool *pool, const char *inferred_from)
{
    struct need *need = need_new(snapshot, NEED_POOL);
    need->pool = pool;
    need->inferred_from = inferred_from;
    return need;
}

struct need *need_thread(struct snapshot *snapshot, struct thread *thread,
                         const char *inferred_from)
{
    struct need *need = need_new(snapshot, NEED_THREAD);
    need->thread = thread;
    need->inferred_from = inferred_from;
    return need;
}

void need_add_part(struct need *whole, struct need *part)
{
    DL_APPEND(whole->parts, part);
}

void snapshot_add_doubt(struct snapshot *snapshot, const char *text)
{
    snapshot->doubt = snapshot->doubt ?: arena_strdup(&snapshot->arena, text);
}

void snapshot_add_caveat(struct snapshot *snapshot, const char *text, bool blind)
{
    struct caveat *caveat;
    DL_FOREACH(snapshot->caveats, caveat)
        if (strcmp(caveat->text, text) == 0)
            return;
    caveat = ARENA_NEW(&snapshot->arena, struct caveat);
    caveat->text = arena_strdup(&snapshot->arena, text);
    caveat->blind = blind;
    DL_APPEND(snapshot->caveats, caveat);
}
