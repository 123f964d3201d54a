#include "capture/waits/io.h"

#include "base/macros.h"
#include "capture/threads/syscalls.h"

#include <limits.h>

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
        wait->peer_is_self |= described && subject.own_listener >= 0 && wait->kind != WAIT_SYSTEM;
    }
}
