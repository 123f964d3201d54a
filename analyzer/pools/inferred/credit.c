#include "pools/inferred/credit.h"

#include "pools/inferred/families.h"
#include "pools/inferred/hints.h"
#include "pools/native/groups/anatomy.h"

static bool is_queue_descriptor(struct look_context *look, int fd)
{
    struct descriptor descriptor;
    return target_describe_fd(look->target, fd, &descriptor) &&
           (descriptor.kind == DESCRIPTOR_PIPE || descriptor.kind == DESCRIPTOR_EVENTFD ||
            descriptor.kind == DESCRIPTOR_LISTENER);
}

bool queue_is_ruled_out(const struct queue *queue, struct look_context *look)
{
    const struct muster *muster = &queue->muster;
    const struct shared_object *resource = muster->resource;
    uint64_t take = resource->takers->head->caller;
    if (resource->event == EVENT_READ || resource->event == EVENT_ACCEPT)
        return !is_queue_descriptor(look, (int)UNTAGGED(resource->subject));
    if (is_conjecture(resource))
        return !queue->named_count && !call_is_in_pool(look, take);
    if (queue->upstream || (muster->returns && !muster->keeps))
        return true;
    enum hint hint = hint_of_call(look, take);
    return hint == HINT_SUBMITS || hint == HINT_PUTS ||
           (hint == HINT_BORROWS && !call_is_in_pool(look, take));
}

bool queue_is_credible(const struct queue *queue, struct look_context *look,
                       const struct stack *stack)
{
    const struct muster *muster = &queue->muster;
    const struct family *takers = muster->resource->takers;
    if (queue_is_ruled_out(queue, look))
        return false;
    if (muster->resource->event == EVENT_READ || muster->resource->event == EVENT_ACCEPT)
        return true;

    struct anatomy anatomy = {0};
    anatomy_of(look, stack, &anatomy);
    /* Whether a wait for a semaphore blocked is not recorded. */
    bool has_idled =
        muster->resource->event == EVENT_LOCK ? takers->idle != NULL : muster->fed_live;
    bool experienced = has_idled || muster->returns || call_is_in_pool(look, takers->head->caller);
    /* Filled before its users were started, and taken from once: that may be connections too. */
    if (anatomy.task)
        return experienced || muster->fed_live || anatomy.named_as_pool;
    /* Many signals to one thread, or many broadcasts, may all mean the same thing. */
    return experienced && ((takers->size > 1 && muster->signals) || muster->expects);
}
