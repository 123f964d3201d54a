#include "pools/recorded/workers.h"

#include "pools/native/frames.h"

#include <unistd.h>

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
    wait->repeats = polls;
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
    thread->hook_frame = current->frame;
}

/* The size of the copy, or 0 if the thread was not in one wait throughout. */
static size_t copy_stack(struct reader *reader, const struct history *history,
                         struct target *target, uint64_t *frame,
                         uint8_t copy[static LATCH_STACK_BYTES])
{
    struct slot before;
    uint64_t seq;
    reader_copy(reader, history->offset, &before, offsetof(struct slot, woken));
    *frame = before.wait.frame;
    size_t size = MIN(history->slot->stack_base - *frame, LATCH_STACK_BYTES);
    if (!before.wait.event || !target_read(target, *frame, copy, size))
        return 0;
    reader_copy(reader, history->offset, &seq, sizeof seq);
    return seq == before.seq ? size : 0;
}

void history_catch_poller(const struct journal *journal, const struct history *history,
                          struct scene *scene, struct thread *thread)
{
    enum { TRIES = 8, PAUSE_US = 100 };
    uint8_t copy[LATCH_STACK_BYTES];
    for (int try = 0; try < TRIES && !thread->stack && is_polling(history); try++) {
        uint64_t frame;
        size_t size = copy_stack(journal->reader, history, scene->target, &frame, copy);
        if (size)
            thread->stack = stacks_of_copy(scene->stacks, frame, copy, size);
        else
            usleep(PAUSE_US);
        thread->wait.kind = frames_wait_kind(thread->stack, thread->wait.kind);
    }
}

void history_enlist(const struct history *history, struct thread *thread, struct pool *pool,
                    bool idle)
{
    history_show_wait(history, thread);
    enum activity busy = thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED;
    pool_add_worker(pool, thread, idle ? ACTIVITY_IDLE : busy);
    pool->progress += history_progress(history);
}
