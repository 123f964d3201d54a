#include "capture/pools/listener_loop.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/clients.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

#include <libiberty/libiberty.h>

enum { MOST_SETS = 256, MOST_WATCHES = 1 << 16 };

struct epoll_set {
    bool is_read;
    uint64_t listener; /* that it has been seen to hold, or 0 */
    pid_t poller;      /* the thread that was last seen to wait on it, or 0 */
};

void listener_loop_deinit(struct listener_loop *loop)
{
    id_table_clear(&loop->sets, NULL);
}

static bool polls(const struct thread *thread, int epoll_fd)
{
    return thread->wait.kind == WAIT_POLL && syscall_is_epoll(thread) &&
           thread->wait.fd == epoll_fd;
}

static uint64_t listener_in(struct target *target, int epoll_fd)
{
    SCOPED_FREE struct epoll_watch *watches = XNEWVEC(struct epoll_watch, MOST_WATCHES);
    size_t count = target_epoll_watches(target, epoll_fd, watches, MOST_WATCHES);
    FOR_EACH(watch, watches, count) {
        const struct served_socket *served = target_served_socket(target, watch->fd);
        if (served && served->is_listener)
            return served->clients->inode;
    }
    return 0;
}

static const struct waiting_clients *clients_at(const struct snapshot *snapshot, uint64_t listener)
{
    const struct waiting_clients *each = snapshot->clients;
    while (each && each->inode != listener)
        each = each->next;
    return each;
}

/* A loop that has been held up ever since we came has never been seen at its poll. Then it is the
 * one thread that computes, or the one that is left. Failing that it is the first, unless that only
 * waits for the others: the loops that no other source finds are those of interpreters. */
static struct thread *absent_poller(struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        if (!pool->tentative && !pool->processes && !pool_count(pool, ACTIVITY_IDLE))
            return NULL; /* it may be one of those, and their verdict will do */
    struct thread *left = NULL, *busy = NULL;
    int remaining = 0, computing = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (thread->pool || thread->is_housekeeping)
            continue;
        left = remaining++ ? left : thread;
        computing += thread->computes;
        busy = thread->computes ? thread : busy;
    }
    if (computing == 1 || remaining == 1)
        return busy ?: left;
    bool is_first = !computing && left && left->tid == snapshot->pid;
    if (is_first && look_stack(look, left) && left->wait.kind != WAIT_JOIN)
        return left;
    snapshot_add_doubt(snapshot, "no thread polls its listener, and which one should is unknown");
    return NULL;
}

static void add_loop(struct snapshot *snapshot, const struct waiting_clients *clients,
                     struct thread *thread, int epoll_fd)
{
    uint64_t id = hash_number(hash_number(HASH_SEED, clients->inode), epoll_fd);
    struct pool *pool = snapshot_add_pool(snapshot, id, clients->address);
    pool->is_event_loop = true;
    pool->max_workers = 1;
    pool->queued = 0;
    pool->progress = thread->progress + clients->answers;
    if (polls(thread, epoll_fd)) {
        pool_add_worker(pool, thread, ACTIVITY_IDLE);
        thread->why = "it polls the listener";
    } else if (thread->wait.kind == WAIT_NONE || thread->computes) {
        pool_add_worker(pool, thread, ACTIVITY_RUNNING);
        thread->why = "it runs";
    } else {
        pool_add_worker(pool, thread, ACTIVITY_BLOCKED);
        thread->why = "it waits elsewhere while nobody polls the listener";
    }
}

/* A set with thousands of members is dear to read, and one that has a listener keeps it. */
static void update_set(struct epoll_set *set, struct look_context *look, int fd)
{
    if (set->listener && !clients_at(look->snapshot, set->listener))
        *set = (struct epoll_set){0};
    if (!set->listener && (!set->is_read || look->goes_deep))
        set->listener = listener_in(look->target, fd);
    set->is_read = true;
    FOR_EACH(thread, look->snapshot->threads, set->listener ? look->snapshot->thread_count : 0)
        if (polls(thread, fd))
            set->poller = thread->inner_tid;
}

void listener_loop_add(struct listener_loop *loop, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    if (!snapshot->clients || snapshot->unread_runtime || snapshot->threads->managed)
        return;
    int fds[MOST_SETS];
    size_t count = target_epoll_sets(look->target, fds, MOST_SETS), pools = snapshot->pool_count;
    FOR_EACH(fd, fds, count) {
        struct epoll_set *set = ID_TABLE_GET(&loop->sets, *fd, struct epoll_set);
        update_set(set, look, *fd);
        const struct waiting_clients *clients = clients_at(snapshot, set->listener);
        if (!clients)
            continue;
        struct thread *thread = set->poller       ? snapshot_thread(snapshot, set->poller)
                                : clients->unread ? absent_poller(look)
                                                  : NULL;
        if (thread && !thread->pool)
            add_loop(snapshot, clients, thread, *fd);
    }
    id_table_sweep(&loop->sets, NULL);
    loop->was_a_pool |= snapshot->pool_count > pools;
}
