/* Copies of the host's descriptors, as far as they can be queues: what a pipe holds, an eventfd's
 * count, and the connections that wait at a listener. Whatever else is written goes nowhere. An
 * answer that the kernel might not have given puts the task in doubt: see run_doubt(). */
#include "base/hash.h"
#include "capture/dryrun/stub/stub.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { MOST_COPIES = 2 * MOST_WATCHES, MOST_PIPES = 16, FIRST_NEW_FD = 1000 };

/* Both ends of a pipe share one. Bytes are only ever appended, so a reset restores two numbers. */
static struct pipe_contents {
    uint64_t inode;
    uint32_t read, written, written_by_host;
    uint8_t bytes[2 * PIECE_BYTES];
} pipes[MOST_PIPES];

static struct descriptor_copy {
    int fd;
    enum guest_descriptor_kind kind;
    bool nonblocking, semaphore, is_new;
    uint64_t pending, pending_in_host;
    struct pipe_contents *pipe;
    bool is_open; /* in the host */
    uint32_t writes;
} copies[MOST_COPIES];

static size_t pipe_count, copy_count;
static int new_descriptors;

void descriptors_reset(void)
{
    size_t kept = 0;
    FOR_EACH(copy, copies, copy_count) {
        copy->pending = copy->pending_in_host;
        copy->writes = 0;
        if (!copy->is_new)
            copies[kept++] = *copy;
    }
    copy_count = kept;
    new_descriptors = 0;
    FOR_EACH(pipe, pipes, pipe_count) {
        pipe->read = 0;
        pipe->written = pipe->written_by_host;
    }
}

/* Only the end that is open for reading comes with the bytes. */
static struct pipe_contents *pipe_of(const struct guest_descriptor *answer)
{
    struct pipe_contents *pipe = pipes;
    while (pipe < pipes + pipe_count && pipe->inode != answer->inode)
        pipe++;
    if (pipe == pipes + MOST_PIPES)
        return NULL;
    pipe_count = MAX(pipe_count, (size_t)(pipe - pipes) + 1);
    pipe->inode = answer->inode;
    if (!pipe->written) {
        pipe->written = pipe->written_by_host = MIN(answer->pending, PIECE_BYTES);
        copy_bytes(pipe->bytes, answer->bytes, pipe->written);
    }
    return pipe;
}

static struct descriptor_copy *add_copy(struct descriptor_copy copy)
{
    if (copy_count == MOST_COPIES)
        run_give_up(RUN_OVER_BUDGET);
    copies[copy_count] = copy;
    return &copies[copy_count++];
}

static struct descriptor_copy *copy_of(int fd)
{
    static struct guest_descriptor answer;
    FOR_EACH(copy, copies, copy_count)
        if (copy->fd == fd)
            return copy;
    ask_analyzer(REPORT_NEEDS_DESCRIPTOR, fd, &answer, sizeof answer);
    struct pipe_contents *pipe = answer.kind == GUEST_PIPE ? pipe_of(&answer) : NULL;
    return add_copy((struct descriptor_copy){
        fd, answer.kind == GUEST_PIPE && !pipe ? GUEST_OTHER : answer.kind, answer.nonblocking,
        answer.semaphore, false, answer.pending, answer.pending, pipe, .is_open = answer.inode});
}

/* The numbers are used again when they run out, and stay below FD_SETSIZE unless the host's own
 * have got that far. */
static int make_descriptor(enum guest_descriptor_kind kind, bool nonblocking, uint64_t pending)
{
    int fd = FIRST_NEW_FD + new_descriptors++ % (FD_SETSIZE - FIRST_NEW_FD);
    while (copy_of(fd)->is_open && fd < INT32_MAX / 2)
        fd *= 2;
    *copy_of(fd) =
        (struct descriptor_copy){fd, kind, nonblocking, .is_new = true, .pending = pending};
    return fd;
}

static long wait_for(const struct descriptor_copy *copy, enum guest_wait wait, bool may_block)
{
    if (may_block && !copy->nonblocking)
        run_wait(wait, copy->fd, NO_TIMEOUT);
    return -EAGAIN;
}

static uint32_t unread_bytes(const struct pipe_contents *pipe)
{
    return pipe->written - pipe->read;
}

uint32_t descriptor_changes(int fd)
{
    const struct descriptor_copy *copy = copy_of(fd);
    return copy->pipe ? copy->pipe->written : copy->writes;
}

unsigned descriptor_readiness(int fd, unsigned wanted)
{
    struct descriptor_copy *copy = copy_of(fd);
    bool readable = copy->pipe ? unread_bytes(copy->pipe) : copy->pending;
    bool writable = !copy->pipe || unread_bytes(copy->pipe) < PIECE_BYTES;
    if (copy->kind == GUEST_SOCKET && readable && wanted & POLLIN) {
        run_note(EFFECT_SERVED, fd);
        result->fed_by_socket = true;
        copy->pending = 0;
    }
    return wanted & ((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
}

static long read_into(int fd, void *buffer, size_t size, bool may_block)
{
    struct descriptor_copy *copy = copy_of(fd);
    if (copy->kind == GUEST_FILE)
        return run_refuse(EIO);
    if (copy->kind == GUEST_SOCKET && !copy->is_new)
        run_note(EFFECT_SERVED, fd);
    if (!copy->pipe && copy->kind != GUEST_EVENTFD) /* the kernel may have had data */
        run_doubt();
    if (copy->kind == GUEST_EVENTFD && copy->pending && size >= sizeof copy->pending) {
        copy->pending -= *(uint64_t *)buffer = copy->semaphore ? 1 : copy->pending;
        return sizeof copy->pending;
    }
    if (!copy->pipe || !unread_bytes(copy->pipe))
        return wait_for(copy, GUEST_STREAM, may_block);
    size = MIN(size, unread_bytes(copy->pipe));
    copy_bytes(buffer, copy->pipe->bytes + copy->pipe->read, size);
    copy->pipe->read += size;
    result->fed_by_pipe = true;
    run_note(EFFECT_READ, fd);
    return (long)size;
}

static long write_from(int fd, const void *buffer, size_t size)
{
    struct descriptor_copy *copy = copy_of(fd);
    struct pipe_contents *pipe = copy->pipe;
    if (pipe && unread_bytes(pipe) >= PIECE_BYTES)
        return wait_for(copy, GUEST_STREAM, true);
    if (pipe) {
        size_t kept = MIN(size, sizeof pipe->bytes - pipe->written);
        copy_bytes(pipe->bytes + pipe->written, buffer, kept);
        pipe->written += kept;
    } else if (copy->kind == GUEST_EVENTFD) {
        if (size < sizeof copy->pending)
            return -EINVAL;
        copy->pending += *(const uint64_t *)buffer;
        copy->writes++;
    }
    if (!copy->is_new && (pipe || copy->kind == GUEST_EVENTFD || copy->kind == GUEST_SOCKET))
        run_note(copy->kind == GUEST_SOCKET ? EFFECT_SERVED : EFFECT_WROTE, fd);
    return (long)size;
}

static long write_parts(int fd, const struct iovec *parts, size_t count)
{
    long written = 0;
    FOR_EACH(part, parts, MIN(count, UIO_MAXIOV)) {
        long outcome = write_from(fd, part->iov_base, part->iov_len);
        if (outcome < 0)
            return written ?: outcome;
        written += outcome;
    }
    return written;
}

long model_read(const uint64_t *arguments)
{
    return read_into((int)arguments[0], (void *)arguments[1], arguments[2], true);
}

long model_receive(const uint64_t *arguments)
{
    return read_into((int)arguments[0], (void *)arguments[1], arguments[2],
                     !(arguments[3] & MSG_DONTWAIT));
}

long model_receive_message(const uint64_t *arguments)
{
    return read_into((int)arguments[0], NULL, 0, !(arguments[2] & MSG_DONTWAIT));
}

long model_write(const uint64_t *arguments)
{
    return write_from((int)arguments[0], (const void *)arguments[1], arguments[2]);
}

long model_writev(const uint64_t *arguments)
{
    return write_parts((int)arguments[0], (const void *)arguments[1], arguments[2]);
}

long model_send_message(const uint64_t *arguments)
{
    const struct msghdr *message = (const void *)arguments[1];
    return write_parts((int)arguments[0], message->msg_iov, message->msg_iovlen);
}

long model_accept(const uint64_t *arguments)
{
    struct descriptor_copy *listener = copy_of((int)arguments[0]);
    if (listener->kind != GUEST_LISTENER || !listener->pending)
        return wait_for(listener, GUEST_ACCEPT, true);
    listener->pending--;
    result->fed_by_socket = true;
    run_note(EFFECT_SERVED, listener->fd);
    return make_descriptor(GUEST_SOCKET, false, 0);
}

/* Opening a FIFO releases whoever is opening its other end. */
static long open_path(const char *path, uint64_t flags)
{
    size_t length = 0;
    while (path[length])
        length++;
    uint64_t hash = hash_bytes(HASH_SEED, path, length + 1);
    for (uint64_t other_end = O_RDONLY; other_end <= O_WRONLY; other_end++)
        if ((flags & O_ACCMODE) != other_end && !(flags & (O_PATH | O_DIRECTORY | O_EXCL)))
            run_note(EFFECT_OPENED, hash_number(hash, other_end));
    return run_refuse(ENOENT);
}

long model_open(const uint64_t *arguments)
{
    return open_path((const char *)arguments[0], arguments[1]);
}

long model_openat(const uint64_t *arguments)
{
    return open_path((const char *)arguments[1], arguments[2]);
}

long model_socket(const uint64_t *arguments)
{
    return make_descriptor(GUEST_SOCKET, arguments[1] & SOCK_NONBLOCK, 0);
}

long model_socketpair(const uint64_t *arguments)
{
    FOR_EACH(end, (int *)arguments[3], 2)
        *end = (int)model_socket(arguments);
    return 0;
}

long model_pipe(const uint64_t *arguments)
{
    FOR_EACH(end, (int *)arguments[0], 2)
        *end = make_descriptor(GUEST_OTHER, false, 0);
    return 0;
}

long model_eventfd(const uint64_t *arguments)
{
    return make_descriptor(GUEST_EVENTFD, arguments[1] & EFD_NONBLOCK, (uint32_t)arguments[0]);
}
