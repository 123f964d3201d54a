/* To read a process's memory, map or arguments takes a lock of that process, which it may hold for
 * good, as in a page fault on a dead file server. Only a fatal signal ends the wait. So a thread of
 * its own tries the lock first, and is left to wait if need be. It shares nothing else with us. */
#include "base/clock.h"
#include "base/macros.h"
#include "base/syscall_probe.h"
#include "base/task_stat.h"
#include "capture/target/machine.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>

/* A healthy process holds the lock for microseconds. */
enum { PATIENCE_MS = 10 };

struct attempt {
    pid_t pid;
    int64_t began_ms;
    pthread_t thread;
    _Atomic pid_t tid;
};

static struct id_table attempts; /* by pid: those that were left waiting */

/* Nothing is mapped at address 0, which the kernel finds out under the lock. */
static void *try_lock(void *argument)
{
    struct attempt *attempt = argument;
    attempt->tid = gettid();
    char path[32], byte;
    snprintf(path, sizeof path, "/proc/%d/mem", attempt->pid);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    (void)!read(fd, &byte, 1);
    return NULL;
}

/* A signal for us must not go to a thread that cannot take it. */
static bool start(struct attempt *attempt)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&attempt->thread, NULL, try_lock, attempt) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

/* On a crowded machine the thread may only be waiting for a processor, which says nothing. */
static bool is_held_up(const struct attempt *attempt)
{
    for (struct task_stat stat;;) {
        int64_t until_ms = monotonic_ms() + PATIENCE_MS;
        struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
        if (pthread_clockjoin_np(attempt->thread, NULL, CLOCK_MONOTONIC, &until) == 0)
            return false;
        if (task_stat_read(attempt->tid, &stat) && stat.state == 'D')
            return true;
    }
}

int64_t machine_memory_locked_ms(pid_t pid)
{
    for (struct attempt *each = id_table_next(&attempts, NULL), *next; each; each = next) {
        next = id_table_next(&attempts, each);
        if (pthread_tryjoin_np(each->thread, NULL) == 0)
            id_table_remove(&attempts, each->pid, NULL);
    }
    struct attempt *attempt = ID_TABLE_GET(&attempts, pid, struct attempt);
    if (!attempt->pid) {
        *attempt = (struct attempt){pid, .began_ms = monotonic_ms()};
        if (syscall_probe(SYS_clone3, 0) == SYSCALL_KILLS || !start(attempt) ||
            !is_held_up(attempt)) {
            id_table_remove(&attempts, pid, NULL);
            return 0;
        }
    }
    return MAX(monotonic_ms() - attempt->began_ms, 1);
}
