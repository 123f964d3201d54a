/* Reads threads with a BPF task iterator: all that /proc tells, in a thirtieth of the time, and the
 * registers too. It needs Linux 6.1, the kernel's BTF, and CAP_BPF with CAP_PERFMON. Each function
 * loads the iterator if that has not been tried, which takes some milliseconds. */
#pragma once

#include "capture/target/architecture.h"

/* Members of the kernel's task_struct, in the order in which they are read. */
struct task_row {
    uint64_t wakeups;
    uint32_t state, is_on_cpu, flags, exit_state;
    pid_t tid, inner_tid;
    uint64_t run_ns, delay_ns;
    char name[16];
    uint64_t thread_pointer;
    saved_registers saved; /* as far as KERNEL_SAVED_BYTES */
    uint64_t wakeups_after;
};

bool task_iterator_is_available(void);

/* The living threads that run the program's code, for the caller to free. 0 on failure. */
size_t task_iterator_read_process(pid_t pid, struct task_row **rows);
bool task_iterator_read_thread(pid_t tid, struct task_row *row);

/* `saved` and `thread_pointer` hold only if this does not say that it runs. */
struct kernel_state task_row_state(const struct task_row *row);
