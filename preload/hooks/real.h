/* The functions that the hooks stand in front of. */
#pragma once

#include "host.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <threads.h>
#include <unistd.h>

/* What _FORTIFY_SOURCE turns these calls into. */
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG address, socklen_t *length);
int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);

// clang-format off
#define HOOKED_FUNCTIONS(X)                                                                     \
    X(dup2) X(dup3) X(freopen) X(daemon)                                                        \
    X(pthread_create) X(pthread_join) X(thrd_create) X(thrd_join)                               \
    X(pthread_cond_wait) X(pthread_cond_timedwait) X(pthread_cond_clockwait)                    \
    X(pthread_cond_signal) X(pthread_cond_broadcast)                                            \
    X(cnd_wait) X(cnd_timedwait) X(cnd_signal) X(cnd_broadcast)                                 \
    X(sem_wait) X(sem_timedwait) X(sem_clockwait) X(sem_post)                    \
    X(pthread_barrier_wait)                                                                     \
    X(sleep) X(usleep) X(nanosleep) X(clock_nanosleep) X(thrd_sleep)                            \
    X(read) X(__read_chk) X(readv) X(recv) X(__recv_chk) X(recvfrom) X(recvmsg)                 \
    X(write) X(writev) X(send) X(sendto) X(sendmsg) X(accept) X(accept4)                        \
    X(__recvfrom_chk) X(recvmmsg) X(sendmmsg) X(__ppoll_chk) X(epoll_pwait2) \
    X(eventfd_read) X(eventfd_write)                                                            \
    X(poll) X(__poll_chk) X(ppoll) X(select) X(pselect) X(epoll_wait) X(epoll_pwait)            \
    X(syscall) X(sysconf) X(get_nprocs) X(sched_getaffinity) X(pthread_getaffinity_np)         \
    X(setuid) X(seteuid) X(setreuid) X(setresuid) X(chroot) X(_exit)
// clang-format on

#define DECLARE_REAL(name) extern HIDDEN __typeof__(name) *real_##name;
HOOKED_FUNCTIONS(DECLARE_REAL)

/* All at once and early: dlsym() takes the loader's lock, on which a later thread could deadlock.
 */
void real_find_all(void);
void *real_find(const char *name);

/* An allocator or another library's constructor may call a hook before that has happened. */
#define REAL(name) LAZILY(real_##name, real_find(#name))

/* For a hook whose function the host's libc may lack. It is exported under libc's own versions, but
 * none is the default, so calls reach it and a probe with dlsym() does not. */
#define SINCE_GLIBC(name, version) __asm__(".symver " #name ", " #name "@GLIBC_" version ", remove")
/* glibc 2.34 gave these a second version, when it took them over from libpthread. */
#define SINCE_LIBPTHREAD(name, version)                     \
    __asm__(".symver " #name ", " #name "@GLIBC_" version); \
    SINCE_GLIBC(name, "2.34")
