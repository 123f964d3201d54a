#include "capture/runtimes/dotnet/process.h"

#include "processor.h"

int64_t dotnet_walk_queue(struct dotnet_process *process, const struct work_queue *queue,
                          void (*visit)(void *context, struct object object), void *context,
                          int64_t limit)
{
    struct clr *clr = &process->clr;
    if (!process->tail_at) {
        process->head_at = clr_offset_in_struct(clr, "PaddedHeadAndTail", "Head");
        process->tail_at = clr_offset_in_struct(clr, "PaddedHeadAndTail", "Tail");
    }
    struct queue_walk walk = {clr, process->head_at, process->tail_at, visit, context, limit, 0};
    if (queue == process->pool_queue)
        thread_pool_walk(&process->thread_pool, &walk);
    else
        walk_collection(&walk, object_at(&clr->heap, queue->address));
    return walk.count;
}

int64_t dotnet_collection_length(struct dotnet_process *process, struct object collection)
{
    return dotnet_walk_queue(process, &(struct work_queue){.address = collection.address}, NULL,
                             NULL, 0);
}

bool dotnet_has_other_way(struct object promise)
{
    return object_is(promise, "@(*WhenAny*|CompleteOnInvokePromise*|CancellationPromise*)");
}

void dotnet_scan_stack(struct heap *heap, const struct thread *thread,
                       bool (*visit)(void *context, uint64_t slot, uint64_t word), void *context)
{
    enum { SCANNED_PAGES = 8, NEARBY_BYTES = 1 << 20 };
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    uint64_t start = thread->kernel.sp & ~(sizeof *words - 1), at = start;
    for (int page = 0; page < SCANNED_PAGES; page++) {
        size_t size = PAGE_BYTES - at % PAGE_BYTES;
        if (!target_read(heap->target, at, words, size))
            return;
        for (const uint64_t *word = words; word < words + size / sizeof *words;
             word++, at += sizeof *word) {
            bool is_on_stack = *word + NEARBY_BYTES - start < 2 * (uint64_t)NEARBY_BYTES;
            if (*word > UINT32_MAX && *word % sizeof *word == 0 && !is_on_stack &&
                !visit(context, at, *word))
                return;
        }
    }
}
