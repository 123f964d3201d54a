#include "capture/dryrun/task_names.h"

#include "base/macros.h"
#include "capture/dryrun/queue.h"

#include <utlist.h>

enum { STEPPED_TASKS = MOST_EFFECTS / (STEPS_PER_TASK + 1) };

static const struct frame *own_frame(const struct stack *stack)
{
    const struct frame *frame = stack_culprit(stack);
    return frame && !frame->library && frame->function ? frame : NULL;
}

static const struct stack *frames_at(struct dry_run *dry, uint64_t address)
{
    return stacks_of_call(dry->look->stacks, address + 1);
}

static void add_tasks(struct dry_run *dry, struct origin **origins, const struct stack *site,
                      int64_t count)
{
    struct origin *origin;
    DL_SEARCH_SCALAR(*origins, origin, site, site);
    if (!origin && stack_culprit(site)) {
        origin = ARENA_NEW(&dry->look->snapshot->arena, struct origin);
        origin->site = site;
        origin->function = stack_culprit(site)->function;
        DL_APPEND(*origins, origin);
    }
    if (origin)
        origin->count += count;
}

/* A dispatch often leads to a library's wrapper, which is the same for every task. Then the task is
 * the first code of the user's own that the wrapper comes to. */
static void name_by_stepping(struct dry_run *dry, struct guest *worker, struct origin **origins)
{
    struct run_request request;
    sandbox_reset(&dry->sandbox);
    if (!worker_request(dry, worker, 1, DISPATCH_STEP, STEPPED_TASKS, &request))
        return;
    const struct run_result *result = sandbox_run(&dry->sandbox, &request);
    bool is_named = true;
    FOR_EACH(effect, result->effects, result->effect_count) {
        is_named &= effect->kind != EFFECT_TOOK;
        if (is_named || effect->kind < EFFECT_TOOK)
            continue;
        const struct stack *site = frames_at(dry, effect->subject);
        is_named = own_frame(site);
        if (is_named)
            add_tasks(dry, origins, site, 1);
    }
}

static int compare_counts(const struct origin *a, const struct origin *b)
{
    return (a->count < b->count) - (a->count > b->count);
}

struct origin *name_queued_tasks(struct dry_run *dry, struct thread *worker)
{
    struct guest *guest = guest_of(dry, worker);
    struct run_request request;
    sandbox_reset(&dry->sandbox);
    if (!guest || !worker_request(dry, guest, 1, DISPATCH_SKIP, TRAPPED_TAKES, &request))
        return NULL;
    struct origin *by_target = NULL, *by_steps = NULL;
    bool all_are_own = true;
    const struct run_result *result = sandbox_run(&dry->sandbox, &request);
    FOR_EACH(target, result->targets, MOST_TARGETS) {
        const struct stack *site = target->count ? frames_at(dry, target->address) : NULL;
        all_are_own &= !target->count || own_frame(site);
        add_tasks(dry, &by_target, site, target->count);
    }
    if (!all_are_own)
        name_by_stepping(dry, guest, &by_steps);
    struct origin *origins = by_steps ? by_steps : by_target;
    DL_SORT(origins, compare_counts);
    return origins;
}
