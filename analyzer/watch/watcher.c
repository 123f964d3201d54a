#include "watch/watcher.h"

#include "base/clock.h"
#include "base/fiber.h"
#include "base/id_table.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "base/task_stat.h"
#include "watch/host_stderr.h"
#include "watch/process.h"
#include "watch/process_pools.h"
#include "watch/registration.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <poll.h>
#include <sys/syscall.h>
#include <utlist.h>

/* What the watcher keeps of a process, beside what a look needs. */
struct process_notes {
    struct fiber *look; /* set aside while it waits for a runtime; or NULL */
    struct file_id stderr_file;
};

struct watcher {
    struct watch_settings settings;
    struct watch_listener listener;
    struct host_listener hosts;
    struct process *processes;
    size_t process_count;
    struct id_table notes; /* by pid */
    struct process_pools process_pools;
    struct watch_totals departed;
    const struct host_message *exiting; /* while its host waits for the report */
};

struct watcher *watcher_create(const struct watch_settings *settings,
                               const struct watch_listener *listener)
{
    struct watcher *watcher = xmalloc(sizeof *watcher);
    *watcher = (struct watcher){*settings, *listener, .hosts = {.socket = -1, .file_socket = -1}};
    return watcher;
}

static struct process *find(const struct watcher *watcher, pid_t pid)
{
    struct process *process;
    DL_SEARCH_SCALAR(watcher->processes, process, pid, pid);
    return process;
}

static struct process_notes *notes_of(struct watcher *watcher, const struct process *process)
{
    return ID_TABLE_GET(&watcher->notes, process->pid, struct process_notes);
}

static void finish_look(struct watcher *watcher, const struct process *process)
{
    struct process_notes *notes = notes_of(watcher, process);
    fiber_finish(notes->look);
    notes->look = NULL;
}

void watcher_finish_looks(struct watcher *watcher)
{
    for (const struct process *process = watcher->processes; process; process = process->next)
        finish_look(watcher, process);
}

/* -1 where the kernel or a seccomp filter has none to give. */
static int open_pidfd(pid_t pid)
{
    bool usable = syscall_probe(SYS_pidfd_open, -1) == SYSCALL_ALLOWED;
    return usable ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

static void add_totals(struct watch_totals *totals, const struct process *process)
{
    struct evidence_totals own = evidence_totals(process->evidence);
    totals->processes++;
    totals->pools += own.pools + process->listener_loop.was_a_pool;
    totals->tasks += own.tasks;
}

static void admit(struct watcher *watcher, struct process *process)
{
    DL_APPEND(watcher->processes, process);
    watcher->process_count++;
    *notes_of(watcher, process) = (struct process_notes){0};
}

static void drop(struct watcher *watcher, struct process *process)
{
    DL_DELETE(watcher->processes, process);
    watcher->process_count--;
    process_destroy(process);
}

static void conclude(struct watcher *watcher, struct process *process)
{
    pid_t pid = process->pid;
    finish_look(watcher, process);
    process_conclude(process);
    add_totals(&watcher->departed, process);
    drop(watcher, process);
    if (watcher->listener.departure)
        watcher->listener.departure(watcher->listener.context, pid);
}

void watcher_destroy(struct watcher *watcher)
{
    if (!watcher)
        return;
    /* A look may have things to put back, but comes too late to be reported. */
    watcher->listener = (struct watch_listener){0};
    watcher_finish_looks(watcher);
    struct process *process, *next;
    DL_FOREACH_SAFE(watcher->processes, process, next)
        process_destroy(process);
    id_table_clear(&watcher->notes, NULL);
    process_pools_deinit(&watcher->process_pools);
    listener_deinit(&watcher->hosts);
    free(watcher);
}

static void refuse(struct watcher *watcher, pid_t pid, const char *reason)
{
    struct caveat caveat = {.text = reason, .blind = true};
    if (watcher->listener.caveat)
        watcher->listener.caveat(watcher->listener.context, pid, "process", &caveat);
}

static void note_facts(struct watcher *watcher, const struct host_message *received)
{
    const struct process *process = find(watcher, received->pid);
    if (process)
        notes_of(watcher, process)->stderr_file = received->facts.stderr_file;
    if (watcher->listener.host_facts)
        watcher->listener.host_facts(watcher->listener.context, received->pid,
                                     received->facts.squeezed);
}

static void register_host(struct watcher *watcher, struct host_message *received)
{
    struct error error = {"its libpoolwatch.so is of another version"};
    struct reader *reader = received->compatible ? reader_map(received->fds[0], &error) : NULL;
    if (!reader) {
        refuse(watcher, received->pid, error.message);
        return;
    }
    struct process *earlier = find(watcher, received->pid);
    if (earlier) {
        conclude(watcher, earlier);
        watcher->departed.processes--; /* it is the same process */
    }
    struct live_access access = {.maps_fd = take_fd(&received->fds[1]),
                                 .mem_fd = take_fd(&received->fds[2])};
    struct process *process = process_register(received->pid, open_pidfd(received->pid), reader,
                                               access, &watcher->settings, &watcher->listener);
    admit(watcher, process);
    note_facts(watcher, received);
    if (process->pidfd < 0 && pid_has_exited(process->pid, -1))
        conclude(watcher, process);
}

static void report_before_exit(struct watcher *watcher, const struct host_message *received,
                               int connection)
{
    struct process *process = find(watcher, received->pid);
    if (!process)
        return;
    watcher->exiting = received;
    finish_look(watcher, process);
    if (received->kind == MESSAGE_EXITING)
        process_look_now(process, false);
    if (received->facts.owns_watcher)
        conclude(watcher, process);
    watcher->exiting = NULL;
    /* The byte says that this watcher is about to end. */
    if (!watcher->process_count && !listener_awaits_daemon(&watcher->hosts))
        send(connection, "", 1, MSG_NOSIGNAL);
}

static void handle_message(void *watcher, struct host_message *received, int connection)
{
    if (received->kind == MESSAGE_REGISTER)
        register_host(watcher, received);
    else if (received->kind == MESSAGE_UPDATE)
        note_facts(watcher, received);
    else
        report_before_exit(watcher, received, connection);
}

static void take_registrations(struct watcher *watcher)
{
    listener_serve(&watcher->hosts, handle_message, watcher);
}

const char *watcher_invite(struct watcher *watcher, bool from_any_network, struct error *error)
{
    if (!listener_open(&watcher->hosts, error))
        return NULL;
    if (from_any_network)
        listener_open_file(&watcher->hosts);
    return watcher->hosts.variable;
}

bool watcher_take_over(struct watcher *watcher, struct error *error)
{
    if (!listener_inherit(&watcher->hosts, error))
        return false;
    take_registrations(watcher);
    return true;
}

bool watcher_retire(struct watcher *watcher)
{
    take_registrations(watcher);
    if (watcher->process_count || listener_awaits_daemon(&watcher->hosts))
        return false;

    listener_shut(&watcher->hosts);
    take_registrations(watcher);
    listener_close(&watcher->hosts);
    return !watcher->process_count;
}

bool watcher_adopt(struct watcher *watcher, pid_t pid, struct error *error)
{
    if (find(watcher, pid))
        return true;
    struct live_access access = {-1, -1, watcher->settings.ptrace};
    struct target *target = target_open_live(pid, access, error);
    if (!target)
        return false;
    int pidfd = open_pidfd(target_pid(target));
    admit(watcher, process_adopt(target, pidfd, &watcher->settings, &watcher->listener));
    return true;
}

bool watcher_examine_core(struct watcher *watcher, const char *path, struct error *error)
{
    struct target *target = target_open_core(path, error);
    if (!target)
        return false;
    struct watch_settings settings = watcher->settings;
    settings.stall_ms = 0;
    struct process *process = process_adopt(target, -1, &settings, &watcher->listener);
    process_look_now(process, true);
    add_totals(&watcher->departed, process);
    process_destroy(process);
    return true;
}

static void conclude_the_gone(struct watcher *watcher)
{
    struct process *process, *next;
    DL_FOREACH_SAFE(watcher->processes, process, next)
        if (!notes_of(watcher, process)->look &&
            (process->gone || pid_has_exited(process->pid, process->pidfd)))
            conclude(watcher, process);
}

void watcher_drain(struct watcher *watcher)
{
    take_registrations(watcher);
    conclude_the_gone(watcher);
}

/* True if something that concerns the watcher ended the sleep. */
static bool sleep_for(struct watcher *watcher, int wake_fd, int64_t milliseconds)
{
    size_t count = 0;
    SCOPED_FREE struct pollfd *fds =
        xcalloc(watcher->hosts.silent_count + watcher->process_count + 3, sizeof *fds);
    fds[count++].fd = wake_fd;
    fds[count++].fd = watcher->hosts.socket;
    fds[count++].fd = watcher->hosts.file_socket;
    FOR_EACH(connection, watcher->hosts.silent, watcher->hosts.silent_count)
        fds[count++].fd = *connection;
    for (const struct process *process = watcher->processes; process; process = process->next) {
        const struct fiber *look = notes_of(watcher, process)->look;
        fds[count++].fd = look ? fiber_awaited_fd(look) : process->pidfd;
    }
    FOR_EACH(fd, fds, count)
        fd->events = POLLIN;
    return poll(fds, count, (int)MIN(milliseconds, INT32_MAX)) > (fds[0].revents != 0);
}

static void tend(void *argument)
{
    struct process *process = argument;
    if (process->pidfd < 0 && pid_has_exited(process->pid, -1))
        process->gone = true;
    else
        process_tend(process);
}

/* Returns when it must be called again. */
static int64_t tend_if_due(struct watcher *watcher, struct process *process)
{
    struct process_notes *notes = notes_of(watcher, process);
    if (notes->look)
        notes->look = fiber_resume(notes->look);
    else if (process->due_ms <= monotonic_ms())
        notes->look = fiber_start(tend, process);
    return notes->look ? fiber_due_ms(notes->look) : process->due_ms;
}

void watcher_step(struct watcher *watcher, int wake_fd, int64_t limit_ms)
{
    int64_t until = monotonic_ms() + (limit_ms < 0 ? INT32_MAX : MIN(limit_ms, INT32_MAX));
    bool tended = false, any_gone = false;
    for (struct process *process = watcher->processes; process; process = process->next) {
        int64_t looked_ms = process->looked_ms;
        int64_t due_ms = tend_if_due(watcher, process);
        tended |= process->looked_ms != looked_ms;
        any_gone |= process->gone;
        until = MIN(until, due_ms);
    }
    id_table_sweep(&watcher->notes, NULL);
    process_pools_tend(&watcher->process_pools, watcher->processes, false);
    /* After a look, the caller may have something to act on. */
    int64_t pause_ms = tended || any_gone ? 0 : MAX(until - monotonic_ms(), 0);
    if (sleep_for(watcher, wake_fd, pause_ms) || any_gone)
        watcher_drain(watcher);
}

void watcher_ask(struct watcher *watcher)
{
    watcher_finish_looks(watcher);
    watcher_drain(watcher);
    for (struct process *process = watcher->processes; process; process = process->next)
        process_look_now(process, true);
    process_pools_tend(&watcher->process_pools, watcher->processes, true);
}

size_t watcher_process_count(const struct watcher *watcher)
{
    return watcher->process_count;
}

bool watcher_watches(const struct watcher *watcher, pid_t pid)
{
    return find(watcher, pid) != NULL;
}

bool watcher_undecided(const struct watcher *watcher)
{
    for (const struct process *process = watcher->processes; process; process = process->next)
        if (process_is_undecided(process))
            return true;
    return false;
}

int watcher_borrow_stderr(const struct watcher *watcher, pid_t pid)
{
    if (watcher->exiting && watcher->exiting->pid == pid)
        return fcntl(watcher->exiting->fds[0], F_DUPFD_CLOEXEC, 0);
    const struct process *process = find(watcher, pid);
    const struct process_notes *notes = id_table_find(&watcher->notes, pid);
    return process && notes ? borrow_stderr(pid, process->pidfd, notes->stderr_file) : -1;
}

struct watch_totals watcher_totals(const struct watcher *watcher)
{
    struct watch_totals totals = watcher->departed;
    totals.pools += watcher->process_pools.seen;
    for (const struct process *process = watcher->processes; process; process = process->next)
        add_totals(&totals, process);
    return totals;
}
