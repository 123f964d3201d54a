/* What the watcher does on a message from a preloaded process. */
#include "base/scoped.h"
#include "watch/host_stderr.h"
#include "watch/watcher_state.h"

#include <fcntl.h>

static void refuse(struct watcher *watcher, pid_t pid, const char *reason)
{
    struct caveat caveat = {.text = reason, .blind = true};
    if (watcher->listener.caveat)
        watcher->listener.caveat(watcher->listener.context, pid, "process", &caveat);
}

static void note_facts(struct watcher *watcher, const struct host_message *received)
{
    struct process *process = watcher_find(watcher, received->pid);
    if (process)
        process->stderr_file = received->facts.stderr_file;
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
    struct process *earlier = rounds_find(&watcher->rounds, received->pid);
    if (earlier) {
        watcher->departed.processes -= !earlier->is_witness; /* it is the same process */
        watcher_conclude(watcher, earlier);
    }
    struct live_access access = {.maps_fd = take_fd(&received->fds[1]),
                                 .mem_fd = take_fd(&received->fds[2])};
    struct process *process = process_register(received->pid, open_pidfd(received->pid), reader,
                                               access, &watcher->settings, &watcher->listener);
    watcher_admit(watcher, process);
    note_facts(watcher, received);
    if (process->pidfd < 0 && pid_has_exited(process->pid, -1))
        watcher_conclude(watcher, process);
}

static void report_before_exit(struct watcher *watcher, const struct host_message *received,
                               int connection)
{
    struct process *process = watcher_find(watcher, received->pid);
    if (!process)
        return;
    watcher->exiting = received;
    round_finish(process);
    if (received->kind == MESSAGE_EXITING)
        round_take(&watcher->rounds, process, (struct look_plan){0});
    if (received->facts.owns_watcher)
        watcher_conclude(watcher, process);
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

void watcher_take_registrations(struct watcher *watcher)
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
    watcher_take_registrations(watcher);
    return true;
}

bool watcher_retire(struct watcher *watcher)
{
    watcher_take_registrations(watcher);
    if (watcher->process_count || listener_awaits_daemon(&watcher->hosts))
        return false;

    listener_shut(&watcher->hosts);
    watcher_take_registrations(watcher);
    listener_close(&watcher->hosts);
    return !watcher->process_count;
}

int watcher_borrow_stderr(const struct watcher *watcher, pid_t pid)
{
    if (watcher->exiting && watcher->exiting->pid == pid)
        return fcntl(watcher->exiting->fds[0], F_DUPFD_CLOEXEC, 0);
    const struct process *process = watcher_find(watcher, pid);
    return process ? borrow_stderr(pid, process->pidfd, process->stderr_file) : -1;
}
