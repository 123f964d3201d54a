#include "capture/hazards/helping.h"

#include "base/macros.h"
#include "capture/hazards/stack_words.h"
#include "capture/stacks/call_chain.h"

#include <string.h>

static bool is_same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* How many frames, inlined ones included, lead to the function in which two stacks part. */
static size_t parting_depth(const struct stack *a, const struct stack *b)
{
    size_t depth = 0;
    while (depth < MIN(a->depth, b->depth)) {
        const struct frame *x = &a->frames[a->depth - 1 - depth];
        const struct frame *y = &b->frames[b->depth - 1 - depth];
        if (x->function != y->function && !is_same_text(x->function, y->function))
            break;
        depth++;
        if (x->line != y->line)
            break;
    }
    return MAX(depth, 1);
}

/* The pool's code is in the file of its loop, and a library's is in the files beside that too. */
static bool has_pool_code(const struct frame *frames, size_t count, const struct frame *loop)
{
    const char *name = loop->library ? strrchr(loop->file, '/') : NULL;
    FOR_EACH(frame, frames, count) {
        if (is_same_text(frame->file, loop->file))
            return true;
        if (name && frame->file && !strncmp(frame->file, loop->file, name - loop->file) &&
            strrchr(frame->file, '/') == frame->file + (name - loop->file))
            return true;
    }
    return false;
}

static bool is_computed(const struct call_operand *call)
{
    return call->base >= 0 || call->index >= 0;
}

static bool has_computed_call(struct code code)
{
    for (struct call_operand call; code.size;)
        if (take_call(&code, &call) && is_computed(&call))
            return true;
    return false;
}

/* `inlined` are the frames between the task's own and the call. Where the pool and the task are in
 * one file, the file says nothing, and a call through a pointer is the sign of running a task. */
static bool may_run_task(struct stacks *stacks, const struct call_operand *call,
                         struct stack inlined, const struct frame *loop, bool shares_file)
{
    uint64_t target = is_computed(call) || call->through_memory ? 0 : (uint64_t)call->offset;
    const struct stack *callee = target ? stacks_of_call(stacks, target + 1) : NULL;
    if (!has_pool_code(inlined.frames, inlined.depth, loop) &&
        !(callee && has_pool_code(callee->frames, callee->depth, loop)))
        return false;
    return !shares_file || !target || has_computed_call(stacks_function_code(stacks, target));
}

bool waiter_may_help(const struct hazard_candidate *candidate)
{
    struct stacks *stacks = candidate->look->stacks;
    const struct stack *wait = candidate->stacks[MOMENT_WAIT];
    const struct stack *submit = candidate->stacks[MOMENT_SUBMIT];
    const struct stack *idle = candidate->stacks[MOMENT_SPARE_IDLE];
    if (!idle)
        return false;
    size_t depth = parting_depth(submit, wait), level = 0;
    const struct frame *loop = &wait->frames[wait->depth - parting_depth(idle, wait)];
    const struct frame *task = &wait->frames[wait->depth - depth];
    if (!loop->file || !task->file)
        return false;
    bool shares_file = is_same_text(loop->file, task->file);
    if (!shares_file && has_pool_code(wait->frames, task - wait->frames, loop))
        return true;

    while (level + 1 < depth && task[level].inlined)
        level++;
    uint64_t address =
        return_address_of(candidate->look->target, &candidate->latch->stacks[MOMENT_WAIT], task);
    struct call_operand call;
    for (struct code code = stacks_function_code(stacks, address - 1); address && code.size;) {
        const struct stack *site =
            take_call(&code, &call) ? stacks_of_call(stacks, code.address) : NULL;
        const struct frame *own =
            site && site->depth > level ? &site->frames[site->depth - 1 - level] : NULL;
        if (own && is_same_text(own->function, task->function) &&
            own->line > submit->frames[submit->depth - depth].line && own->line <= task->line &&
            may_run_task(stacks, &call, (struct stack){site->frames, own - site->frames}, loop,
                         shares_file))
            return true;
    }
    return false;
}
