#include "capture/threads/recorded_waits.h"

#include "capture/threads/wait_frames.h"

#include <unistd.h>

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

uint64_t thread_record_progress(const struct thread_record *recorded)
{
    const struct slot *slot = &recorded->slot;
    return slot->tasks_returned + slot->calls.served + slot->calls.reads + slot->calls.wakes;
}

void thread_record_show_wait(const struct thread_record *recorded, struct thread *thread)
{
    const struct hooked_wait *hooked = &recorded->slot.wait;
    const struct kernel_state *kernel = &thread->kernel;
    struct wait *wait = &thread->wait;
    wait->repeats |= thread->polls;
    /* A poller that is caught between two tries is as good as in one. */
    bool between_tries = wait->repeats && hooked->timed && kernel->state == RUN_RUNNING;
    /* The kernel was asked later, and the thread may have moved on by then. */
    bool moved_on = kernel->sp && hooked->frame - kernel->sp > LARGEST_HOOKED_CALL;
    if (!(thread_record_is_waiting(recorded) || between_tries) || moved_on) {
        /* The kernel does not name the call of a process that is not dumpable. */
        if (kernel->state == RUN_WAITING && kernel->syscall == SYSCALL_UNKNOWN)
            wait->kind = WAIT_SYSTEM;
        return;
    }
    if (wait->kind == WAIT_NONE) {
        wait->expires = hooked->timed;
        if (hooked->event < EVENT_JOIN)
            wait->object = hooked->object;
        else if (hooked->event >= EVENT_READ && hooked->event != EVENT_POLL)
            wait->fd = (int)hooked->object;
    }
    if (wait->kind == WAIT_NONE || wait->kind == WAIT_FUTEX)
        wait->kind = event_wait_kind(hooked->event);
    thread->hook_frame = hooked->frame;
}

/* The size of the copy, or 0 if the thread was not in one wait throughout. */
static size_t copy_stack(struct reader *reader, const struct thread_record *recorded,
                         struct target *target, uint64_t *frame,
                         uint8_t copy[static LATCH_STACK_BYTES])
{
    struct slot before, after;
    reader_copy(reader, recorded->offset, &before, sizeof before);
    *frame = before.wait.frame;
    size_t size = MIN(before.stack_base - *frame, LATCH_STACK_BYTES);
    if (!before.wait.waiting || !target_read(target, *frame, copy, size))
        return 0;
    reader_copy(reader, recorded->offset, &after, sizeof after);
    return after.wait.waiting && after.calls.waits == before.calls.waits ? size : 0;
}

void thread_record_catch_poller(const struct record_cache *records,
                                const struct thread_record *recorded, struct look_context *look,
                                struct thread *thread)
{
    enum { TRIES = 8, PAUSE_US = 100 };
    uint8_t copy[LATCH_STACK_BYTES];
    for (int try = 0; try < TRIES && !thread->stack && thread->wait.repeats; try++) {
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
    pool->progress += thread->progress;
}
