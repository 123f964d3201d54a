#include "threads/memos.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>

static struct memo *entry_at(const struct memos *memos, size_t index)
{
    return (struct memo *)((char *)memos->entries + index * memos->entry_size);
}

static void observe(struct memo *memo, struct thread *thread)
{
    const struct kernel_state *kernel = &thread->kernel;
    bool comparable = memo->wakeups && kernel->wakeups;
    bool same = memo->wakeups == kernel->wakeups && memo->cpu_ns == kernel->cpu_ns;
    memo->woke = comparable && !same;
    memo->unchanged = comparable && same && kernel->state != RUN_RUNNING;
    memo->thread = thread;
    memo->tid = thread->inner_tid;
    memo->cpu_ns = kernel->cpu_ns;
    memo->wakeups = kernel->wakeups;
    memo->looks++;
}

void memos_update(struct memos *memos, struct snapshot *snapshot)
{
    struct memos before = *memos;
    memos->count = snapshot->thread_count;
    memos->entries = xcalloc(memos->count, memos->entry_size);
    for (size_t i = 0, old = 0; i < memos->count; i++) {
        struct thread *thread = &snapshot->threads[i];
        while (old < before.count && entry_at(&before, old)->tid < thread->inner_tid)
            old++;
        if (old < before.count && entry_at(&before, old)->tid == thread->inner_tid)
            memcpy(entry_at(memos, i), entry_at(&before, old), memos->entry_size);
        observe(entry_at(memos, i), thread);
    }
    memos_deinit(&before);
}

void memos_deinit(struct memos *memos)
{
    free(memos->entries);
}
