/* A running process, read through /proc. It holds up to four descriptors. */
#pragma once

#include "base/id_table.h"
#include "base/task_stat.h"
#include "capture/target/backend.h"

#include <utarray.h>

struct live {
    struct target target;
    int tasks; /* /proc/PID/task, which never comes to mean a later process with that number */
    int mem_fd, maps_fd;
    bool handed_over;    /* the host opened those two */
    uint64_t start_hash; /* tells the image that they belong to from the next */
    int pagemap_fd;      /* -1 until it is needed */
    struct id_table remote_devices;
    uid_t user; /* the last that it was seen to have */
    bool ptrace;
    bool nested;    /* in a PID namespace below ours */
    bool stopped;   /* or frozen, when its threads were last listed */
    pid_t delegate; /* a living thread, through which the process's files are reached */
    UT_array known_threads;
    struct id_table runners; /* the threads that were running in this look or the last */
    struct sockets *sockets;
};

static inline struct live *live_of(struct target *target)
{
    return (struct live *)target;
}

/* proc.c */

enum { STATUS_BYTES = 8192 };

/* Reads a short file of one thread, terminated. False, with errno, if it cannot. */
bool proc_read(const struct live *live, pid_t tid, const char *name, char *buffer, size_t size);
bool proc_read_name(const struct live *live, pid_t tid, char *buffer, size_t size);
/* Opens a file that all threads share, which a main thread that has exited no longer shows. */
int proc_open(struct live *live, const char *name, int flags);
/* The status file of any process or thread, for the caller to free; or NULL. */
char *proc_read_status(pid_t id);
/* What follows "`key`:" in a status file; "" if it is not there. */
const char *status_field(const char *status, const char *key);
/* The id that a thread has in its own PID namespace. */
pid_t status_inner_id(const char *status, pid_t outer_id);

bool proc_read_stat(const struct live *live, pid_t tid, struct task_stat *stat);

/* refusal.c */

/* Says why the memory of a process cannot be opened, and what would let us. Returns false. */
bool explain_refusal(const struct live *live, struct error *error);

/* memory.c */

size_t live_read(struct target *target, uint64_t address, void *buffer, size_t size);

/* threads.c */

void live_threads_init(struct live *live);
bool live_list_threads(struct target *target, struct snapshot *snapshot, struct error *error);
bool live_inspect_thread(struct target *target, struct arena *arena, struct thread *thread);
bool live_time_thread(struct target *target, struct thread *thread);
/* From the text of /proc/PID/syscall. False if it is not of a thread that is off the CPU. */
bool kernel_state_parse(const char *text, struct kernel_state *kernel);

/* yielders.c */

struct task_row;
/* Whether the thread is caught inside sched_yield. The row then has its registers. */
bool live_catch_yielder(pid_t tid, struct task_row *row);
/* Makes a thread that was inspected as running wait in sched_yield, if that is all that it does. */
void live_note_yielder(struct live *live, struct thread *thread);

/* host_files.c */

uid_t live_user(struct target *target);
int live_open_file(struct target *target, const char *path);
int live_open_mapped(struct target *target, const struct mapping *mapping);

/* registers.c */

bool live_capture_thread(struct target *target, pid_t tid, struct capture *capture);
bool live_capture_sleeper(struct target *target, const struct thread *thread,
                          struct capture *capture);
bool live_shows_registers(struct target *target);
uint64_t live_robust_list(struct target *target, pid_t tid);

/* descriptors.c */

bool live_describe_fd(struct target *target, int fd, struct descriptor *descriptor);
struct descriptor_state live_peek_fd(struct target *target, int fd, void *buffer, size_t size);
size_t live_epoll_watches(struct target *target, int fd, struct epoll_watch *watches,
                          size_t capacity);
