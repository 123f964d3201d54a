#include "capture/pools/listener_loop.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

#include <libiberty/libiberty.h>

enum {
    /* A server opens its listeners and its loop before its connections. */
    MOST_DESCRIPTORS = 64,
    MOST_WATCHES = 1 << 16,
    LOOKS_BETWEEN_SEARCHES = 16,
};

void listener_loop_deinit(struct listener_loop *loop)
{
    id_table_clear(&loop->pollers, NULL);
}

static bool polls(const struct thread *thread, int epoll_fd)
{
    return thread->wait.kind == WAIT_POLL && syscall_is_epoll(thread) &&
           thread->wait.fd == epoll_fd;
}

/* The epoll set that has a listener in it, or -1. */
static int find_epoll_set(struct target *target)
{
    enum descriptor_kind kinds[MOST_DESCRIPTORS];
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        struct descriptor descriptor;
        kinds[fd] =
            target_describe_fd(target, fd, &descriptor) ? descriptor.kind : DESCRIPTOR_OTHER;
    }
    SCOPED_FREE struct epoll_watch *watches = xcalloc(MOST_WATCHES, sizeof *watches);
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        size_t count = kinds[fd] == DESCRIPTOR_EPOLL
                           ? target_epoll_watches(target, fd, watches, MOST_WATCHES)
                           : 0;
        FOR_EACH(watch, watches, count)
            if (watch->fd >= 0 && watch->fd < MOST_DESCRIPTORS &&
                kinds[watch->fd] == DESCRIPTOR_LISTENER)
                return fd;
    }
    return -1;
}

static bool has_unread_clients(const struct snapshot *snapshot)
{
    for (const struct waiting_clients *each = snapshot->clients; each; each = each->next)
        if (each->unread)
            return true;
    return false;
}

/* A loop that has been held up ever since we came has never been seen at its poll. It is inside a
 * handler, so its stack is deeper than that of a thread that is merely parked. */
static pid_t guess_poller(struct look_context *look)
{
    for (const struct pool *pool = look->snapshot->pools; pool; pool = pool->next)
        if (!pool_count(pool, ACTIVITY_IDLE))
            return 0; /* it may be one of those */
    pid_t deepest = 0;
    size_t most_frames = 0;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (thread->pool)
            continue;
        if (thread->wait.kind == WAIT_NONE)
            return 0; /* its stack cannot be seen just now */
        const struct stack *stack = look_stack(look, thread);
        if (stack && stack->depth > most_frames) {
            most_frames = stack->depth;
            deepest = thread->inner_tid;
        }
    }
    return deepest;
}

static void search(struct listener_loop *loop, struct look_context *look)
{
    if (loop->found || (!look->thorough && !has_unread_clients(look->snapshot)) ||
        (loop->looks_to_skip && loop->looks_to_skip--))
        return;
    loop->epoll_fd = find_epoll_set(look->target);
    loop->found = loop->epoll_fd >= 0;
    loop->looks_to_skip = LOOKS_BETWEEN_SEARCHES;
}

void listener_loop_add(struct listener_loop *loop, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    if (!snapshot->clients || snapshot->unread_runtime || snapshot->threads->managed)
        return;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->wait.fd >= 0 && polls(thread, thread->wait.fd))
            *ID_TABLE_GET(&loop->pollers, thread->wait.fd, pid_t) = thread->inner_tid;
    search(loop, look);
    if (!loop->found)
        return;
    pid_t *poller = ID_TABLE_GET(&loop->pollers, loop->epoll_fd, pid_t);
    if (!*poller && has_unread_clients(snapshot))
        *poller = guess_poller(look);
    struct thread *thread = snapshot_thread(snapshot, *poller);
    if (!thread || thread->pool)
        return;

    struct pool *pool = snapshot_add_pool(
        snapshot, hash_number(HASH_SEED, snapshot->clients->inode), snapshot->clients->address);
    pool->is_event_loop = true;
    pool->max_workers = 1;
    pool->queued = 0;
    /* Nothing tells its tasks apart, so any wakeup may be the end of one. */
    pool->progress = thread->kernel.wakeups;
    loop->was_a_pool = true;
    pool_add_worker(pool, thread,
                    polls(thread, loop->epoll_fd)    ? ACTIVITY_IDLE
                    : thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING
                                                     : ACTIVITY_BLOCKED);
}
