/* What /proc/ID/stat tells anyone about a process or a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A task with one of these flags runs no program: it is a kernel thread, or does io_uring's work.
 */
enum { TASK_FLAGS_OF_KERNEL = 0x00200000 | 0x10 };

struct task_stat {
    char name[64];
    char state;
    pid_t parent;
    bool of_kernel;
    bool is_exiting;
    bool is_fork;                     /* it has executed no program of its own */
    uint64_t cpu_ticks, system_ticks; /* the second are the part in the kernel */
    int threads;                      /* of its process */
    uint64_t started;                 /* tells it from an earlier task with its id */
};

bool task_stat_parse(const char *text, struct task_stat *stat);
/* False if there is no such process. */
bool task_stat_read(pid_t pid, struct task_stat *stat);

bool task_has_exited(const struct task_stat *stat);
/* `stat` is its first thread's, which shows as a zombie if it has ended before the others. */
bool task_stat_process_ended(const struct task_stat *stat);

/* `pidfd` is -1 where the system has none to give, as before Linux 5.3; then /proc is asked. */
bool pid_has_exited(pid_t pid, int pidfd);
/* Whether it is `ancestor`, or descends from it. */
bool pid_is_within(pid_t pid, pid_t ancestor);
