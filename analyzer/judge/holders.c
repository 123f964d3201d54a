#include "judge/holders.h"

#include "base/macros.h"

#include <string.h>

/* These bound the work where a hundred thousand coroutines wait on thousands of semaphores. The
 * holders of any further resource stay unknown. */
enum { MOST_RESOURCES = 64, MOST_SITES = 16 };

/* The lines of the user's code at which waiters ask for one resource. */
struct asking_sites {
    const struct frame *frames[MOST_SITES];
    size_t count;
};

static void add_site(struct asking_sites *sites, const struct frame *site)
{
    if (!site || site->library || !site->function || sites->count == MOST_SITES)
        return;
    FOR_EACH(known, sites->frames, sites->count)
        if ((*known)->line == site->line && strcmp((*known)->function, site->function) == 0)
            return;
    sites->frames[sites->count++] = site;
}

static bool is_past(const struct waiter *waiter, const struct queue *resource,
                    const struct frame *site)
{
    const struct stack *stack = waiter->thread->stack;
    for (size_t i = stack ? stack->depth : 0; i-- > 0;) {
        const struct frame *frame = &stack->frames[i];
        if (!frame->function || strcmp(frame->function, site->function) != 0)
            continue;
        bool asks_here = waiter->resource == resource && frame == stack_culprit(stack);
        return frame->line > site->line && !asks_here;
    }
    return false;
}

static void infer(struct scene *scene, struct queue *resource)
{
    const struct host *host = resource->host;
    struct asking_sites sites = {0};
    FOR_EACH(waiter, host->waiters, host->count)
        if (waiter->resource == resource)
            add_site(&sites, stack_culprit(waiter->thread->stack));
    resource->members = ARENA_ARRAY(scene->arena, struct waiter *, sites.count ? host->count : 0);
    FOR_EACH(waiter, host->waiters, host->count) {
        bool holds = false;
        FOR_EACH(site, sites.frames, sites.count)
            holds = holds || is_past(waiter, resource, *site);
        if (holds)
            resource->members[resource->count++] = waiter;
    }
    if (resource->count)
        resource->inferred_from = "the holders are further on in the function that takes a permit";
    size_t size = resource->resource->size;
    /* A semaphore may not know its size. Then these are taken for all of its holders only if every
     * one of them waits for it again, which is the case that matters. */
    bool all_ask_again = resource->count > 0;
    FOR_EACH(holder, resource->members, resource->count)
        all_ask_again &= (*holder)->resource == resource;
    resource->all_members_known = size ? resource->count >= size : all_ask_again;
}

void holders_infer(struct scene *scene)
{
    size_t tried = 0;
    for (struct queue *queue = scene->queues; queue; queue = queue->next)
        if (queue->resource && !queue->count && !queue->inferred_from &&
            !queue->all_members_known && tried++ < MOST_RESOURCES)
            infer(scene, queue);
}
