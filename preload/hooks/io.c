/* I/O: data that moves is progress. */
#include "hooks/process.h"
#include "hooks/wait_hook.h"

#define READ_IN(call) \
    WAIT_IN(call, EVENT_READ, (unsigned)fd, false, result > 0 ? OUTCOME_READ : OUTCOME_FAILED)

/* Signal handlers write, and the wait that they have interrupted goes on afterwards. */
#define GIVE_IN(call, served)                                                        \
    struct slot *slot =                                                              \
        wait_is_interrupted() ? NULL : wait_begin(EVENT_WRITE, (unsigned)fd, false); \
    __auto_type result = RESTARTABLE(call);                                          \
    wait_end(slot, OUTCOME_FAILED);                                                  \
    if (slot && (served))                                                            \
        count_write(slot, fd);                                                       \
    return result

/* Eight bytes may be the count of an eventfd, by which some pools wake their workers. An event loop
 * may read its own with a larger buffer. */
INLINE uintptr_t eventfd_object(int fd, size_t size)
{
    bool may_be_one = size == sizeof(eventfd_t) ||
                      (UNLIKELY(following.is_active) && follow_is_result(DESCRIPTOR_OBJECT(fd)));
    return may_be_one ? DESCRIPTOR_OBJECT(fd) : 0;
}

#define TAKE_COUNT_IN(call, size, served)                                                       \
    WOKEN_WAIT_IN(RESTARTABLE(call), EVENT_READ, (unsigned)fd, eventfd_object(fd, size), false, \
                  (served) ? OUTCOME_READ : OUTCOME_FAILED)

INLINE void note_count_given(int fd, size_t size)
{
    if (size == sizeof(eventfd_t) && self &&
        wake_is_followed(self, DESCRIPTOR_OBJECT(fd), WAKE_CALL()))
        follow_wake(DESCRIPTOR_OBJECT(fd), WAKE_EVENTFD, FRAME());
}

#define ACCEPT_IN(call)                                                \
    struct slot *slot = wait_begin(EVENT_ACCEPT, (unsigned)fd, false); \
    int connection = RESTARTABLE(call);                                \
    wait_end(slot, connection >= 0 ? OUTCOME_READ : OUTCOME_FAILED);   \
    if (connection >= 0)                                               \
        after_accepting();                                             \
    return connection

#define WRITE_IN(call) GIVE_IN(call, result > 0)

/* With no descriptor to watch, these calls are sleeps. */
#define WATCH_IN(call, object, watches, timed)                         \
    WAIT_IN(call, (watches) ? EVENT_POLL : EVENT_SLEEP, object, timed, \
            result > 0  ? OUTCOME_SERVED                               \
            : (watches) ? OUTCOME_TIMED_OUT                            \
                        : OUTCOME_SLEPT)

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    TAKE_COUNT_IN(REAL(read)(fd, buffer, size), size, result > 0);
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    TAKE_COUNT_IN(REAL(__read_chk)(fd, buffer, size, room), size, result > 0);
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    READ_IN(REAL(readv)(fd, parts, count));
}

EXPORT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    READ_IN(REAL(recv)(fd, buffer, size, flags));
}

EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    READ_IN(REAL(__recv_chk)(fd, buffer, size, room, flags));
}

EXPORT ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG address,
                        socklen_t *length)
{
    READ_IN(REAL(recvfrom)(fd, buffer, size, flags, address, length));
}

EXPORT ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                              __SOCKADDR_ARG address, socklen_t *length)
{
    READ_IN(REAL(__recvfrom_chk)(fd, buffer, size, room, flags, address, length));
}

EXPORT int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                    struct timespec *timeout)
{
    READ_IN(REAL(recvmmsg)(fd, messages, count, flags, timeout));
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    READ_IN(REAL(recvmsg)(fd, message, flags));
}

EXPORT ssize_t write(int fd, const void *buffer, size_t size)
{
    note_count_given(fd, size);
    WRITE_IN(REAL(write)(fd, buffer, size));
}

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    WRITE_IN(REAL(writev)(fd, parts, count));
}

EXPORT ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    WRITE_IN(REAL(send)(fd, buffer, size, flags));
}

EXPORT ssize_t sendto(int fd, const void *buffer, size_t size, int flags,
                      __CONST_SOCKADDR_ARG address, socklen_t length)
{
    WRITE_IN(REAL(sendto)(fd, buffer, size, flags, address, length));
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    WRITE_IN(REAL(sendmsg)(fd, message, flags));
}

EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    WRITE_IN(REAL(sendmmsg)(fd, messages, count, flags));
}

/* glibc's own versions of these two call read() and write() past our hooks. */
EXPORT int eventfd_read(int fd, eventfd_t *value)
{
    TAKE_COUNT_IN(REAL(eventfd_read)(fd, value), sizeof *value, result == 0);
}

EXPORT int eventfd_write(int fd, eventfd_t value)
{
    note_count_given(fd, sizeof value);
    GIVE_IN(REAL(eventfd_write)(fd, value), result == 0);
}

EXPORT int accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    ACCEPT_IN(REAL(accept)(fd, address, length));
}

EXPORT int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    ACCEPT_IN(REAL(accept4)(fd, address, length, flags));
}

EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    WATCH_IN(REAL(poll)(fds, count, timeout), 0, count, timeout >= 0);
}

EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room)
{
    WATCH_IN(REAL(__poll_chk)(fds, count, timeout, room), 0, count, timeout >= 0);
}

EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask)
{
    WATCH_IN(REAL(ppoll)(fds, count, timeout, mask), 0, count, timeout != NULL);
}

EXPORT int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                       const sigset_t *mask, size_t room)
{
    WATCH_IN(REAL(__ppoll_chk)(fds, count, timeout, mask, room), 0, count, timeout != NULL);
}

EXPORT int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *timeout)
{
    WATCH_IN(REAL(select)(count, reads, writes, errors, timeout), 0, count, timeout != NULL);
}

EXPORT int pselect(int count, fd_set *reads, fd_set *writes, fd_set *errors,
                   const struct timespec *timeout, const sigset_t *mask)
{
    WATCH_IN(REAL(pselect)(count, reads, writes, errors, timeout, mask), 0, count, timeout != NULL);
}

EXPORT int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    WATCH_IN(REAL(epoll_wait)(fd, events, count, timeout), (unsigned)fd, true, timeout >= 0);
}

EXPORT int epoll_pwait(int fd, struct epoll_event *events, int count, int timeout,
                       const sigset_t *mask)
{
    WATCH_IN(REAL(epoll_pwait)(fd, events, count, timeout, mask), (unsigned)fd, true, timeout >= 0);
}

SINCE_GLIBC(epoll_pwait2, "2.35");
EXPORT int epoll_pwait2(int fd, struct epoll_event *events, int count,
                        const struct timespec *timeout, const sigset_t *mask)
{
    WATCH_IN(REAL(epoll_pwait2)(fd, events, count, timeout, mask), (unsigned)fd, true,
             timeout != NULL);
}
