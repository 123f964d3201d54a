#include "pools/recorded/workers.h"

/* A few sleeps in a row may be a task that takes its time; more are a loop. */
enum { RETRIES_OF_A_LOOP = 2, NAPS_OF_A_LOOP = 4, LARGEST_HOOKED_CALL = 4096 };

static const enum wait_kind WAITS[EVENTS] = {
    [EVENT_COND_WAIT] = WAIT_CONDVAR, [EVENT_SEM_WAIT] = WAIT_SEMAPHORE,
    [EVENT_FUTEX_WAIT] = WAIT_FUTEX,  [EVENT_BARRIER] = WAIT_BARRIER,
    [EVENT_JOIN] = WAIT_JOIN,         [EVENT_SLEEP] = WAIT_SLEEP,
    [EVENT_READ] = WAIT_READ,         [EVENT_WRITE] = WAIT_WRITE,
    [EVENT_ACCEPT] = WAIT_ACCEPT,     [EVENT_POLL] = WAIT_POLL,
};

enum wait_kind event_wait_kind(enum event event)
{
    return event < EVENTS ? WAITS[event] : WAIT_NONE;
}

uint64_t history_task_began(const struct history *history)
{
    const struct assignment *assignment = &history->slot->assignment;
    return assignment->pool ? assignment->started : history->task_began;
}

const struct tally *history_submit(const struct history *history)
{
    const struct tally *latest = NULL;
    FOR_EACH_TALLY(tally, history)
    if (tally_feeds(tally) && (!latest || tally->site.last > latest->site.last))
        latest = tally;
    return latest && latest->site.last > history_task_began(history) ? latest : NULL;
}

/* Sleeps are a way of working, unless there is a task that they could be waiting for. */
uint64_t history_progress(const struct history *history)
{
    bool expects = history_submit(history) || history->slot->assignment.await.count;
    return history->headway + history->rounds + history->slot->tasks_returned +
           (expects ? 0 : history->sleeps);
}

static bool is_polling(const struct history *history)
{
    const struct tally *wait = history_last_wait(history);
    const struct current_wait *current = &history->slot->wait;
    return wait && current->timed && current->previous > history_task_began(history) &&
           (history->retries >= RETRIES_OF_A_LOOP || history->naps >= NAPS_OF_A_LOOP);
}

/* Where the kernel will not say, as for a process that is not dumpable. */
static void show_unhooked_wait(const struct history *history, struct thread *thread)
{
    const struct tally *latest = history_latest(history);
    if (thread->kernel.state == RUN_WAITING && thread->kernel.syscall == SYSCALL_UNKNOWN)
        thread->wait.kind = latest && latest->event == EVENT_LOCK ? WAIT_LOCK : WAIT_SYSTEM;
}

void history_show_wait(const struct history *history, struct thread *thread)
{
    const struct current_wait *current = &history->slot->wait;
    const struct kernel_state *kernel = &thread->kernel;
    struct wait *wait = &thread->wait;
    /* A poller that is caught between two tries is as good as in one. */
    bool polls = is_polling(history);
    const struct tally *site =
        polls && kernel->state == RUN_RUNNING ? history_last_wait(history) : history_wait(history);
    /* The kernel was asked later, and the thread may have moved on by then. */
    if (!site || (kernel->sp && current->frame - kernel->sp > LARGEST_HOOKED_CALL)) {
        show_unhooked_wait(history, thread);
        return;
    }
    if (wait->kind == WAIT_NONE) {
        wait->expires = current->timed;
        if (site->event < EVENT_JOIN)
            wait->object = site->object;
        else if (site->event >= EVENT_READ && site->event != EVENT_POLL)
            wait->fd = (int)site->object;
    }
    if (wait->kind == WAIT_NONE || wait->kind == WAIT_FUTEX)
        wait->kind = event_wait_kind(site->event);
    wait->repeats = polls;
    thread->hook_frame = current->frame;
}

void history_enlist(const struct history *history, struct thread *thread, struct pool *pool,
                    bool idle)
{
    history_show_wait(history, thread);
    enum activity busy = thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED;
    pool_add_worker(pool, thread, idle ? ACTIVITY_IDLE : busy);
    pool->progress += history_progress(history);
}
