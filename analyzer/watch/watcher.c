#include "watch/watcher.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "watch/watcher_state.h"

#include <libiberty/libiberty.h>
#include <poll.h>
#include <utlist.h>

/* For which a witness is kept when no wait leads to it, in case one does again. */
enum { WITNESS_KEPT_MS = 5000 };

#define FOR_EACH_WATCHED(process, watcher)                                                        \
    for (struct process *process = (watcher)->rounds.processes; process; process = process->next) \
        if (!process->is_witness)

struct watcher *watcher_create(const struct watch_settings *settings,
                               const struct watch_listener *listener)
{
    struct watcher *watcher = xmalloc(sizeof *watcher);
    *watcher = (struct watcher){*settings, *listener, .hosts = {.socket = -1, .file_socket = -1}};
    rounds_init(&watcher->rounds, &watcher->settings, &watcher->listener);
    return watcher;
}

struct process *watcher_find(const struct watcher *watcher, pid_t pid)
{
    struct process *process = rounds_find(&watcher->rounds, pid);
    return process && !process->is_witness ? process : NULL;
}

void watcher_finish_looks(struct watcher *watcher)
{
    for (struct process *process = watcher->rounds.processes; process; process = process->next)
        round_finish(process);
}

static void add_totals(struct watch_totals *totals, const struct process *process)
{
    struct evidence_totals own = evidence_totals(process->evidence);
    totals->processes++;
    totals->pools += own.pools + process->had_front - process->had_loop_in_front;
    totals->tasks += own.tasks;
}

void watcher_admit(struct watcher *watcher, struct process *process)
{
    rounds_admit(&watcher->rounds, process);
    watcher->process_count++;
}

void watcher_conclude(struct watcher *watcher, struct process *process)
{
    rounds_drop(&watcher->rounds, process);
    if (!process->is_witness) {
        add_totals(&watcher->departed, process);
        watcher->process_count--;
        if (watcher->listener.departure)
            watcher->listener.departure(watcher->listener.context, process->pid);
    }
    process_destroy(process);
}

void watcher_destroy(struct watcher *watcher)
{
    if (!watcher)
        return;
    /* A look may have things to put back, but comes too late to be reported. */
    watcher->listener = (struct watch_listener){0};
    watcher_finish_looks(watcher);
    rounds_deinit(&watcher->rounds);
    listener_deinit(&watcher->hosts);
    free(watcher);
}

bool watcher_adopt(struct watcher *watcher, pid_t pid, struct error *error)
{
    struct process *process = rounds_find(&watcher->rounds, pid);
    if (process) {
        watcher->process_count += process->is_witness;
        process->is_witness = false;
        return true;
    }
    process = process_open(pid, &watcher->settings, &watcher->listener, error);
    if (!process)
        return false;
    /* The id may have been that of one of its threads. */
    if (rounds_find(&watcher->rounds, process->pid))
        process_destroy(process);
    else
        watcher_admit(watcher, process);
    return true;
}

void watcher_hurry(struct watcher *watcher, pid_t pid)
{
    struct process *process = watcher_find(watcher, pid);
    if (process)
        process->pace.is_hurried = true;
}

struct watch_totals watcher_release(struct watcher *watcher, pid_t pid)
{
    struct watch_totals part = {0};
    struct process *process = watcher_find(watcher, pid);
    if (process) {
        add_totals(&part, process);
        watcher_conclude(watcher, process);
    }
    return part;
}

void watcher_discount(struct watcher *watcher, struct watch_totals part)
{
    watcher->departed.processes -= part.processes;
    watcher->departed.pools -= part.pools;
    watcher->departed.tasks -= part.tasks;
}

static const struct look_plan ASKED = {
    .is_thorough = true, .goes_deep = true, .is_for_report = true};

bool watcher_examine_core(struct watcher *watcher, const char *path, struct error *error)
{
    struct target *target = target_open_core(path, error);
    if (!target)
        return false;
    struct watch_settings settings = watcher->settings;
    settings.stall_ms = 0;
    SCOPED(rounds_deinit) struct rounds rounds;
    rounds_init(&rounds, &settings, &watcher->listener);
    struct process *process = process_adopt(target, -1, &settings, &watcher->listener);
    rounds_admit(&rounds, process);
    round_take(&rounds, process, ASKED);
    add_totals(&watcher->departed, process);
    return true;
}

static bool is_done_with(const struct watcher *watcher, const struct process *process)
{
    int64_t untied_ms = watcher->rounds.schedule.watched_ms - process->tied_ms;
    return !process->round &&
           (process->gone || (process->is_witness && untied_ms > WITNESS_KEPT_MS));
}

static void conclude_the_gone(struct watcher *watcher)
{
    struct process *process, *next;
    DL_FOREACH_SAFE(watcher->rounds.processes, process, next)
        if (is_done_with(watcher, process))
            watcher_conclude(watcher, process);
}

/* Sleeps, and then notes which processes have ended. True if a host may have something to say. */
static bool sleep_for(struct watcher *watcher, int wake_fd, int64_t milliseconds)
{
    const struct host_listener *hosts = &watcher->hosts;
    size_t count = 0, own = 3 + hosts->silent_count;
    SCOPED_FREE struct pollfd *fds =
        xcalloc(own + id_table_count(&watcher->rounds.by_pid), sizeof *fds);
    fds[count++].fd = wake_fd;
    fds[count++].fd = hosts->socket;
    fds[count++].fd = hosts->file_socket;
    FOR_EACH(connection, hosts->silent, hosts->silent_count)
        fds[count++].fd = *connection;
    for (const struct process *each = watcher->rounds.processes; each; each = each->next)
        fds[count++].fd = each->round ? round_awaited_fd(each) : each->pidfd;
    FOR_EACH(fd, fds, count)
        fd->events = POLLIN;
    schedule_tick(&watcher->rounds.schedule);
    schedule_expect(&watcher->rounds.schedule, monotonic_ms() + milliseconds);
    poll(fds, count, (int)MIN(milliseconds, INT32_MAX));
    schedule_tick(&watcher->rounds.schedule);

    const struct pollfd *fd = fds + own;
    for (struct process *each = watcher->rounds.processes; each; each = each->next, fd++)
        if (!each->round)
            each->gone |= each->pidfd < 0 ? pid_has_exited(each->pid, -1) : fd->revents != 0;
    FOR_EACH(host, fds + 1, own - 1)
        if (host->revents)
            return true;
    return false;
}

void watcher_drain(struct watcher *watcher)
{
    watcher_take_registrations(watcher);
    sleep_for(watcher, -1, 0);
    conclude_the_gone(watcher);
}

static void glance_at(struct watcher *watcher, struct process *process)
{
    int64_t began_us = monotonic_us();
    process_await_memory(process, false);
    struct glance glance = process_glance(process);
    pace_note_glance(&watcher->rounds.schedule, &process->pace, glance, monotonic_us() - began_us);
    process->pace.has_fresh_glance = !process->is_locked;
    if (pace_take_source_search(&process->pace, false))
        process_seek_sources(process);
}

/* Returns when it must be called again. */
static int64_t tend(struct watcher *watcher, struct process *process, int64_t now_ms)
{
    struct schedule *schedule = &watcher->rounds.schedule;
    struct pace *pace = &process->pace;
    if (process->round)
        round_resume(process);
    if (process->round || process->is_witness || process->gone)
        return process->round ? round_due_ms(process) : INT64_MAX;
    if (pace->glance_due_ms <= now_ms)
        glance_at(watcher, process);
    if (!process->gone && pace->looked_ms < now_ms && pace_is_due(schedule, pace, now_ms))
        round_start(&watcher->rounds, process);
    pace->has_fresh_glance = false;
    return process->round ? round_due_ms(process) : pace_next_ms(schedule, pace);
}

void watcher_step(struct watcher *watcher, int wake_fd, int64_t limit_ms)
{
    int64_t now_ms = monotonic_ms();
    int64_t until_ms = now_ms + (limit_ms < 0 ? INT32_MAX : MIN(limit_ms, INT32_MAX));
    for (struct process *process = watcher->rounds.processes; process; process = process->next) {
        unsigned looks = process->pace.looks;
        int64_t due_ms = tend(watcher, process, now_ms);
        /* After a look, the caller may have something to act on. */
        until_ms = process->pace.looks != looks || process->gone ? now_ms : MIN(until_ms, due_ms);
    }
    if (sleep_for(watcher, wake_fd, MAX(until_ms - monotonic_ms(), 0)))
        watcher_take_registrations(watcher);
    conclude_the_gone(watcher);
}

static struct outlook look_at_all(struct watcher *watcher, struct look_plan plan)
{
    watcher_finish_looks(watcher);
    watcher_drain(watcher);
    struct process *first = NULL;
    FOR_EACH_WATCHED(process, watcher) {
        first = first ?: process;
        process->circle = first->circle;
    }
    return first ? round_take(&watcher->rounds, first, plan) : CALM_OUTLOOK;
}

void watcher_ask(struct watcher *watcher)
{
    look_at_all(watcher, ASKED);
}

struct outlook watcher_follow_waits(struct watcher *watcher)
{
    return look_at_all(watcher, (struct look_plan){.goes_deep = true});
}

size_t watcher_process_count(const struct watcher *watcher)
{
    return watcher->process_count;
}

void watcher_list_hosts(const struct watcher *watcher, UT_array *pids)
{
    FOR_EACH_WATCHED(process, watcher)
        if (process->registered)
            utarray_push_back(pids, &process->pid);
}

bool watcher_watches(const struct watcher *watcher, pid_t pid)
{
    return watcher_find(watcher, pid) != NULL;
}

bool watcher_undecided(const struct watcher *watcher)
{
    FOR_EACH_WATCHED(process, watcher)
        if (pace_is_undecided(&process->pace))
            return true;
    return false;
}

const char *watcher_unsure(const struct watcher *watcher)
{
    FOR_EACH_WATCHED(process, watcher)
        if (*process->pace.unsure)
            return process->pace.unsure;
    return NULL;
}

bool watcher_is_calm(const struct watcher *watcher, pid_t pid)
{
    const struct process *process = watcher_find(watcher, pid);
    if (!process || process->round || !process->pace.looks || process->is_locked)
        return false;
    const struct pace *pace = &process->pace;
    const struct outlook *outlook = &pace->outlook;
    /* A second look is for telling what stands still, and adds nothing where nothing may. */
    bool is_plain = !outlook->is_undecided && !outlook->has_doubt && !outlook->is_curious &&
                    outlook->youngest_stall_ms < 0 && !pace->wants_report && !pace->lacks_company;
    return (is_plain || !pace_is_undecided(pace)) && !outlook->is_troubled && !pace->episodes.any;
}

bool watcher_is_locked_out(const struct watcher *watcher, pid_t pid)
{
    const struct process *process = watcher_find(watcher, pid);
    return process && process->is_locked;
}

bool watcher_sees_standstill(const struct watcher *watcher)
{
    FOR_EACH_WATCHED(process, watcher)
        if (process->pace.outlook.has_standstill && process->pace.episodes.any)
            return true;
    return false;
}

struct watch_totals watcher_totals(const struct watcher *watcher)
{
    struct watch_totals totals = watcher->departed;
    FOR_EACH_WATCHED(process, watcher)
        add_totals(&totals, process);
    return totals;
}
