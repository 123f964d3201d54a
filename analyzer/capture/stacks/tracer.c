#include "capture/stacks/tracer.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/patterns.h"

/* To read a stack before its thread wakes again. */
enum { ATTEMPTS = 8 };
/* The most stack that the real function behind a hook takes, a sanitizer's interceptor included. */
enum { HOOKED_CALL_BYTES = 16 << 10 };

static struct target *target_of(const struct tracer *tracer)
{
    return tracer->sites.layout.search.target;
}

static void trace_from(struct tracer *tracer, struct registers registers)
{
    sites_update(&tracer->sites, false);
    trace_stack(&tracer->sites, &tracer->memory, registers, &tracer->trace);
    if (tracer->trace.end != TRACE_BROKEN)
        return;
    /* The stack, or a library on it, may be newer than the map. */
    sites_update(&tracer->sites, true);
    trace_stack(&tracer->sites, &tracer->memory, registers, &tracer->trace);
}

static struct registers registers_at_hook(struct tracer *tracer, uint64_t hook_frame)
{
    struct frame_link link = {0};
    stack_memory_read(&tracer->memory, hook_frame, &link, sizeof link);
    return registers_of_caller(hook_frame, link);
}

static void trace_from_hook(struct tracer *tracer, uint64_t hook_frame)
{
    trace_from(tracer, registers_at_hook(tracer, hook_frame));
    tracer->trace.from_hook = true;
}

static struct registers kernel_registers(const struct kernel_state *kernel)
{
    struct registers registers = {0};
    registers_set(&registers, REGISTER_SP, kernel->sp);
    registers_set(&registers, REGISTER_PC, kernel->pc - (kernel->syscall >= 0));
    return registers;
}

/* /proc does not tell the link register, but the kernel may in another way. */
static void trace_from_kernel(struct tracer *tracer, const struct thread *thread)
{
    struct registers registers = kernel_registers(&thread->kernel);
    struct capture capture;
    trace_from(tracer, registers);
    if (!tracer->trace.is_inexact || !target_capture_sleeper(target_of(tracer), thread, &capture))
        return;
    free(capture.stack);
    capture.registers.values[REGISTER_PC] = registers.values[REGISTER_PC];
    trace_from(tracer, capture.registers);
}

/* Whether the first call of a trace from a hook's frame is known to lead to one certain hook. */
static bool call_names_hook(struct tracer *tracer)
{
    const struct site *caller = trace_site(&tracer->trace, 0);
    return caller && caller->callee &&
           sites_tail_calls(&tracer->sites, caller->callee, ARRIVAL_ANY_HOOK)->arrival;
}

/* The record may be a moment older than the kernel's word, or left over from a longjmp. */
static bool may_be_in_hook(const struct thread *thread)
{
    return thread->hook_frame &&
           (!thread->kernel.sp || thread->hook_frame - thread->kernel.sp < HOOKED_CALL_BYTES);
}

/* The hook's call went through a pointer, so only the frames inside it tell which hook it is, or
 * that the thread is in none any more. */
static void trace_through_hook(struct tracer *tracer, const struct thread *thread)
{
    size_t caller;
    trace_from_kernel(tracer, thread);
    uint64_t hook = trace_innermost_hook(&tracer->trace, &caller);
    if (!hook && tracer->trace.end == TRACE_COMPLETE)
        return;
    trace_from_hook(tracer, thread->hook_frame);
    tracer->trace.hook = hook;
}

static bool trace_in_place(struct tracer *tracer, const struct thread *thread)
{
    stack_memory_reset(&tracer->memory, target_of(tracer), (struct code){0});
    if (may_be_in_hook(thread)) {
        trace_from_hook(tracer, thread->hook_frame);
        if (thread->kernel.pc && !call_names_hook(tracer))
            trace_through_hook(tracer, thread);
    } else if (thread->kernel.pc) {
        trace_from_kernel(tracer, thread);
    } else {
        return false;
    }
    return tracer->trace.depth && (!tracer->trace.from_hook || tracer->trace.sites[0]->ends_call);
}

static bool has_stood_still(struct tracer *tracer, const struct thread *thread)
{
    struct thread now = {.tid = thread->tid};
    return target_time_thread(target_of(tracer), &now) &&
           now.kernel.wakeups == thread->kernel.wakeups;
}

/* 0 unless the trace is whole and each frame can have called the one inside it. */
static uint64_t fingerprint_if_sound(struct tracer *tracer)
{
    const struct trace *trace = &tracer->trace;
    uint64_t hash = HASH_SEED;
    for (size_t i = 0; i < MIN(trace->depth, INNER_FRAMES); i++) {
        const struct site *callee = i ? trace->sites[i - 1] : NULL;
        if (callee && !callee->returns_signal &&
            !sites_may_call(&tracer->sites, trace->sites[i], callee))
            return 0;
        hash = hash_number(hash, trace->sites[i]->address);
    }
    return trace->end == TRACE_COMPLETE ? hash_number(hash, trace->depth) : 0;
}

/* On a busy machine, a thread that polls spends its time in the hook but ready to run. Nothing says
 * that it keeps still, so its stack must be sound, and the same twice. */
static bool peek_at_ready(struct tracer *tracer, const struct thread *thread)
{
    if (!trace_in_place(tracer, thread) || !call_names_hook(tracer))
        return false;
    uint64_t first = fingerprint_if_sound(tracer);
    return first && trace_in_place(tracer, thread) && fingerprint_if_sound(tracer) == first;
}

/* A stack that was seen in a thread at rest is no mixture of two, so a match needs no check. */
static bool recognise(struct tracer *tracer, const struct thread *thread)
{
    sites_update(&tracer->sites, false);
    stack_memory_reset(&tracer->memory, target_of(tracer), (struct code){0});
    bool from_hook = may_be_in_hook(thread);
    struct registers registers = from_hook ? registers_at_hook(tracer, thread->hook_frame)
                                           : kernel_registers(&thread->kernel);
    return patterns_match(&tracer->sites, &tracer->memory, &registers, from_hook, &tracer->trace);
}

/* A poller may be at any of its waits. Of another thread, the stack must go with the wait that was
 * seen. */
static bool is_same_wait(const struct thread *thread, const struct kernel_state *now)
{
    const struct kernel_state *before = &thread->kernel;
    return thread->polls || thread->wait.expires || !before->sp ||
           kernel_is_in_same_call(before, now);
}

static bool peek_at_resting(struct tracer *tracer, const struct thread *thread)
{
    if (!trace_in_place(tracer, thread) || !has_stood_still(tracer, thread))
        return false;
    patterns_learn(&tracer->sites, &tracer->trace);
    return true;
}

/* A thread that polls has always moved since it was inspected, but is soon at rest again. */
bool tracer_peek(struct tracer *tracer, const struct thread *thread)
{
    bool is_located = thread->hook_frame || thread->kernel.pc;
    if (!is_located && (!thread->polls || thread->computes))
        return false;
    if (is_located && recognise(tracer, thread))
        return true;
    struct thread now = *thread;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (now.kernel.state == RUN_RUNNING
                ? now.hook_frame && peek_at_ready(tracer, &now)
                : is_same_wait(thread, &now.kernel) && peek_at_resting(tracer, &now))
            return true;
        if (!target_await_rest(target_of(tracer), &now, NULL) && !now.hook_frame)
            return false;
    }
    return false;
}

bool tracer_capture(struct tracer *tracer, const struct thread *thread)
{
    struct capture capture;
    if (!target_capture_thread(target_of(tracer), thread->tid, &capture))
        return false;
    SCOPED_FREE uint8_t *copy = capture.stack;
    stack_memory_reset(&tracer->memory, target_of(tracer),
                       (struct code){copy, capture.stack_size, capture.stack_address});
    uint64_t *pc = &capture.registers.values[REGISTER_PC];
    *pc -= thread->kernel.syscall >= 0 && thread->kernel.pc == *pc;
    trace_from(tracer, capture.registers);
    return true;
}

void tracer_unwind(struct tracer *tracer, struct registers registers, struct code copy)
{
    stack_memory_reset(&tracer->memory, target_of(tracer), copy);
    trace_from(tracer, registers);
}

void tracer_read_copy(struct tracer *tracer, struct code copy)
{
    stack_memory_reset(&tracer->memory, NULL, copy);
    trace_from_hook(tracer, copy.address);
}
