#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/live.h"
#include "capture/target/live/task_iterator.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* Remembered, because a thread's id in another PID namespace is slow to ask for. */
struct known_thread {
    pid_t tid, inner_tid;
    ino_t entry; /* of its directory, which tells it from a later thread with the same id */
};

static const UT_icd known_thread_icd = {.sz = sizeof(struct known_thread)};

void live_threads_init(struct live *live)
{
    utarray_init(&live->known_threads, &known_thread_icd);
}

static int by_tid(const void *left, const void *right)
{
    return ((const struct known_thread *)left)->tid - ((const struct known_thread *)right)->tid;
}

/* False if the thread is gone. */
static bool find_inner_tid(struct live *live, struct known_thread *thread)
{
    thread->inner_tid = thread->tid;
    if (!live->nested)
        return true;
    const struct known_thread *known = NULL;
    if (utarray_len(&live->known_threads))
        known = utarray_find(&live->known_threads, thread, by_tid);
    if (known && known->entry == thread->entry) {
        thread->inner_tid = known->inner_tid;
        return true;
    }
    char status[STATUS_BYTES];
    if (!proc_read(live, thread->tid, "status", status, sizeof status))
        return false;
    thread->inner_tid = status_inner_id(status, thread->tid);
    return true;
}

static bool is_stopped(const struct task_stat *stat)
{
    return stat->state == 'T' || stat->state == 't';
}

/* From inside a container, other groups are out of sight. But each container has its own group at
 * the top of its mount. */
static int open_group_file(struct live *live, const char *mount, const char *group,
                           const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    snprintf(path, sizeof path, "%s/%s", mount, name);
    SCOPED_FD int root = proc_open(live, "root", O_PATH);
    return open_for_unknown_user(locate_in_root(root, path), 0);
}

/* Frozen threads, as in a paused container, look just like waiting ones. */
static bool is_frozen(struct live *live)
{
    char groups[STATUS_BYTES];
    proc_read(live, live->delegate, "cgroup", groups, sizeof groups);
    for (char *rest = groups; rest;) {
        const char *line = strsep(&rest, "\n");
        const char *group = strchr(line, '/');
        if (!group)
            continue;
        bool unified = strncmp(line, "0::", strlen("0::")) == 0;
        if (!unified && !strstr(line, ":freezer:"))
            continue;
        SCOPED_FD int fd =
            unified ? open_group_file(live, "/sys/fs/cgroup", group, "cgroup.events")
                    : open_group_file(live, "/sys/fs/cgroup/freezer", group, "freezer.state");
        char text[256] = "";
        if (fd >= 0 && read(fd, text, sizeof text - 1) > 0 &&
            strstr(text, unified ? "frozen 1" : "FROZEN"))
            return true;
    }
    return false;
}

static void read_task_directory(struct live *live, DIR *tasks, UT_array *threads)
{
    struct task_stat main_thread;
    pid_t pid = live->target.pid;
    bool main_lives = proc_read_stat(live, pid, &main_thread) && !task_has_exited(&main_thread);
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        struct known_thread thread = {.tid = (pid_t)strtol(entry->d_name, NULL, 10),
                                      .entry = entry->d_ino};
        if (thread.tid > 0 && (thread.tid != pid || main_lives) && find_inner_tid(live, &thread))
            utarray_push_back(threads, &thread);
    }
}

static bool list_by_proc(struct live *live, struct snapshot *snapshot, struct error *error)
{
    const struct target *target = &live->target;
    int fd = openat(live->tasks, ".", O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT && errno != ESRCH)
        return fail(error, "cannot list the threads of process %d: %m", target->pid);
    UT_array threads;
    utarray_init(&threads, &known_thread_icd);
    DIR *tasks = fdopendir(fd);
    if (tasks) {
        read_task_directory(live, tasks, &threads);
        closedir(tasks);
    }
    utarray_done(&live->known_threads);
    live->known_threads = threads;
    if (!utarray_len(&threads))
        return fail(error, "process %d has exited", target->pid);

    utarray_sort(&live->known_threads, by_tid);
    const struct known_thread *known = utarray_front(&threads);
    struct thread *listed = threads_allocate(snapshot, utarray_len(&threads));
    FOR_EACH(thread, listed, snapshot->thread_count) {
        thread->tid = known->tid;
        thread->inner_tid = known++->inner_tid;
    }
    return true;
}

static bool list_by_iterator(struct live *live, struct snapshot *snapshot)
{
    SCOPED_FREE struct task_row *rows = NULL;
    size_t count = task_iterator_read_process(live->target.pid, &rows);
    struct thread *thread = threads_allocate(snapshot, count);
    FOR_EACH(row, rows, count) {
        thread->tid = row->tid;
        thread->inner_tid = row->inner_tid;
        thread->name = arena_printf(&snapshot->arena, "%.*s", (int)sizeof row->name, row->name);
        thread->kernel = task_row_state(row);
        live_note_yielder(live, thread++);
    }
    /* Unlike a pid, the directory never comes to mean a later process. */
    struct task_stat stat;
    return count && proc_read_stat(live, live->target.pid, &stat);
}

/* Loading the iterator costs about as much as reading /proc once for so many threads. */
static bool iterator_pays(const struct live *live)
{
    enum { MANY_THREADS = 256 };
    struct stat tasks; /* which has a link for each thread */
    return fstat(live->tasks, &tasks) == 0 && tasks.st_nlink >= MANY_THREADS;
}

bool live_list_threads(struct target *target, struct snapshot *snapshot, struct error *error)
{
    struct live *live = live_of(target);
    id_table_sweep(&live->runners, NULL);
    bool is_inspected = iterator_pays(live) && list_by_iterator(live, snapshot);
    if (!is_inspected && !list_by_proc(live, snapshot, error))
        return false;
    struct task_stat first;
    live->stopped = (proc_read_stat(live, snapshot->threads->tid, &first) && is_stopped(&first)) ||
                    is_frozen(live);
    FOR_EACH(thread, snapshot->threads, is_inspected && live->stopped ? snapshot->thread_count : 0)
        thread->kernel.state = RUN_STOPPED;
    return true;
}

/* For a kernel that keeps no scheduler statistics. */
static bool time_by_status(const struct live *live, struct thread *thread)
{
    char status[STATUS_BYTES];
    struct task_stat stat;
    if (!proc_read(live, thread->tid, "status", status, sizeof status) ||
        !proc_read_stat(live, thread->tid, &stat))
        return false;
    thread->kernel.run_ns = stat.cpu_ticks * (1000000000 / sysconf(_SC_CLK_TCK));
    thread->kernel.cpu_ns = thread->kernel.run_ns;
    thread->kernel.wakeups = strtoull(status_field(status, "voluntary_ctxt_switches"), NULL, 10) +
                             strtoull(status_field(status, "nonvoluntary_ctxt_switches"), NULL, 10);
    return true;
}

bool live_time_thread(struct target *target, struct thread *thread)
{
    char text[96], *rest;
    proc_read(live_of(target), thread->tid, "schedstat", text, sizeof text);
    thread->kernel.run_ns = strtoull(text, &rest, 10);
    thread->kernel.cpu_ns = thread->kernel.run_ns + strtoull(rest, &rest, 10);
    thread->kernel.wakeups = strtoull(rest, NULL, 10);
    return thread->kernel.wakeups || time_by_status(live_of(target), thread);
}

/* "number arguments... sp pc", "-1 sp pc" outside any call, or "running". */
bool kernel_state_parse(const char *text, struct kernel_state *kernel)
{
    char *rest;
    long number = strtol(text, &rest, 10);
    if (rest == text)
        return false;
    kernel->syscall = MAX(number, SYSCALL_NONE);
    for (size_t i = 0; number >= 0 && i < COUNT_OF(kernel->arguments); i++)
        kernel->arguments[i] = strtoull(rest, &rest, 16);
    kernel->sp = strtoull(rest, &rest, 16);
    kernel->pc = strtoull(rest, NULL, 16);
    return true;
}

/* For a thread that shows no system call of the program's. False if it is gone, or is one that the
 * kernel runs for io_uring. */
static bool ask_for_state(const struct live *live, struct thread *thread)
{
    struct task_stat stat;
    if (!proc_read_stat(live, thread->tid, &stat) || task_has_exited(&stat) || stat.of_kernel)
        return false;
    if (thread->kernel.state == RUN_RUNNING && thread->kernel.syscall == SYSCALL_NONE)
        return true;
    thread->kernel.state = stat.state == 'R' ? RUN_RUNNING : RUN_WAITING;
    if (is_stopped(&stat))
        thread->kernel.state = RUN_STOPPED;
    return true;
}

/* Opening these files is most of the cost of a look, and `stat` is the slowest of them. The times
 * come first: if they are the same later, all that follows still holds. */
bool live_inspect_thread(struct target *target, struct arena *arena, struct thread *thread)
{
    struct live *live = live_of(target);
    struct kernel_state *kernel = &thread->kernel;
    *kernel = (struct kernel_state){.state = RUN_RUNNING, .syscall = SYSCALL_UNKNOWN};
    if (!live_time_thread(target, thread))
        return false;
    char text[256];
    bool permitted = proc_read(live, thread->tid, "syscall", text, sizeof text);
    if (kernel_state_parse(text, kernel))
        kernel->state = RUN_WAITING;
    else if (permitted)
        kernel->syscall = SYSCALL_NONE;
    if (kernel->state == RUN_WAITING && !kernel->pc) /* it has never run the program's code */
        return false;
    if (kernel->syscall < 0 && !ask_for_state(live, thread))
        return false;
    if (live->stopped)
        kernel->state = RUN_STOPPED;
    live_note_yielder(live, thread);
    if (!arena)
        return true;
    if (!proc_read_name(live, thread->tid, text, sizeof text))
        return false;
    thread->name = arena_strdup(arena, text);
    return true;
}
