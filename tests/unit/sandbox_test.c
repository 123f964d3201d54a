/* The sandbox from outside. Its host is this process. */
#include "base/macros.h"
#include "base/syscall_probe.h"
#include "capture/dryrun/guest.h"
#include "support/harness.h"

#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define GUEST_CODE __attribute__((no_sanitize("address", "undefined"), no_stack_protector))

enum { AMPLE_US = 10000000 };

static struct sandbox sandbox;

static void open_sandbox(void)
{
    struct error error;
    struct target *target = target_open_live(getpid(), (struct live_access){-1, -1, false}, &error);
    cr_assert_not_null(target, "%s", error.message);
    sandbox =
        (struct sandbox){{target, .stacks = stacks_open(target, NULL)}, .budget_us = AMPLE_US};
}

static void close_sandbox(void)
{
    sandbox_close(&sandbox);
    stacks_close(sandbox.copier.stacks);
    target_close(sandbox.copier.target);
}

TestSuite(sandbox, .init = open_sandbox, .fini = close_sandbox);

static const struct run_result *call(uint64_t (*function)(uint64_t), uint64_t argument)
{
    struct guest_thread thread = {.registers[REGISTER_SP] = SANDBOX_STACKS + SANDBOX_STACK_BYTES};
    struct run_request request = request_call(thread, (uintptr_t)function, &argument, 1);
    request.cpu_ms = AMPLE_US / 1000;
    return sandbox_run(&sandbox, &request);
}

static uint64_t counter = 40;

GUEST_CODE static uint64_t add_to_counter(uint64_t amount)
{
    return counter += amount;
}

GUEST_CODE static uint64_t count_for_ever(uint64_t step)
{
    for (volatile uint64_t count = 1; count; count += step) {
    }
    return 0;
}

GUEST_CODE static uint64_t read_onwards(uint64_t address)
{
    for (; address; address += PAGE_BYTES)
        (void)*(volatile char *)address;
    return 0;
}

Test(sandbox, calls_a_function_on_a_copy_of_memory)
{
    uint64_t copy = 0;
    cr_assert(sandbox_write(&sandbox, (uintptr_t)&counter, &(uint64_t){100}, sizeof counter));
    const struct run_result *result = call(add_to_counter, 2);
    cr_assert_eq(result->end, RUN_RETURNED);
    cr_assert_eq(result->thread.registers[REGISTER_RESULT], 102);
    cr_assert(sandbox_read(&sandbox, (uintptr_t)&counter, &copy, sizeof copy));
    cr_assert_eq(copy, 102);
    cr_assert_eq(counter, 40);
    cr_assert_not(sandbox_read(&sandbox, 1, &copy, sizeof copy));
}

static const char *own_file(const char *name)
{
    return read_file(textf("/proc/%d/%s", sandbox.process.pid, name), NULL);
}

Test(sandbox, has_no_privilege_and_gives_way_to_everything)
{
    cr_assert_eq(call(add_to_counter, 0)->end, RUN_RETURNED);
    const char *status = own_file("status");
    assert_contains(status, textf("Uid:\t%1$d\t%1$d\t%1$d\t%1$d\n", geteuid() ?: USER_NOBODY));
    assert_contains(status, "CapPrm:\t0000000000000000\n");
    assert_contains(status, "NoNewPrivs:\t1\nSeccomp:\t2\n");
    cr_assert_eq(getpriority(PRIO_PROCESS, sandbox.process.pid), 19);
    cr_assert_str_eq(own_file("oom_score_adj"), "1000\n");
}

Test(sandbox, ends_with_the_budget_of_the_look)
{
    sandbox.budget_us = 50000;
    cr_assert(call(count_for_ever, 0)->is_cut_short);
    cr_assert(sandbox.was_cut_short);
    sandbox.budget_us = sandbox.spent_us;
    const struct run_result *result = call(add_to_counter, 0);
    cr_assert(result->is_cut_short && result->end == RUN_CRASHED);
}

GUEST_CODE static uint64_t count_in_memory(uint64_t step)
{
    for (;;)
        __atomic_fetch_add(&counter, step, __ATOMIC_RELAXED);
    return 0;
}

/* With too little time to find a spin by waiting. The first run only fetches the memory. */
static enum run_end end_of_short_run(uint64_t (*function)(uint64_t), uint64_t argument)
{
    struct guest_thread thread = {.registers[REGISTER_SP] = SANDBOX_STACKS + SANDBOX_STACK_BYTES};
    struct run_request request = request_call(thread, (uintptr_t)function, &argument, 1);
    request.is_call = false;
    request.cpu_ms = 20;
    sandbox_run(&sandbox, &request);
    return sandbox_run(&sandbox, &request)->end;
}

Test(sandbox, only_a_loop_that_changes_nothing_is_ended_early)
{
#ifdef __x86_64__ /* which can be stepped */
    cr_assert_eq(end_of_short_run(count_in_memory, 0), RUN_SPINS);
#endif
    cr_assert_eq(end_of_short_run(count_in_memory, 1), RUN_OVER_BUDGET);
    cr_assert_eq(end_of_short_run(count_for_ever, 1), RUN_OVER_BUDGET);
}

Test(sandbox, copies_only_so_much)
{
    void *plenty = mmap(NULL, 4L * SANDBOX_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(call(read_onwards, (uintptr_t)plenty)->end, RUN_OVER_BUDGET);
    cr_assert_leq(sandbox.copier.copied_bytes, SANDBOX_BYTES + PIECE_BYTES);
}

Test(sandbox, that_is_killed_proves_nothing_and_is_replaced)
{
    call(add_to_counter, 0);
    kill(sandbox.process.pid, SIGKILL);
    cr_assert(call(add_to_counter, 0)->is_cut_short);
    cr_assert_eq(call(add_to_counter, 0)->end, RUN_RETURNED);
}

static void limit_processes(rlim_t most)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NPROC, &limit);
    limit.rlim_cur = MIN(most, limit.rlim_max);
    cr_assert_eq(setrlimit(RLIMIT_NPROC, &limit), 0);
}

Test(sandbox, a_failed_fork_is_no_refusal)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    cr_assert_eq(seccomp_load(filter), 0);
    seccomp_release(filter);
    target_memory_map(sandbox.copier.target, false);
    cr_assert(geteuid() != 0 || setuid(USER_NOBODY) == 0); /* root has no such limit */

    limit_processes(0);
    cr_assert_eq(syscall_probe(SYS_fsync, -1), SYSCALL_KILLS);
    cr_assert(call(add_to_counter, 0)->is_cut_short);
    cr_assert_str_empty(sandbox.refusal.message);

    limit_processes(RLIM_INFINITY);
    cr_assert_eq(syscall_probe(SYS_fsync, -1), SYSCALL_ALLOWED);
    cr_assert_eq(call(add_to_counter, 0)->end, RUN_RETURNED);
}
