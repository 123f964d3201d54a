#include "capture/runtimes/dotnet/loops.h"

#include "capture/runtimes/dotnet/il.h"
#include "capture/runtimes/dotnet/names.h"

#include <stdio.h>

#define COLLECTIONS "System.Collections.*."
#define ITERATES COLLECTIONS "BlockingCollection.GetConsumingEnumerable"
#define TAKES COLLECTIONS "@(BlockingCollection.*Take|*Queue.*Dequeue|LinkedList.RemoveFirst)"
#define GIVES COLLECTIONS "@(BlockingCollection.*Add|*Queue.Enqueue)"

enum { MAX_QUEUE_CALLS = 16 };

static bool find_take(struct arena *arena, struct definition method, uint32_t *field)
{
    const struct metadata *metadata = &method.assembly->metadata;
    struct cursor il = assembly_il(method.assembly, arena, method.token);
    struct queue_call calls[MAX_QUEUE_CALLS];
    size_t count = 0;
    for (struct il_call call = {0}; count < MAX_QUEUE_CALLS && il_next_call(metadata, il, &call);) {
        const char *name = method_name(arena, metadata, call.method);
        if (matches(name, ITERATES) || (matches(name, TAKES) && il_is_in_loop(il, call.offset)))
            calls[count++] =
                (struct queue_call){QUEUE_TAKE, il_receiver(arena, metadata, il, call)};
        else if (count && matches(name, GIVES))
            calls[count++] =
                (struct queue_call){QUEUE_GIVE, il_receiver(arena, metadata, il, call)};
    }
    const struct queue_call *take = loop_take_of_work(calls, count);
    *field = take ? take->queue : 0;
    return take;
}

void dotnet_find_loop(struct arena *arena, const struct sampled_stack *stack,
                      struct dotnet_loop *loop)
{
    *loop = (struct dotnet_loop){0};
    FOR_EACH(method, stack->outer_methods, MAX_OUTER_METHODS) {
        uint32_t field = 0;
        if (!method->token || !find_take(arena, *method, &field))
            continue;
        snprintf(loop->function, sizeof loop->function, "%s",
                 method_name(arena, &method->assembly->metadata, method->token));
        loop->field = (struct definition){method->assembly, field};
        return;
    }
}

struct collection_search {
    struct heap *heap;
    const char *field;
    uint64_t slot;
};

/* The slot may hold the collection's owner, or its enumerator. For one in a variable, itself. */
static struct object collection_behind(struct heap *heap, uint64_t slot, const char *field)
{
    struct object object = object_behind(heap, slot);
    const struct object candidates[] = {object_get(object, field), object_get(object, "<>4__this"),
                                        *field ? object_at(heap, 0) : object};
    FOR_EACH(candidate, candidates, COUNT_OF(candidates))
        if (is_collection(*candidate))
            return *candidate;
    return object_at(heap, 0);
}

/* The outermost counts: those further in may belong to a task. */
static bool try_slot(void *context, uint64_t slot, uint64_t word)
{
    (void)word;
    struct collection_search *search = context;
    if (collection_behind(search->heap, slot, search->field).type)
        search->slot = slot;
    return true;
}

struct object dotnet_find_collection(struct clr *clr, struct dotnet_thread *thread)
{
    struct heap *heap = &clr->heap;
    struct dotnet_loop *loop = &thread->loop;
    if (!*loop->function)
        return object_at(heap, 0);
    bool is_own_field = token_table(loop->field.token) == TABLE_FIELD;
    struct object in_static =
        object_behind(heap, is_own_field ? clr_static_of(clr, loop->field) : 0);
    if (is_collection(in_static))
        return in_static;

    /* A MemberRef has its name in the same column as a Field. */
    const char *field =
        metadata_text(&loop->field.assembly->metadata, loop->field.token, FIELD_NAME);
    const struct thread *native = thread->facts->thread;
    if (!collection_behind(heap, loop->slot, field).type &&
        loop->searched_wakeups != native->kernel.wakeups) {
        struct collection_search search = {heap, field, 0};
        dotnet_scan_stack(heap, native, try_slot, &search);
        loop->slot = search.slot;
        loop->searched_wakeups = native->kernel.wakeups;
    }
    return collection_behind(heap, loop->slot, field);
}
