#include "capture/waits/io.h"

#include "base/macros.h"
#include "capture/target/clients.h"
#include "capture/target/links.h"
#include "capture/target/raw.h"
#include "capture/threads/glibc.h"
#include "capture/threads/syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The one descriptor that the wait is about: HTTP clients poll a wake-up pipe beside the socket. */
static bool find_subject(struct target *target, struct thread *thread, struct descriptor *subject)
{
    if (thread->wait.fd >= 0)
        return target_describe_fd(target, thread->wait.fd, subject);
    int fds[FEW_DESCRIPTORS], own_fd = -1;
    size_t count = syscall_descriptors(target, thread, fds), own = 0;
    FOR_EACH(fd, fds, count) {
        struct descriptor other;
        if (!target_describe_fd(target, *fd, &other) || other.kind == DESCRIPTOR_LISTENER)
            return false;
        if (other.own_listener >= 0 && own++ == 0) {
            *subject = other;
            own_fd = *fd;
        }
    }
    if (own == 1 && thread->activity == ACTIVITY_BLOCKED)
        thread->wait.fd = own_fd;
    return thread->wait.fd >= 0;
}

static const char *describe_call(struct look_context *look, const struct thread *thread,
                                 const char *label)
{
    const char *name = syscall_name(thread);
    char path[PATH_MAX];
    if (name && syscall_path(thread) &&
        target_read_text(look->target, syscall_path(thread), path, sizeof path))
        label = path;
    if (name && label)
        return arena_printf(&look->snapshot->arena, "%s %s", name, label);
    return name ? name : arena_strdup(&look->snapshot->arena, label);
}

void describe_io_waits(struct look_context *look, bool all)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        struct wait *wait = &thread->wait;
        struct descriptor subject;
        if (!wait_is_io(wait->kind) || thread->activity == ACTIVITY_IDLE || wait->detail ||
            !(all || (thread->pool && thread->pool->queued > 0 && thread->still_ms)))
            continue;
        bool described = find_subject(look->target, thread, &subject);
        wait->detail = describe_call(look, thread, described ? subject.label : NULL);
    }
}

/* A loop with more members than this is about none of them in particular. */
enum { MOST_POLLED = 16 };

static size_t polled_descriptors(struct target *target, const struct thread *thread, int *fds)
{
    struct epoll_watch watches[MOST_POLLED + 1];
    size_t count = 0;
    if (thread->wait.fd >= 0)
        count = target_epoll_watches(target, thread->wait.fd, watches, COUNT_OF(watches));
    for (size_t i = 0; i < MIN(count, MOST_POLLED); i++)
        fds[i] = watches[i].fd;
    if (count)
        return count > MOST_POLLED ? 0 : count;
    fds[0] = thread->wait.fd;
    return fds[0] >= 0 ? 1 : syscall_descriptors(target, thread, fds);
}

static bool have_same_end(const struct link *a, const struct link *b)
{
    return a->peer_count == b->peer_count &&
           (a->peer_count ? memcmp(a->peers, b->peers, a->peer_count * sizeof *a->peers) == 0
                          : strcmp(a->label, b->label) == 0);
}

/* `last` may be NULL. */
static void drop_links_after(struct snapshot *snapshot, struct link *last)
{
    if (last) {
        last->next = NULL;
        snapshot->links->prev = last;
    } else {
        snapshot->links = NULL;
    }
}

/* A poll is about one peer if all else that it watches only serves to wake it, as with an HTTP
 * client's socket, or the pipes from one child. */
static struct link *link_poll(struct look_context *look, const struct thread *thread)
{
    int fds[MOST_POLLED];
    size_t count = polled_descriptors(look->target, thread, fds);
    struct link *first = NULL,
                *last_before = look->snapshot->links ? look->snapshot->links->prev : NULL;
    FOR_EACH(fd, fds, count) {
        struct link *link = target_reach(look->target, *fd) == REACH_OUTWARD
                                ? target_link_descriptor(look->target, look->snapshot, *fd)
                                : NULL;
        if (first && link && !have_same_end(first, link)) {
            drop_links_after(look->snapshot, last_before);
            return NULL;
        }
        first = first ?: link;
    }
    return first;
}

static bool is_inward(struct target *target, const struct thread *thread)
{
    if (thread->wait.kind != WAIT_POLL || thread->wait.hears_clients ||
        syscall_timeout_ms(target, thread) != NO_TIMEOUT)
        return false;
    int fds[MOST_POLLED];
    size_t count = polled_descriptors(target, thread, fds);
    FOR_EACH(fd, fds, count)
        if (target_reach(target, *fd) != REACH_INWARD)
            return false;
    return count > 0;
}

static struct link *link_system_call(struct look_context *look, const struct thread *thread)
{
    struct target *target = look->target;
    const uint64_t *arguments = thread->kernel.arguments;
    char path[PATH_MAX];
    switch (syscall_number(target, thread)) {
    case SYS_wait4:
        return target_link_children(target, look->snapshot, MAX((pid_t)arguments[0], 0));
    case SYS_waitid:
        return target_link_children(target, look->snapshot,
                                    arguments[0] == P_PID ? (pid_t)arguments[1] : 0);
    case SYS_fcntl:
    case SYS_flock:
        return target_link_lock(target, look->snapshot, (int)arguments[0]);
    case SYS_connect:
    case SYS_splice:
        return target_link_descriptor(target, look->snapshot, (int)arguments[0]);
    default:
        return syscall_path(thread) &&
                       target_read_text(target, syscall_path(thread), path, sizeof path)
                   ? target_link_fifo(target, look->snapshot, path)
                   : NULL;
    }
}

static struct link *link_shared_mutex(struct look_context *look, const struct thread *thread)
{
    const struct mapping *mapping =
        memory_map_find(target_memory_map(look->target, false), thread->wait.object);
    pid_t owner = mapping && mapping->shared ? glibc_lock_owner(look->target, thread) : 0;
    bool is_outside = owner && !snapshot_thread(look->snapshot, owner);
    return is_outside ? target_link_mutex(look->target, look->snapshot, mapping, owner) : NULL;
}

static struct link *link_of(struct look_context *look, const struct thread *thread)
{
    const struct wait *wait = &thread->wait;
    if (thread->kind == THREAD_OF_KERNEL && wait->kind == WAIT_LOCK)
        return link_shared_mutex(look, thread);
    /* A coroutine in a system call has the state of the thread that carries it. */
    if ((thread->kind == THREAD_OF_KERNEL || thread->kernel.pc) && wait->kind == WAIT_SYSTEM)
        return link_system_call(look, thread);
    if (thread->kind == THREAD_OF_KERNEL && wait->kind == WAIT_POLL)
        return link_poll(look, thread);
    return wait->fd >= 0 ? target_link_descriptor(look->target, look->snapshot, wait->fd) : NULL;
}

static void tie(struct look_context *look, struct thread *thread)
{
    struct wait *wait = &thread->wait;
    if (wait->kind == WAIT_NONE || wait->hears_clients || wait->link ||
        (thread->pool && !may_be_blocked(thread)))
        return;
    const struct link *link = wait->link = link_of(look, thread);
    if (link && wait->kind == WAIT_LOCK) /* until now, anybody outside could have ended the wait */
        wait->need = NULL;
    if (!link || wait->detail)
        return;
    bool is_call = link->kind == LINK_SOCKET && strcmp(link->label, "socket") != 0;
    wait->detail = describe_call(
        look, thread,
        is_call ? arena_printf(&look->snapshot->arena, "socket to %s", link->label) : link->label);
}

void links_read(struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    if (!target_is_live(look->target))
        return;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        thread->wait.is_inward = is_inward(look->target, thread);
        tie(look, thread);
    }
    for (struct thread *each = snapshot->coroutines; each; each = each->next_coroutine)
        tie(look, each);
    target_link_connections(look->target, snapshot);
}
