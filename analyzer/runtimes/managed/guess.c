#include "runtimes/managed/guess.h"

#include "base/hash.h"
#include "base/macros.h"
#include "runtimes/managed/waits.h"

#include <uthash.h>

struct group {
    const char *name;
    bool moving, unheard;
    struct pool *pool;
    UT_hash_handle hh;
};

static size_t without_ending(const char *text, size_t length, const char *characters)
{
    while (length && strchr(characters, text[length - 1]))
        length--;
    return length;
}

const char *guess_pool_name(struct arena *arena, const char *thread_name)
{
    static const char *const ROLES[] = {"-thread", "-worker"};
    const char *name = thread_name ? thread_name : "";
    size_t length = without_ending(name, without_ending(name, strlen(name), "0123456789"), "-_#. ");
    FOR_EACH(role, ROLES, COUNT_OF(ROLES))
        if (length > strlen(*role) && !strncmp(name + length - strlen(*role), *role, strlen(*role)))
            length -= strlen(*role);
    return length ? arena_printf(arena, "%.*s", (int)length, name) : name;
}

static struct group *group_named(struct arena *arena, struct group **groups, const char *name)
{
    struct group *group;
    HASH_FIND_STR(*groups, name, group);
    if (!group) {
        group = ARENA_NEW(arena, struct group);
        group->name = name;
        HASH_ADD_STR(*groups, name, group);
    }
    return group;
}

static struct group *namesakes(struct arena *arena, struct group **groups,
                               const struct thread *thread)
{
    return group_named(arena, groups, guess_pool_name(arena, thread->name));
}

bool guess_has_suspects(const struct inquiry *inquiry, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    struct group *groups = NULL;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (inquiry->runtime->is_service(thread->name))
            continue;
        struct group *group = namesakes(&snapshot->arena, &groups, thread);
        group->moving |= thread->tid == snapshot->pid || thread->wait.kind != WAIT_FUTEX ||
                         thread->wait.expires || thread->still_ms < look->stall_ms / 2;
        group->unheard |= !testimony_is_fresh(inquiry_testimony(inquiry, thread), thread);
    }
    bool found = false;
    for (const struct group *group = groups; group; group = group->hh.next)
        found |= !group->moving && group->unheard;
    HASH_CLEAR(hh, groups);
    return found;
}

static enum activity activity_by(const struct testimony *testimony, const struct thread *worker)
{
    if (!testimony_is_fresh(testimony, worker) || worker->wait.kind == WAIT_NONE)
        return ACTIVITY_RUNNING;
    return testimony->in_task ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
}

void guess_pools(const struct inquiry *inquiry, struct snapshot *snapshot)
{
    struct arena *arena = &snapshot->arena;
    struct group *by_pool_name = NULL, *by_thread_name = NULL;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct testimony *testimony = inquiry_testimony(inquiry, thread);
        if (thread->pool || !testimony->pool_name)
            continue;
        struct group *group = group_named(arena, &by_pool_name, testimony->pool_name);
        if (!group->pool) {
            group->pool =
                snapshot_add_pool(snapshot, hash_text(HASH_SEED, group->name), group->name);
            group->pool->library = testimony->pool_library;
            group->pool->stopgap = inquiry->runtime->stopgap;
        }
        pool_add_worker(group->pool, thread, activity_by(testimony, thread));
        group->pool->progress += thread->kernel.wakeups;
        namesakes(arena, &by_thread_name, thread)->pool = group->pool;
    }
    /* A namesake that has started since may be a new worker, and is not known to be blocked. */
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct pool *pool = namesakes(arena, &by_thread_name, thread)->pool;
        if (pool && !thread->pool && !inquiry_testimony(inquiry, thread)->stack)
            pool_add_worker(pool, thread, ACTIVITY_RUNNING);
    }
    HASH_CLEAR(hh, by_pool_name);
    HASH_CLEAR(hh, by_thread_name);
}
