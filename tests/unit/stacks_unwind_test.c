#include "stacks_probe.h"

#include "base/macros.h"

#include <sys/syscall.h>
#include <unistd.h>

static struct probe *probe_waits(const char *variant)
{
    return probe_process(start_waiting(ARGS(fixture(textf("stacks_waits_%s", variant))))->pid,
                         NULL);
}

static void check_recursion(const struct stack *stack)
{
    cr_assert_lt(stack->depth, 300);
    assert_contains(own_functions(stack), "reads recurse recurse");
    assert_contains(own_functions(stack), "recurse recurse deep work");
    cr_assert_not_null(stack_find(stack, "..."));
}

static void check_build(const char *variant)
{
    struct probe *probe = probe_waits(variant);
    assert_own_functions(probe_stack(probe, "read"), "reads work");
    assert_line(stack_culprit(probe_stack(probe, "read")), WAITS_SOURCE, "/* the read */");
    assert_own_functions(probe_stack(probe, "large"), "reads_under_buffer large_frame work");
    assert_own_functions(probe_stack(probe, "alloca"), "grows work");
    assert_own_functions(probe_stack(probe, "lock"), "locks work");
    assert_contains(own_functions(probe_stack(probe, "signal")), "reads handler");
    assert_contains(own_functions(probe_stack(probe, "signal")), "is_signalled work");
    check_recursion(probe_stack(probe, "deep"));

    const struct stack *inlining = probe_stack(probe, "inline");
    assert_own_functions(inlining, "inlined inlines work");
    const struct frame *inlined = stack_culprit(inlining);
    cr_assert(inlined[0].inlined && !inlined[1].inlined);
    assert_line(&inlined[0], WAITS_SOURCE, "the inlined poll");
    assert_line(&inlined[1], WAITS_SOURCE, "the inlined call");

    const struct stack *tail = probe_stack(probe, "tail");
    assert_own_functions(tail, "ends_in_poll passes_on tail_calls work");
    assert_line(stack_culprit(tail), WAITS_SOURCE, "the tail call");

    const struct stack *generated = probe_stack(probe, "jit");
    assert_own_functions(generated, "reads");
    cr_assert_null(generated->frames[generated->depth - 1].module);
}

#define TEST_BUILD(variant)    \
    Test(unwind, variant)      \
    {                          \
        check_build(#variant); \
    }
// clang-format off
TEST_BUILD(gcc_O0)
TEST_BUILD(gcc_O2)
TEST_BUILD(gcc_O2_fp)
TEST_BUILD(clang_O0)
TEST_BUILD(clang_O2)
TEST_BUILD(clang_O2_fp)
TEST_BUILD(hardened)
TEST_BUILD(no_plt)
TEST_BUILD(static)
TEST_BUILD(lld)
// clang-format on

Test(unwind, a_libc_without_unwind_rules_is_searched_through)
{
    struct probe *probe = probe_waits("musl");
    assert_own_functions(probe_stack(probe, "read"), "reads work");
    assert_own_functions(probe_stack(probe, "lock"), "locks work");
    assert_own_functions(probe_stack(probe, "alloca"), "grows work");
    assert_own_functions(probe_stack(probe, "large"), "reads_under_buffer large_frame work");
    cr_assert(stack_culprit(probe_stack(probe, "read"))->guessed);
}

Test(unwind, equal_stacks_are_one_object)
{
    struct probe *probe = probe_waits("gcc_O2");
    cr_assert_eq(probe_stack(probe, "read"), probe_stack(probe, "read"));
    cr_assert_neq(probe_stack(probe, "read"), probe_stack(probe, "lock"));
}

Test(unwind, a_frame_leads_to_the_start_of_its_function)
{
    struct probe *probe = probe_waits("gcc_O2");
    uint64_t entry = stacks_entry_of(probe->stacks, stack_find(probe_stack(probe, "read"), "work"));
    const struct mapping *file = target_find_mapping(probe->target, "stacks_waits*");
    cr_assert_eq(file->start + entry, stacks_find_symbol(probe->stacks, file, "work", NULL));
}

Test(unwind, guesses_are_marked_and_ptrace_replaces_them_once)
{
    struct process *host = start_waiting(ARGS(fixture("stacks_waits_gcc_O0")));
    const struct stack *guessed = probe_stack(probe_process(host->pid, NULL), "read");
    cr_assert_not(stack_find(guessed, "reads")->guessed);
    cr_assert(stack_find(guessed, "work")->guessed);

    struct probe *tracing =
        probe_target(open_live(host->pid, (struct live_access){-1, -1, true}), NULL);
    const struct stack *exact = probe_stack(tracing, "read");
    cr_assert(stack_equal(exact, guessed));
    cr_assert_not(stack_find(exact, "work")->guessed);

    struct thread *thread = probe_thread(tracing, "read");
    do
        cr_assert(target_inspect_thread(tracing->target, NULL, thread));
    while (thread->kernel.state != RUN_WAITING);
    uint64_t wakeups = thread->kernel.wakeups;
    cr_assert_eq(probe_stack(tracing, "read"), exact);
    cr_assert(target_time_thread(tracing->target, thread));
    cr_assert_eq(thread->kernel.wakeups, wakeups);
    assert_contains(read_file(textf("/proc/%d/status", thread->tid), NULL), "TracerPid:\t0\n");
}

Test(unwind, looking_wakes_no_thread)
{
    struct probe *probe = probe_waits("gcc_O0");
    FOR_EACH(thread, probe->snapshot.threads, probe->snapshot.thread_count) {
        struct thread later = *thread;
        cr_assert_not_null(stacks_of_thread(probe->stacks, thread));
        cr_assert(target_time_thread(probe->target, &later));
        cr_assert_eq(later.kernel.wakeups, thread->kernel.wakeups);
    }
}

Test(unwind, a_running_thread_needs_ptrace_and_unwinds_through_the_vdso)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_oddities"), "busy"));
    await_output(host, "ready");
    struct probe *tracing =
        probe_target(open_live(host->pid, (struct live_access){-1, -1, true}), NULL);
    const struct stack *stack = NULL;
    for (int look = 0; look < 1000 && !(stack && strstr(stack->frames->module, "vdso")); look++)
        stack = stacks_of_thread(tracing->stacks, probe_thread(tracing, "worker"));
    cr_assert_str_eq(stack->frames->module, "[vdso]");
    assert_own_functions(stack, "asks_the_time");

    struct probe *peeking = probe_process(host->pid, NULL);
    cr_assert_null(stacks_of_thread(peeking->stacks, probe_thread(peeking, "worker")));
}

Test(unwind, a_moving_thread_never_yields_a_mixed_stack)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_oddities"), "restless"));
    await_output(host, "ready");
    struct probe *probe = probe_process(host->pid, NULL);
    struct thread *thread = probe_thread(probe, "worker");
    for (int seen = 0; seen < 500;) {
        cr_assert(target_inspect_thread(probe->target, NULL, thread));
        const struct stack *stack = stacks_of_thread(probe->stacks, thread);
        if (!stack || thread->kernel.syscall != SYS_clock_nanosleep)
            continue;
        seen++;
        assert_own_functions(stack, stack_find(stack, "left")
                                        ? "left_inner left_outer alternates"
                                        : "right_inner right_outer alternates");
    }
}

static struct {
    uint64_t frame, return_address;
    char bytes[512];
} latch;

__attribute__((noinline, no_sanitize("address"))) static void latch_as_a_hook_does(void)
{
    const volatile char *frame = __builtin_frame_address(0);
    latch.frame = (uintptr_t)frame;
    latch.return_address = (uintptr_t)__builtin_return_address(0);
    for (size_t i = 0; i < sizeof latch.bytes; i++)
        latch.bytes[i] = frame[i];
}

__attribute__((noinline)) static void calls_the_hook(void)
{
    latch_as_a_hook_does(); /* the latched call */
    __asm__ volatile("");
}

Test(unwind, a_copy_is_unwound_from_nothing_but_a_map)
{
    calls_the_hook();
    struct target *remains = target_open_remains(1, read_file("/proc/self/maps", NULL), NULL);
    struct probe *probe = probe_target(remains, NULL);
    const struct stack *stack =
        stacks_of_copy(probe->stacks, latch.frame, latch.bytes, sizeof latch.bytes);
    assert_contains(own_functions(stack), "calls_the_hook unwind_a_copy_is_unwound");
    const struct stack *call = stacks_of_call(probe->stacks, latch.return_address);
    cr_assert_eq(call->depth, 1);
    assert_line(call->frames, SOURCE_DIR "/tests/unit/stacks_unwind_test.c",
                "the latched "
                "call");
    cr_assert_str_eq(stacks_function_at(probe->stacks, (uintptr_t)calls_the_hook),
                     "calls_the_hook");
    cr_assert_null(stacks_of_copy(probe->stacks, latch.frame, latch.bytes, 15));
    cr_assert_null(stacks_of_call(probe->stacks, 1));
}

Test(unwind, damaged_copies_are_survived_in_bounded_memory)
{
    calls_the_hook();
    struct probe *probe = probe_process(getpid(), NULL);
    const struct stack *call = stacks_of_call(probe->stacks, latch.return_address);
    struct random random = {.state = 1};
    size_t named = 0;
    for (int round = 0; round < 20000; round++) {
        size_t size;
        void *copy = mutated_copy(&random, latch.bytes, sizeof latch.bytes, &size);
        named += stacks_of_copy(probe->stacks, latch.frame, copy, size) != NULL;
        free(copy);
        stacks_trim(probe->stacks);
    }
    cr_assert_gt(named, 0);
    cr_assert_str_eq(call->frames->function, "calls_the_hook");
}
