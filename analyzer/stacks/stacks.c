#include "stacks/stacks.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "stacks/frames.h"

#include <libiberty/libiberty.h>

enum { ATTEMPTS = 3 };

struct stacks {
    struct target *target;
    struct store store;
    struct sites sites;
    /* Room to work in. */
    struct stack_memory memory;
    struct trace trace;
    UT_array frames;
};

struct stacks *stacks_open(struct target *target, const char *const *debug_dirs)
{
    static const UT_icd frame_icd = {.sz = sizeof(struct frame)};
    struct stacks *stacks = XNEW(struct stacks);
    stacks->target = target;
    store_init(&stacks->store);
    sites_init(&stacks->sites, (struct debug_search){target, debug_dirs}, &stacks->store);
    utarray_init(&stacks->frames, &frame_icd);
    return stacks;
}

void stacks_close(struct stacks *stacks)
{
    if (!stacks)
        return;
    utarray_done(&stacks->frames);
    sites_deinit(&stacks->sites);
    store_deinit(&stacks->store);
    free(stacks);
}

const char *stacks_trouble(const struct stacks *stacks)
{
    const char *message = stacks->sites.layout.trouble.message;
    return *message ? message : NULL;
}

/* A stack that breaks off may run through a library that was loaded since the map was read. */
static void trace_from(struct stacks *stacks, struct registers registers)
{
    sites_update(&stacks->sites, false);
    trace_stack(&stacks->sites, &stacks->memory, registers, &stacks->trace);
    if (stacks->trace.end != TRACE_BROKEN)
        return;
    sites_update(&stacks->sites, true);
    trace_stack(&stacks->sites, &stacks->memory, registers, &stacks->trace);
}

static void trace_from_hook(struct stacks *stacks, uint64_t hook_frame)
{
    struct frame_link link = {0};
    stack_memory_read(&stacks->memory, hook_frame, &link, sizeof link);
    trace_from(stacks, registers_of_caller(hook_frame, link));
}

static void trace_from_kernel(struct stacks *stacks, const struct kernel_state *kernel)
{
    struct registers registers = {0};
    registers_set(&registers, REGISTER_SP, kernel->sp);
    registers_set(&registers, REGISTER_PC, kernel->pc - (kernel->syscall >= 0));
    trace_from(stacks, registers);
}

static const struct stack *name_trace(struct stacks *stacks, struct hook_call call)
{
    UT_array *frames = &stacks->frames;
    utarray_clear(frames);
    frames_of_trace(&stacks->sites, &stacks->trace, call, frames);
    return store_stack(&stacks->store, (struct stack){utarray_front(frames), utarray_len(frames)});
}

/* The call names the hook, unless it went through a pointer. Then the frames inside it do. */
static uint64_t find_hook(struct stacks *stacks, const struct thread *thread)
{
    const struct site *caller = trace_site(&stacks->trace, 0);
    if (!caller || !thread->kernel.pc ||
        (caller->callee && sites_detour(&stacks->sites, caller->callee, ARRIVAL_ANY_HOOK)->arrival))
        return 0;
    size_t after;
    trace_from_kernel(stacks, &thread->kernel);
    uint64_t hook = trace_innermost_hook(&stacks->trace, &after);
    trace_from_hook(stacks, thread->hook_frame);
    return hook;
}

/* Leaves a trace, not yet named: naming may load files, which gives the thread time to move. */
static struct hook_call trace_in_place(struct stacks *stacks, const struct thread *thread)
{
    stack_memory_reset(&stacks->memory, stacks->target, (struct code){0});
    if (!thread->hook_frame) {
        trace_from_kernel(stacks, &thread->kernel);
        return (struct hook_call){0};
    }
    trace_from_hook(stacks, thread->hook_frame);
    return (struct hook_call){true, find_hook(stacks, thread)};
}

static bool has_stood_still(struct stacks *stacks, const struct thread *thread)
{
    struct thread now = {.tid = thread->tid};
    return thread->kernel.state != RUN_RUNNING && target_time_thread(stacks->target, &now) &&
           now.kernel.wakeups == thread->kernel.wakeups;
}

static bool is_same_wait(const struct kernel_state *before, const struct kernel_state *now)
{
    return !before->sp || (before->sp == now->sp && before->pc == now->pc);
}

/* A thread that polls has always moved since it was inspected, but is soon back in the same wait.
 */
static const struct stack *unwind_waiting(struct stacks *stacks, const struct thread *thread)
{
    struct thread now = *thread;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (attempt && !target_inspect_thread(stacks->target, NULL, &now))
            break;
        if (now.kernel.state == RUN_RUNNING || !is_same_wait(&thread->kernel, &now.kernel) ||
            (now.hook_frame ? now.hook_frame < now.kernel.sp : !now.kernel.pc))
            continue;
        struct hook_call call = trace_in_place(stacks, &now);
        if (has_stood_still(stacks, &now))
            return name_trace(stacks, call);
    }
    return NULL;
}

static const struct stack *unwind_captured(struct stacks *stacks, const struct thread *thread)
{
    struct capture capture;
    if (!target_capture_thread(stacks->target, thread->tid, &capture))
        return NULL;
    SCOPED_FREE uint8_t *copy = capture.stack;
    stack_memory_reset(&stacks->memory, stacks->target,
                       (struct code){copy, capture.stack_size, capture.stack_address});
    uint64_t *pc = &capture.registers.values[REGISTER_PC];
    *pc -= thread->kernel.syscall >= 0 && thread->kernel.pc == *pc;
    trace_from(stacks, capture.registers);
    return name_trace(stacks, (struct hook_call){0});
}

const struct stack *stacks_of_thread(struct stacks *stacks, const struct thread *thread)
{
    if (!target_is_live(stacks->target))
        return unwind_captured(stacks, thread);
    const struct stack *stack = unwind_waiting(stacks, thread);
    if (stack && stacks->trace.first_guessed == SIZE_MAX && stacks->trace.end != TRACE_BROKEN)
        return stack;
    /* Stopping a thread can make its call fail, so it is kept for when it tells us more. */
    const struct stack *exact = unwind_captured(stacks, thread);
    return exact ? exact : stack;
}

const struct stack *stacks_of_copy(struct stacks *stacks, uint64_t hook_frame, const void *bytes,
                                   size_t size)
{
    stack_memory_reset(&stacks->memory, NULL, (struct code){bytes, size, hook_frame});
    trace_from_hook(stacks, hook_frame);
    return name_trace(stacks, (struct hook_call){.made = true});
}

static struct site *find_site(struct stacks *stacks, uint64_t address)
{
    sites_update(&stacks->sites, false);
    struct site *site = sites_at(&stacks->sites, address);
    if (site || !address)
        return site;
    sites_update(&stacks->sites, true);
    return sites_at(&stacks->sites, address);
}

const struct stack *stacks_of_call(struct stacks *stacks, uint64_t return_address)
{
    struct site *site = return_address ? find_site(stacks, return_address - 1) : NULL;
    if (!site || !site->loaded)
        return NULL;
    return site->loaded->module.owner == OWNER_HOOKS ? NULL : site_frames(site);
}

const char *stacks_function_at(struct stacks *stacks, uint64_t address)
{
    struct site *site = find_site(stacks, address);
    if (!site || !site->loaded || site->loaded->module.owner == OWNER_HOOKS)
        return NULL;
    const struct stack *named = site_frames(site);
    return named->frames[named->depth - 1].function;
}

uint64_t stacks_find_symbol(struct stacks *stacks, const struct mapping *mapping, const char *name,
                            const char *source_file)
{
    sites_update(&stacks->sites, false);
    struct loaded_module *loaded =
        mapping ? layout_module_at(&stacks->sites.layout, mapping->start) : NULL;
    uint64_t address = loaded ? module_find_symbol(&loaded->module, name, source_file) : 0;
    return address ? loaded->bias + address : 0;
}
