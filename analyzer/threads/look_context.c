#include "threads/look_context.h"
#include "threads/glibc.h"
#include "threads/wait_frames.h"

#include <unistd.h>

static void sharpen_wait(struct look_context *look, struct thread *thread)
{
    struct wait *wait = &thread->wait;
    wait->kind = frames_wait_kind(thread->stack, wait->kind);
    if (wait->kind != WAIT_FUTEX)
        return;
    /* Without libc's debug symbols, its tail calls leave no name in the stack. */
    enum wait_kind by_memory = glibc_wait_kind(look, thread);
    if (by_memory != WAIT_NONE)
        wait->kind = by_memory;
}

/* Only a thread at rest can be unwound, and on a busy machine a poller seldom is. */
static const struct stack *stack_of_poller(struct look_context *look, const struct thread *thread)
{
    enum { MOST_PAUSES = 400, PAUSE_US = 500 };
    struct thread now = *thread;
    const struct stack *stack = NULL;
    for (; !stack && look->pauses < MOST_PAUSES; look->pauses++) {
        usleep(PAUSE_US);
        if (!target_inspect_thread(look->target, NULL, &now))
            break;
        stack = now.kernel.state == RUN_WAITING ? stacks_of_thread(look->stacks, &now) : NULL;
    }
    return stack;
}

const struct stack *look_stack(struct look_context *look, struct thread *thread)
{
    if (!thread->stack) {
        thread->stack = stacks_of_thread(look->stacks, thread);
        if (!thread->stack && thread->polls && !thread->computes && look->snapshot->for_report)
            thread->stack = stack_of_poller(look, thread);
        sharpen_wait(look, thread);
    }
    return thread->stack;
}
