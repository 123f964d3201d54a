#include "threads/recorded_waits.h"

#include "threads/wait_frames.h"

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

uint64_t thread_record_task_began(const struct thread_record *recorded)
{
    const struct assignment *assignment = &recorded->slot->assignment;
    return assignment->pool ? assignment->started : recorded->task_began;
}

const struct tally *thread_record_submit(const struct thread_record *recorded)
{
    const struct tally *latest = NULL;
    FOR_EACH_TALLY(tally, recorded)
        if (tally_feeds(tally) && (!latest || tally->site.last > latest->site.last))
            latest = tally;
    return latest && latest->site.last > thread_record_task_began(recorded) ? latest : NULL;
}

/* Sleeps are a way of working, unless there is a task that they could be waiting for. */
uint64_t thread_record_progress(const struct thread_record *recorded)
{
    bool expects = thread_record_submit(recorded) || recorded->slot->assignment.await.count;
    return recorded->headway + recorded->rounds + recorded->slot->tasks_returned +
           (expects ? 0 : recorded->sleeps);
}

static bool is_polling(const struct thread_record *recorded)
{
    const struct tally *wait = thread_record_last_wait(recorded);
    const struct current_wait *current = &recorded->slot->wait;
    return wait && current->timed && current->previous > thread_record_task_began(recorded) &&
           (recorded->retries >= RETRIES_OF_A_LOOP || recorded->naps >= NAPS_OF_A_LOOP);
}

/* Where the kernel will not say, as for a process that is not dumpable. */
static void show_unhooked_wait(const struct thread_record *recorded, struct thread *thread)
{
    const struct tally *latest = thread_record_latest(recorded);
    if (thread->kernel.state == RUN_WAITING && thread->kernel.syscall == SYSCALL_UNKNOWN)
        thread->wait.kind = latest && latest->event == EVENT_LOCK ? WAIT_LOCK : WAIT_SYSTEM;
}

void thread_record_show_wait(const struct thread_record *recorded, struct thread *thread)
{
    const struct current_wait *current = &recorded->slot->wait;
    const struct kernel_state *kernel = &thread->kernel;
    struct wait *wait = &thread->wait;
    /* A poller that is caught between two tries is as good as in one. */
    bool polls = is_polling(recorded);
    const struct tally *site = polls && kernel->state == RUN_RUNNING
                                   ? thread_record_last_wait(recorded)
                                   : thread_record_wait(recorded);
    wait->repeats = polls;
    /* The kernel was asked later, and the thread may have moved on by then. */
    if (!site || (kernel->sp && current->frame - kernel->sp > LARGEST_HOOKED_CALL)) {
        show_unhooked_wait(recorded, thread);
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
static size_t copy_stack(struct reader *reader, const struct thread_record *recorded,
                         struct target *target, uint64_t *frame,
                         uint8_t copy[static LATCH_STACK_BYTES])
{
    struct slot before;
    uint64_t seq;
    reader_copy(reader, recorded->offset, &before, offsetof(struct slot, woken));
    *frame = before.wait.frame;
    size_t size = MIN(recorded->slot->stack_base - *frame, LATCH_STACK_BYTES);
    if (!before.wait.event || !target_read(target, *frame, copy, size))
        return 0;
    reader_copy(reader, recorded->offset, &seq, sizeof seq);
    return seq == before.seq ? size : 0;
}

void thread_record_catch_poller(const struct record_cache *records,
                                const struct thread_record *recorded, struct look_context *look,
                                struct thread *thread)
{
    enum { TRIES = 8, PAUSE_US = 100 };
    uint8_t copy[LATCH_STACK_BYTES];
    for (int try = 0; try < TRIES && !thread->stack && is_polling(recorded); try++) {
        uint64_t frame;
        size_t size = copy_stack(records->reader, recorded, look->target, &frame, copy);
        if (size)
            thread->stack = stacks_of_copy(look->stacks, frame, copy, size);
        else
            usleep(PAUSE_US);
        thread->wait.kind = frames_wait_kind(thread->stack, thread->wait.kind);
    }
}

void thread_record_enlist(const struct thread_record *recorded, struct thread *thread,
                          struct pool *pool, bool idle)
{
    thread_record_show_wait(recorded, thread);
    enum activity busy = thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED;
    pool_add_worker(pool, thread, idle ? ACTIVITY_IDLE : busy);
    pool->progress += thread_record_progress(recorded);
}
