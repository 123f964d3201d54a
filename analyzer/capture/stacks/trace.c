#include "capture/stacks/trace.h"

#include "base/macros.h"

/* How far above its fixed part a frame may end: with alloca, and with only pushed arguments. */
enum { LARGEST_GROWTH = 1 << 20, LARGEST_SLACK = 1 << 10 };
enum { LARGEST_LIBC_FRAMES = 8 << 10 };

struct stack_walk {
    struct sites *sites;
    struct stack_memory *stack;
    bool guessing_fp;
};

size_t trace_slot(size_t index)
{
    return index < INNER_FRAMES ? index : INNER_FRAMES + (index - INNER_FRAMES) % OUTER_FRAMES;
}

struct site *trace_site(const struct trace *trace, size_t index)
{
    bool kept = index < INNER_FRAMES || index + OUTER_FRAMES >= trace->depth;
    return index < trace->depth && kept ? trace->sites[trace_slot(index)] : NULL;
}

uint64_t trace_innermost_hook(const struct trace *trace, size_t *caller)
{
    /* Inside the hook there is only the real function, in the one library that defines it. */
    const struct site *site;
    size_t index = 0;
    for (; (site = trace_site(trace, index)) && !site_is_hook(site); index++)
        if (!site->loaded || site->loaded != trace->sites[0]->loaded ||
            site->loaded->module.owner != OWNER_RUNTIME)
            return 0;
    while (site_is_hook(trace_site(trace, index + 1)))
        site = trace_site(trace, ++index);
    *caller = index + 1;
    return site ? site->function.start : 0;
}

static struct site *site_of(struct stack_walk *walk, const struct registers *registers)
{
    return sites_at(walk->sites, registers->values[REGISTER_PC]);
}

static enum step step_out_of_signal(struct stack_walk *walk, struct registers *registers)
{
    struct registers interrupted = {.known = REGISTERS_ALL};
    if (!stack_memory_read(walk->stack, registers->values[REGISTER_SP] + SIGNAL_REGISTERS_AT,
                           interrupted.values, sizeof interrupted.values))
        return STEP_FAILED;
    *registers = interrupted;
    return STEP_DONE;
}

/* Leaves the registers as they were unless the step is done. */
static enum step step_by_rules(struct stack_walk *walk, const struct site *site,
                               struct registers *registers)
{
    if (site->returns_signal && SIGNAL_REGISTERS_AT)
        return step_out_of_signal(walk, registers);
    struct registers caller = *registers;
    enum step step = unwinder_step(walk->sites->unwinder, site->loaded, walk->stack, &caller,
                                   site->returns_signal ? REGISTERS_ALL : REGISTERS_KEPT_BY_CALLS);
    if (step != STEP_DONE)
        return step;
    /* A signal stops a thread at an instruction, not after a call, and may change its stack. */
    if (!site->returns_signal) {
        /* Only an innermost frame, as that of vfork, can have its return address in a register. */
        bool is_innermost = HAS_LINK_REGISTER ? registers_have(registers, REGISTER_RETURN)
                                              : registers->known == REGISTERS_ALL;
        size_t least_frame = is_innermost ? 0 : WORD_BYTES;
        if (caller.values[REGISTER_SP] < registers->values[REGISTER_SP] + least_frame)
            return STEP_FAILED;
        caller.values[REGISTER_PC]--;
    }
    *registers = caller;
    return STEP_DONE;
}

/* Memory from alloca covers the frames of calls that the function made before. Such a frame leads
 * back into the same function, as it was when it had not grown yet. */
static bool is_own_past(struct site *guessed, const struct site *site,
                        const struct registers *registers)
{
    return site->function.start == guessed->function.start && site_shape(guessed).grows &&
           registers->values[REGISTER_FP] - registers->values[REGISTER_SP] ==
               site_shape(guessed).fixed_bytes;
}

static bool calls_ruleless_code(struct stack_walk *walk, const struct site *site)
{
    const struct site *callee = site->callee ? sites_at(walk->sites, site->callee) : NULL;
    return callee && !callee->function.start;
}

static bool guess_frame_pointer(struct stack_walk *walk, struct site *site,
                                struct registers *registers);

/* Whether the frames from guessed registers on hold together to the end of the stack. */
static bool chain_holds(struct stack_walk *walk, struct site *guessed, struct registers registers)
{
    for (struct site *site = guessed; site->function.start;) {
        enum step step = step_by_rules(walk, site, &registers);
        if (step == STEP_NEEDS_FP && !walk->guessing_fp)
            return guess_frame_pointer(walk, site, &registers);
        /* Back in the same function, a stale frame pointer may lead to a zero, as if to the end. */
        if (step != STEP_DONE)
            return step == STEP_OUTERMOST && site->function.start != guessed->function.start;
        struct site *caller = site_of(walk, &registers);
        if (!caller || is_own_past(guessed, caller, &registers) ||
            calls_ruleless_code(walk, caller) ||
            !(site->returns_signal || caller->ends_call || caller->returns_signal))
            return false;
        site = caller;
    }
    return true;
}

static bool follows_generated_call(struct stack_walk *walk, uint64_t return_address)
{
    struct target *target = walk->sites->layout.search.target;
    const struct mapping *code =
        memory_map_find(target_memory_map(target, false), return_address - 1);
    uint8_t bytes[LONGEST_CALL];
    size_t size = MIN(sizeof bytes, return_address - code->start);
    struct code before = {bytes, size, return_address - size};
    return target_read(target, before.address, bytes, size) &&
           (decode_fixed_call(before).kind != BRANCH_NONE || ends_in_computed_call(before));
}

static bool returns_to_caller(struct stack_walk *walk, const struct site *site,
                              uint64_t return_address)
{
    return_address = plain_code_address(return_address);
    const struct site *caller = sites_at(walk->sites, return_address - 1);
    return sites_may_call(walk->sites, caller, site) &&
           (caller->loaded || follows_generated_call(walk, return_address));
}

/* The next thread's stack lies just above, and would unwind well. */
static uint64_t search_end(struct stack_walk *walk, uint64_t start, uint64_t reach)
{
    const struct memory_map *map = target_memory_map(walk->sites->layout.search.target, false);
    const struct mapping *own_stack = memory_map_find(map, start);
    return own_stack ? MIN(own_stack->end, start + reach) : start + LARGEST_SLACK;
}

/* /proc tells sp and pc only. The frame pointer is the first place above the frame's fixed part
 * that holds a link to a fitting call, from which the rest of the stack unwinds. */
static bool guess_frame_pointer(struct stack_walk *walk, struct site *site,
                                struct registers *registers)
{
    uint64_t sp = registers->values[REGISTER_SP];
    uint64_t fp = sp + site_shape(site).fixed_bytes;
    uint64_t end = search_end(walk, fp, LARGEST_GROWTH);
    struct frame_link link;
    bool found = false;
    walk->guessing_fp = true;
    for (; !found && fp < end && stack_memory_read(walk->stack, fp, &link, sizeof link);
         fp += WORD_BYTES) {
        struct registers guess = *registers;
        registers_set(&guess, REGISTER_FP, fp);
        found =
            returns_to_caller(walk, site, link.return_address) && chain_holds(walk, site, guess);
        if (found)
            *registers = guess;
    }
    walk->guessing_fp = false;
    return found;
}

/* musl has no unwind rules, and keeps no frame pointers. What its code would pop on its way back
 * tells the same, the caller's registers included, which a dry run needs. */
static bool step_by_epilogue(struct stack_walk *walk, struct site *site, bool in_call,
                             struct registers *registers)
{
    const struct epilogue *epilogue = site_epilogue(walk->sites, site, in_call);
    uint64_t sp = registers->values[REGISTER_SP], return_address, value;
    if (!epilogue ||
        !stack_memory_read(walk->stack, sp + epilogue->return_at, &return_address, WORD_BYTES) ||
        !returns_to_caller(walk, site, return_address))
        return false;
    for (int number = 0; number < REGISTER_COUNT; number++)
        if ((epilogue->restored >> number & 1) &&
            stack_memory_read(walk->stack, sp + epilogue->saved_at[number], &value, WORD_BYTES))
            registers_set(registers, number, value);
    registers->known &= REGISTERS_KEPT_BY_CALLS;
    registers_set(registers, REGISTER_SP, sp + epilogue->return_at + WORD_BYTES);
    registers_set(registers, REGISTER_PC, return_address - 1);
    return true;
}

/* Where a frame's size is not fixed, the way out of such a libc is the first return address after
 * a call into it, from which the rest of the stack unwinds. */
static bool step_by_search(struct stack_walk *walk, struct registers *registers)
{
    uint64_t at = registers->values[REGISTER_SP], return_address;
    for (uint64_t end = search_end(walk, at, LARGEST_LIBC_FRAMES);
         at < end && stack_memory_read(walk->stack, at, &return_address, sizeof return_address);
         at += WORD_BYTES) {
        struct site *caller = sites_at(walk->sites, return_address - 1);
        if (!caller || !caller->function.start || !caller->ends_call || caller->is_computed ||
            (caller->callee && !calls_ruleless_code(walk, caller)))
            continue;
        struct registers guess = {0};
        registers_set(&guess, REGISTER_SP, at + WORD_BYTES);
        registers_set(&guess, REGISTER_PC, caller->address);
        if (chain_holds(walk, caller, guess)) {
            *registers = guess;
            return true;
        }
    }
    return false;
}

/* Whether the frames from these registers on hold together, the first call included. */
static bool leads_to_end(struct stack_walk *walk, struct site *site, struct registers registers,
                         struct registers *caller)
{
    *caller = registers;
    return step_by_rules(walk, site, caller) == STEP_DONE &&
           sites_may_call(walk->sites, site_of(walk, caller), site) &&
           chain_holds(walk, site, registers);
}

/* With a link register, a callee's frame pointer does not tell where its frame ends. The caller's
 * stack pointer is the one that fits the caller's own frame pointer, or if it keeps none, the
 * lowest from which the rest of the stack unwinds. */
static bool find_stack_pointer(struct stack_walk *walk, struct site *site,
                               struct registers *registers)
{
    enum { STACK_ALIGNMENT = 16 };
    uint64_t least = registers->values[REGISTER_SP], fp = registers->values[REGISTER_FP];
    uint64_t *sp = &registers->values[REGISTER_SP], lowest = 0;
    struct registers caller;
    registers->sp_is_least = false;
    for (; *sp - least <= LARGEST_SLACK; *sp += STACK_ALIGNMENT) {
        bool holds = leads_to_end(walk, site, *registers, &caller);
        /* A copy of a stack ends before its outermost frames, so there no chain holds. */
        if (caller.return_slot == fp + WORD_BYTES && (holds || !lowest))
            return holds;
        if (holds && !lowest)
            lowest = *sp;
    }
    *sp = lowest ?: MAX(fp, least);
    return lowest || leads_to_end(walk, site, *registers, &caller) ||
           step_by_rules(walk, site, &caller) == STEP_OUTERMOST;
}

/* Counts the calls in `function` that the frame of `leaf` may return to, and takes the first. */
static int find_calls_of_leaf(struct stack_walk *walk, const struct site *function,
                              struct site *leaf, struct registers *registers)
{
    struct registers guess = *registers;
    struct call_operand call;
    int count = 0;
    for (struct code code = site_code(function); code.size;) {
        const struct site *caller =
            take_call(&code, &call) ? sites_at(walk->sites, code.address - 1) : NULL;
        registers_set(&guess, REGISTER_RETURN, code.address);
        if (caller && caller->callee && sites_may_call(walk->sites, caller, leaf) &&
            chain_holds(walk, leaf, guess) && !count++)
            *registers = guess;
    }
    return count;
}

/* A function that calls nothing, such as syscall(), keeps its return address in the link register,
 * which /proc does not tell. The first live frame link is that of its caller, and the call that it
 * returns to as a rule names that caller. If it does not, the caller is left out. */
static bool step_by_first_link(struct stack_walk *walk, struct site *site,
                               struct registers *registers, struct trace *trace)
{
    uint64_t at = registers->values[REGISTER_SP];
    struct frame_link link;
    bool was_inexact = trace->is_inexact;
    trace->is_inexact = true;
    trace->first_guessed = MIN(trace->first_guessed, trace->depth);
    for (uint64_t end = search_end(walk, at, LARGEST_LIBC_FRAMES);
         at < end && stack_memory_read(walk->stack, at, &link, sizeof link); at += WORD_BYTES) {
        struct registers outer = registers_of_caller(at, link);
        struct site *caller = site_of(walk, &outer);
        if (!caller || !caller->function.start || !caller->ends_call ||
            !find_stack_pointer(walk, caller, &outer))
            continue;
        const struct site *callee =
            caller->callee && site->function.start ? sites_at(walk->sites, caller->callee) : NULL;
        int count = callee && callee->function.start
                        ? find_calls_of_leaf(walk, callee, site, registers)
                        : 0;
        trace->is_inexact = was_inexact || count != 1;
        if (count)
            return step_by_rules(walk, site, registers) == STEP_DONE;
        *registers = outer;
        return true;
    }
    return false;
}

/* For compiled code that has no unwind rules. */
static bool step_by_frame_pointer(struct stack_walk *walk, const struct site *site,
                                  struct registers *registers)
{
    uint64_t fp = registers->values[REGISTER_FP];
    struct frame_link link;
    if (!site->loaded || !registers_have(registers, REGISTER_FP) ||
        fp - registers->values[REGISTER_SP] > LARGEST_GROWTH ||
        !stack_memory_read(walk->stack, fp, &link, sizeof link) ||
        !returns_to_caller(walk, site, link.return_address))
        return false;
    *registers = registers_of_caller(fp, link);
    return true;
}

static void add_frame(struct trace *trace, struct site *site, const struct registers *registers)
{
    if (trace->depth < INNER_FRAMES)
        trace->return_slots[trace->depth] = registers_return_slot(registers);
    if (trace->registers)
        trace->registers[trace_slot(trace->depth)] = *registers;
    trace->sites[trace_slot(trace->depth++)] = site;
}

static bool step_without_rules(struct stack_walk *walk, struct site *site, bool met_rules,
                               struct registers *registers, struct trace *trace)
{
    bool in_libc = site->loaded && site->loaded == trace->sites[0]->loaded;
    if (in_libc && step_by_epilogue(walk, site, trace->depth > 1, registers))
        return true;
    if (in_libc && !met_rules &&
        (HAS_LINK_REGISTER ? step_by_first_link(walk, site, registers, trace)
                           : step_by_search(walk, registers)))
        return true;
    bool has_stepped = step_by_frame_pointer(walk, site, registers);
    trace->is_inexact |= has_stepped && HAS_LINK_REGISTER;
    return has_stepped;
}

/* Guesses a register that the rules need and /proc does not tell. */
static enum step step_with_rules(struct stack_walk *walk, struct site *site,
                                 struct registers *registers, struct trace *trace)
{
    enum step step = step_by_rules(walk, site, registers);
    if (step == STEP_NEEDS_FP && guess_frame_pointer(walk, site, registers)) {
        if (!site_is_hook(site)) /* whose frame is known to be of a fixed size */
            trace->first_guessed = MIN(trace->first_guessed, trace->depth);
        step = step_by_rules(walk, site, registers);
    }
    if (step == STEP_NEEDS_RETURN && trace->depth == 1 &&
        step_by_first_link(walk, site, registers, trace))
        return STEP_DONE;
    return step;
}

static enum trace_end walk_frames(struct stack_walk *walk, struct registers registers,
                                  struct trace *trace)
{
    bool met_rules = false;
    for (struct site *site; (site = site_of(walk, &registers));) {
        if (registers.sp_is_least && site->function.start)
            find_stack_pointer(walk, site, &registers);
        add_frame(trace, site, &registers);
        if (!site->function.start) {
            if (!step_without_rules(walk, site, met_rules, &registers, trace))
                return TRACE_FOREIGN;
            trace->first_guessed = MIN(trace->first_guessed, trace->depth);
            continue;
        }
        met_rules = true;
        enum step step = step_with_rules(walk, site, &registers, trace);
        if (step != STEP_DONE)
            return step == STEP_OUTERMOST ? TRACE_COMPLETE : TRACE_BROKEN;
    }
    return TRACE_BROKEN;
}

void trace_stack(struct sites *sites, struct stack_memory *stack, struct registers registers,
                 struct trace *trace)
{
    struct stack_walk walk = {sites, stack, false};
    unwinder_begin(sites->unwinder);
    trace->depth = 0;
    trace->from_hook = false;
    trace->is_inexact = false;
    trace->first_sp = registers.values[REGISTER_SP];
    trace->hook = 0;
    trace->first_guessed = SIZE_MAX;
    trace->end = walk_frames(&walk, registers, trace);
}
