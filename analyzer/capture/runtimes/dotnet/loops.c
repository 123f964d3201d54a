#include "capture/runtimes/dotnet/loops.h"

#include "capture/runtimes/dotnet/il.h"
#include "capture/runtimes/dotnet/names.h"

#include <stdio.h>

#define COLLECTIONS "System.Collections.*."
#define ITERATES COLLECTIONS "BlockingCollection.GetConsumingEnumerable"
#define TAKES COLLECTIONS "@(BlockingCollection.*Take|*Queue.*Dequeue|LinkedList.RemoveFirst)"
#define GIVES COLLECTIONS "@(BlockingCollection.*Add|*Queue.Enqueue)"

static bool find_take(struct arena *arena, struct definition method, uint32_t *field)
{
    const struct metadata *metadata = &method.assembly->metadata;
    struct cursor il = assembly_il(method.assembly, arena, method.token);
    bool takes = false;
    for (struct il_call call = {0}; il_next_call(metadata, il, &call);) {
        const char *name = method_name(arena, metadata, call.method);
        /* What is taken and then put back is a spare connection or the like, and no waiting work.
         */
        if (takes && matches(name, GIVES) && call.field == *field)
            return false;
        if (!takes &&
            (matches(name, ITERATES) || (matches(name, TAKES) && il_is_in_loop(il, call.offset)))) {
            *field = call.field;
            takes = true;
        }
    }
    return takes;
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

bool dotnet_loop_paces_itself(const struct dotnet_thread *thread)
{
    const struct runtime_thread *facts = thread->facts;
    const struct frame *caller = stack_culprit(facts->thread->stack);
    return facts->call && facts->call->kind == WAIT_CONDVAR && facts->thread->wait.expires &&
           caller && strcmp(caller->function, thread->loop.function) == 0;
}
