#include "capture/stacks/stacks.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/stacks/call_chain.h"
#include "capture/stacks/frames.h"
#include "capture/stacks/tracer.h"

#include <libiberty/libiberty.h>

enum { MOST_STACK_BYTES = 2 << 20 };
_Static_assert(CHAIN_FRAMES == INNER_FRAMES + OUTER_FRAMES, "a chain holds a whole trace");

/* What stopping a thread showed, so that it is stopped only once in the same wait. */
struct exact_stack {
    uint64_t key; /* a hash of its stack pointer and of the stack that was guessed */
    const struct stack *stack;
    UT_hash_handle hh;
};

struct stacks {
    struct target *target;
    struct store lasting; /* bounded by the size of the code */
    struct store passing; /* a recursive program has no end of different stacks */
    struct exact_stack *exact;
    struct tracer tracer;
    UT_array frames; /* room to work in */
};

struct stacks *stacks_open(struct target *target, const char *const *debug_dirs)
{
    static const UT_icd frame_icd = {.sz = sizeof(struct frame)};
    struct stacks *stacks = XNEW(struct stacks);
    stacks->target = target;
    stacks->exact = NULL;
    stacks->tracer.trace.registers = NULL;
    store_init(&stacks->lasting);
    store_init(&stacks->passing);
    sites_init(&stacks->tracer.sites, (struct debug_search){target, debug_dirs}, &stacks->lasting);
    target_set_file_reader(target, layout_read_file, &stacks->tracer.sites.layout);
    utarray_init(&stacks->frames, &frame_icd);
    return stacks;
}

static void forget_passing(struct stacks *stacks)
{
    HASH_CLEAR(hh, stacks->exact);
    store_deinit(&stacks->passing);
}

void stacks_close(struct stacks *stacks)
{
    if (!stacks)
        return;
    target_set_file_reader(stacks->target, NULL, NULL);
    utarray_done(&stacks->frames);
    sites_deinit(&stacks->tracer.sites);
    forget_passing(stacks);
    store_deinit(&stacks->lasting);
    free(stacks);
}

void stacks_trim(struct stacks *stacks)
{
    if (stacks->passing.stack_bytes + HASH_COUNT(stacks->exact) * sizeof *stacks->exact <
        MOST_STACK_BYTES)
        return;
    forget_passing(stacks);
    store_init(&stacks->passing);
}

const char *stacks_trouble(const struct stacks *stacks)
{
    const char *message = stacks->tracer.sites.layout.trouble.message;
    return *message ? message : NULL;
}

static const struct stack *name_trace(struct stacks *stacks)
{
    UT_array *frames = &stacks->frames;
    utarray_clear(frames);
    frames_of_trace(&stacks->tracer.sites, &stacks->tracer.trace, frames);
    return store_stack(&stacks->passing,
                       (struct stack){utarray_front(frames), utarray_len(frames)});
}

static const struct stack *captured_stack(struct stacks *stacks, const struct thread *thread)
{
    return tracer_capture(&stacks->tracer, thread) ? name_trace(stacks) : NULL;
}

static const struct stack *confirm(struct stacks *stacks, const struct thread *thread,
                                   const struct stack *guessed)
{
    struct exact_stack *exact;
    struct exact_stack wanted = {.key = hash_number(stack_hash(guessed), thread->kernel.sp)};
    HASH_FIND(hh, stacks->exact, &wanted.key, sizeof wanted.key, exact);
    if (exact)
        return exact->stack;
    wanted.stack = captured_stack(stacks, thread);
    /* A thread that polls may have been caught elsewhere. */
    if (!wanted.stack || wanted.stack->frames->offset != guessed->frames->offset)
        return guessed;
    exact = ARENA_NEW(&stacks->passing.arena, struct exact_stack);
    *exact = wanted;
    HASH_ADD(hh, stacks->exact, key, sizeof exact->key, exact);
    return exact->stack;
}

/* Stopping a thread can make its call fail, so even if allowed it is kept for when it tells more.
 */
const struct stack *stacks_of_thread(struct stacks *stacks, const struct thread *thread)
{
    if (!target_is_live(stacks->target) || !tracer_peek(&stacks->tracer, thread))
        return captured_stack(stacks, thread);
    const struct trace *trace = &stacks->tracer.trace;
    const struct stack *stack = name_trace(stacks);
    bool sure = trace->first_guessed == SIZE_MAX && trace->end != TRACE_BROKEN;
    return sure || !stack ? stack : confirm(stacks, thread, stack);
}

const struct stack *stacks_of_copy(struct stacks *stacks, uint64_t hook_frame, const void *bytes,
                                   size_t size)
{
    tracer_read_copy(&stacks->tracer, (struct code){bytes, size, hook_frame});
    return name_trace(stacks);
}

static struct site *find_site(struct stacks *stacks, uint64_t address)
{
    sites_update(&stacks->tracer.sites, false);
    struct site *site = sites_at(&stacks->tracer.sites, address);
    if (site || !address)
        return site;
    sites_update(&stacks->tracer.sites, true);
    return sites_at(&stacks->tracer.sites, address);
}

const struct stack *stacks_of_call(struct stacks *stacks, uint64_t return_address)
{
    struct site *site = return_address ? find_site(stacks, return_address - 1) : NULL;
    if (!site || !site->loaded)
        return NULL;
    return site_is_hook(site) ? NULL : site_frames(site);
}

const char *stacks_function_at(struct stacks *stacks, uint64_t address)
{
    struct site *site = find_site(stacks, address);
    if (!site || !site->loaded || site_is_hook(site))
        return NULL;
    return site_function(site);
}

const char *stacks_symbol_at(struct stacks *stacks, uint64_t address)
{
    struct site *site = find_site(stacks, address);
    if (!site || !site->loaded)
        return NULL;
    return module_function_at(&site->loaded->module, address - site->loaded->bias);
}

uint64_t stacks_entry_of(struct stacks *stacks, const struct frame *frame)
{
    struct sites *sites = &stacks->tracer.sites;
    sites_update(sites, false);
    const struct loaded_module *loaded = sites->layout.modules;
    while (loaded && loaded->module.path != frame->module)
        loaded = loaded->next;
    const struct site *site = loaded ? sites_at(sites, loaded->bias + frame->offset) : NULL;
    return site && site->function.start ? site->function.start - loaded->bias : 0;
}

/* musl starts a thread in two frames, as glibc does. But the inner one never returns, so nothing
 * shows the way to the outer. */
static bool lacks_outermost_frame(const struct trace *trace)
{
    if (trace->depth < 2)
        return false;
    const struct site *last = trace_site(trace, trace->depth - 1);
    return last->loaded == trace->sites[0]->loaded && !last->function.start &&
           trace_site(trace, trace->depth - 2)->function.start;
}

static bool chain_of_trace(const struct trace *trace, struct call_chain *chain)
{
    chain->depth = 0;
    chain->hash = HASH_SEED;
    for (size_t i = 0; i < trace->depth; i++) {
        const struct site *site = trace_site(trace, i);
        if (!site)
            continue;
        if (trace->registers)
            chain->registers[chain->depth] = trace->registers[trace_slot(i)];
        chain->calls[chain->depth++] = (struct chain_call){site->address + 1, site->function.start,
                                                           site->is_computed, site_is_hook(site)};
        chain->hash = hash_number(chain->hash, site->address);
    }
    if (lacks_outermost_frame(trace) && chain->depth < CHAIN_FRAMES) {
        chain->calls[chain->depth] = chain->calls[chain->depth - 1];
        if (trace->registers)
            chain->registers[chain->depth] = chain->registers[chain->depth - 1];
        chain->depth++;
    }
    return trace->end != TRACE_BROKEN && chain->depth;
}

bool stacks_call_chain(struct stacks *stacks, const struct thread *thread, struct call_chain *chain)
{
    bool traced = target_is_live(stacks->target) ? tracer_peek(&stacks->tracer, thread)
                                                 : tracer_capture(&stacks->tracer, thread);
    chain->registers = NULL;
    return traced && chain_of_trace(&stacks->tracer.trace, chain);
}

bool stacks_unwind_registers(struct stacks *stacks, struct registers innermost, struct code copy,
                             struct arena *arena, struct call_chain *chain)
{
    struct registers by_slot[CHAIN_FRAMES];
    struct trace *trace = &stacks->tracer.trace;
    trace->registers = by_slot;
    tracer_unwind(&stacks->tracer, innermost, copy);
    chain->registers = ARENA_ARRAY(arena, struct registers, MIN(trace->depth + 1, CHAIN_FRAMES));
    bool sound = chain_of_trace(trace, chain) && !trace->is_inexact;
    trace->registers = NULL;
    return sound;
}

struct code stacks_function_code(struct stacks *stacks, uint64_t address)
{
    const struct site *site = find_site(stacks, address);
    return site && site->function.start ? site_code(site) : (struct code){0};
}

bool stacks_has_section(struct stacks *stacks, const struct mapping *mapping, const char *name)
{
    sites_update(&stacks->tracer.sites, false);
    struct loaded_module *loaded = layout_module_at(&stacks->tracer.sites.layout, mapping->start);
    return loaded && binary_section(&loaded->module.binary, name);
}

uint64_t stacks_find_export(struct stacks *stacks, const char *name)
{
    sites_update(&stacks->tracer.sites, false);
    return layout_find_export(&stacks->tracer.sites.layout, name, false);
}

uint64_t stacks_find_symbol(struct stacks *stacks, const struct mapping *mapping, const char *name,
                            const char *source_file)
{
    sites_update(&stacks->tracer.sites, false);
    struct loaded_module *loaded =
        mapping ? layout_module_at(&stacks->tracer.sites.layout, mapping->start) : NULL;
    uint64_t address = loaded ? module_find_symbol(&loaded->module, name, source_file) : 0;
    return address ? loaded->bias + address : 0;
}
