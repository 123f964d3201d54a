#include "capture/threads/look_context.h"

#include "base/hash.h"
#include "capture/threads/glibc.h"
#include "capture/threads/wait_frames.h"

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

const struct stack *look_stack(struct look_context *look, struct thread *thread)
{
    if (!thread->stack) {
        thread->stack = stacks_of_thread(look->stacks, thread);
        sharpen_wait(look, thread);
    }
    return thread->stack;
}

void look_stack_among(struct look_context *look, struct thread *thread, struct id_table *stacks)
{
    if (!thread->wait_site || thread->polls) { /* a poller's site may be that of an earlier wait */
        look_stack(look, thread);
    } else if (!thread->stack) {
        const struct stack **alike = ID_TABLE_GET(
            stacks, hash_number(thread->wait_site, thread->wait.kind), const struct stack *);
        thread->stack = *alike = *alike ?: stacks_of_thread(look->stacks, thread);
        sharpen_wait(look, thread);
    }
}
