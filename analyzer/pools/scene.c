#include "pools/native/frames.h"
#include "pools/native/glibc.h"
#include "pools/source.h"

static void sharpen_wait(struct scene *scene, struct thread *thread)
{
    struct wait *wait = &thread->wait;
    if (wait->need)
        return;
    wait->kind = frames_wait_kind(thread->stack, wait->kind);
    if (wait->kind != WAIT_FUTEX)
        return;
    /* Without libc's debug symbols, its tail calls leave no name in the stack. */
    enum wait_kind by_memory = glibc_wait_kind(scene, thread);
    if (by_memory != WAIT_NONE)
        wait->kind = by_memory;
}

const struct stack *scene_stack(struct scene *scene, struct thread *thread)
{
    if (!thread->stack) {
        thread->stack = stacks_of_thread(scene->stacks, thread);
        sharpen_wait(scene, thread);
    }
    return thread->stack;
}
