#include "capture/dryrun/touches.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

#include <fcntl.h>
#include <limits.h>

/* Both ends of a pipe have its inode. All eventfds have the same one, so they go by number. */
static uint64_t channel_of(int fd, const struct descriptor *descriptor)
{
    return descriptor->kind == DESCRIPTOR_PIPE ? descriptor->inode : ~(uint64_t)fd;
}

static void add_descriptor(struct target *target, int fd, struct waited_on *waited)
{
    struct descriptor descriptor;
    bool is_channel = target_describe_fd(target, fd, &descriptor) &&
                      (descriptor.kind == DESCRIPTOR_PIPE || descriptor.kind == DESCRIPTOR_EVENTFD);
    if (is_channel)
        waited->channels[waited->channel_count++] = channel_of(fd, &descriptor);
    waited->hears_outside |= !is_channel || *descriptor.label == '/';
}

static size_t list_descriptors(struct target *target, const struct thread *thread,
                               int fds[static MOST_CHANNELS + 1])
{
    if (!syscall_is_epoll(thread))
        return syscall_descriptors(target, thread, fds);
    struct epoll_watch watches[MOST_CHANNELS + 1];
    size_t count =
        target_epoll_watches(target, (int)thread->kernel.arguments[0], watches, COUNT_OF(watches));
    for (size_t i = 0; i < count; i++)
        fds[i] = watches[i].fd;
    return count;
}

static uint64_t opening_of(struct target *target, const struct thread *thread)
{
    const uint64_t *arguments = thread->kernel.arguments, address = syscall_path(thread);
    char path[PATH_MAX];
    if (!address || !target_read_text(target, address, path, sizeof path))
        return 0;
    uint64_t flags = arguments[0] == address ? arguments[1] : arguments[2];
    return hash_number(hash_text(HASH_SEED, path), flags & O_ACCMODE);
}

struct waited_on waited_on_by(struct target *target, const struct thread *thread)
{
    struct waited_on waited = {.opening = opening_of(target, thread), .own_listener = -1};
    struct descriptor descriptor;
    if (target_describe_fd(target, thread->wait.fd, &descriptor)) {
        waited.own_listener = descriptor.own_listener;
        waited.is_unread = descriptor.unanswered;
    }
    /* An event loop outside a task is woken all the time, and waits for nothing in particular. */
    bool polls = thread->wait.kind == WAIT_POLL;
    if (polls && (thread->wait.fd < 0 || syscall_is_epoll(thread)) && !thread->dispatch)
        return waited;
    int fds[MOST_CHANNELS + 1];
    size_t count = list_descriptors(target, thread, fds);
    waited.has_more = waited.hears_outside = polls && (!count || count > MOST_CHANNELS);
    FOR_EACH(fd, fds, MIN(count, MOST_CHANNELS))
        add_descriptor(target, *fd, &waited);
    return waited;
}

enum touch touch_of(const struct thread *thread, const struct waited_on *waited,
                    const struct effect *effect, const struct descriptor *used)
{
    int fd = (int)effect->subject;
    if (effect->kind == EFFECT_OPENED)
        return waited->opening == effect->subject ? TOUCH_WAKES : TOUCH_NONE;
    if (effect->kind == EFFECT_SERVED) {
        int listener = used->kind == DESCRIPTOR_LISTENER ? fd : used->accepted_from;
        return listener >= 0 && listener == waited->own_listener ? TOUCH_WAKES : TOUCH_NONE;
    }
    /* A writer waits for a read, and any other for a write. */
    if (effect->kind != (thread->wait.kind == WAIT_WRITE ? EFFECT_READ : EFFECT_WROTE))
        return TOUCH_NONE;
    FOR_EACH(channel, waited->channels, waited->channel_count)
        if (*channel == channel_of(fd, used))
            return TOUCH_WAKES;
    return waited->has_more ? TOUCH_PERHAPS : TOUCH_NONE;
}
