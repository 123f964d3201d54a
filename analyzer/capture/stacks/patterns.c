#include "capture/stacks/patterns.h"

#include "base/macros.h"

#include <utlist.h>

enum { MOST_PATTERN_BYTES = 256 << 10, MOST_PATTERNS_PER_SITE = 64 };

struct pattern {
    struct pattern *next;
    bool from_hook;
    size_t depth, first_guessed;
    struct step_up {
        struct site *site;
        uint64_t height; /* of its return address above the innermost stack pointer */
    } frames[];
};

/* Where a frame's size is not fixed, dead frames may lie just where another thread has live ones.
 */
static bool is_rigid(const struct trace *trace)
{
    for (size_t i = 0; i < trace->depth; i++)
        if (!trace->sites[i]->function.start || trace->sites[i]->returns_signal ||
            site_shape(trace->sites[i]).grows || (i && !trace->return_slots[i]))
            return false;
    return true;
}

void patterns_learn(struct sites *sites, const struct trace *trace)
{
    size_t bytes = sizeof(struct pattern) + trace->depth * sizeof(struct step_up);
    if (trace->end != TRACE_COMPLETE || trace->depth > INNER_FRAMES || trace->hook ||
        trace->is_inexact || sites->pattern_bytes + bytes > MOST_PATTERN_BYTES || !is_rigid(trace))
        return;
    struct pattern *pattern;
    int count;
    LL_COUNT(trace->sites[0]->patterns, pattern, count);
    if (count == MOST_PATTERNS_PER_SITE)
        return;
    sites->pattern_bytes += bytes;
    pattern = arena_alloc(&sites->arena, 1, bytes);
    pattern->from_hook = trace->from_hook;
    pattern->depth = trace->depth;
    pattern->first_guessed = trace->first_guessed;
    for (size_t i = 0; i < trace->depth; i++)
        pattern->frames[i] =
            (struct step_up){trace->sites[i], trace->return_slots[i] - trace->first_sp};
    LL_PREPEND(trace->sites[0]->patterns, pattern);
}

static bool fits(const struct pattern *pattern, struct stack_memory *stack, uint64_t sp)
{
    uint64_t return_address;
    FOR_EACH(frame, pattern->frames + 1, pattern->depth - 1)
        if (!stack_memory_read(stack, sp + frame->height, &return_address, sizeof return_address) ||
            plain_code_address(return_address) - 1 != frame->site->address)
            return false;
    return true;
}

bool patterns_match(struct sites *sites, struct stack_memory *stack,
                    const struct registers *registers, bool from_hook, struct trace *trace)
{
    const struct site *innermost = sites_at(sites, registers->values[REGISTER_PC]);
    const struct pattern *pattern = innermost ? innermost->patterns : NULL;
    while (pattern && (pattern->from_hook != from_hook ||
                       !fits(pattern, stack, registers->values[REGISTER_SP])))
        pattern = pattern->next;
    if (!pattern)
        return false;
    for (size_t i = 0; i < pattern->depth; i++)
        trace->sites[i] = pattern->frames[i].site;
    trace->depth = pattern->depth;
    trace->first_guessed = pattern->first_guessed;
    trace->end = TRACE_COMPLETE;
    trace->from_hook = from_hook;
    trace->is_inexact = false;
    trace->hook = 0;
    return true;
}
