/* Servers with clients, and what is judged outside pools of threads. */
#include "support/harness.h"

#include <signal.h>

#define SHORT_STALL ARGS("stall=400ms")
#define PREFORK "tests/programs/services/prefork.c"
#define PARENTS "tests/programs/services/parents.c"

enum { FOUND = 66 };

static struct process *start_prefork(enum via via, const char *workers, const char *mode)
{
    struct process *server =
        START(.via = via, .argv = ARGS(fixture("services_prefork"), workers, mode),
              .options = via == VIA_PLAIN ? NULL : SHORT_STALL);
    await_output(server, "ready");
    return server;
}

static void assert_pool_of_processes(json_t *finding, int workers, const char *marker)
{
    assert_json_int(finding, "pool.workers", workers);
    assert_culprit_at(finding, PREFORK, marker);
    cr_assert_gt(json_integer_value(json_at(finding, "clients.0.unread")), 0, "%s",
                 json_describe(finding));
}

Test(services, slow_worker_processes_are_one_saturated_pool)
{
    struct process *run = start_prefork(VIA_RUN, "2", "slow");
    assert_pool_of_processes(await_finding(run, "saturation"), 2, "the slow backend");
}

Test(services, attach_to_their_master_says_the_same)
{
    struct process *server = start_prefork(VIA_PLAIN, "2", "slow");
    struct process *attach = start_attach(server->pid, ARGS("stall=400ms", "follow"));
    assert_pool_of_processes(await_finding(attach, "saturation"), 2, "the slow backend");
}

Test(services, worker_processes_that_call_their_own_port_deadlock)
{
    struct process *run = start_prefork(VIA_RUN, "3", "self");
    assert_pool_of_processes(await_finding(run, "deadlock"), 3, "waits for its own server");
}

Test(services, a_server_of_one_thread_is_a_pool_of_one)
{
    struct process *run = start_prefork(VIA_RUN, "0", "mute");
    assert_pool_of_processes(await_finding(run, "starvation"), 1, "the mute backend");
}

Test(services, worker_processes_that_keep_up_are_seen_and_healthy)
{
    struct process *server = start_prefork(VIA_PLAIN, "3", "quick");
    struct process *attach = start_attach(server->pid, NULL);
    assert_status(attach, 0);
    assert_json_int(await_finding(attach, "summary"), "pools", 1);
    assert_contains(process_stdout(attach), "workers on port");
}

Test(services, and_are_one_pool_also_when_they_are_caught_at_work)
{
    struct process *attach =
        start_attach(start_prefork(VIA_PLAIN, "3", "slow")->pid, ARGS("stall=400ms", "follow"));
    await_finding(attach, "saturation");
    kill(attach->pid, SIGINT);
    assert_json_int(await_finding(attach, "summary"), "pools", 1);
}

Test(services, long_polls_are_healthy)
{
    struct process *server = start_prefork(VIA_PLAIN, "0", "few-polls");
    await_output(server, "all are sent");
    struct process *attach = start_attach(server->pid, SHORT_STALL);
    assert_status(attach, 0);
    assert_json_int(await_finding(attach, "summary"), "pools", 1);
}

Test(services, but_not_if_ever_more_come_and_none_is_answered)
{
    struct process *server = start_prefork(VIA_PLAIN, "0", "ever-more-polls");
    struct process *attach = start_attach(server->pid, ARGS("stall=400ms", "follow"));
    assert_json_text(await_finding(attach, "suspect"), "cause", "clients");
}

Test(services, nodes_own_loop_is_a_pool_of_one)
{
    struct process *node =
        START(.argv = ARGS(program("node"), SOURCE_DIR "/tests/programs/services/blocked_loop.js"));
    await_output(node, "ready");
    struct process *attach = start_attach(node->pid, ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "starvation");
    assert_json_int(finding, "pool.workers", 1);
    assert_json_int(finding, "pool.waiters.0.tids.0", node->pid);
    assert_json_int(finding, "clients.0.unread", 3);
}

Test(services, a_lock_cycle_ends_check_while_other_threads_carry_on)
{
    struct process *check = RUN(.via = VIA_CHECK, .argv = ARGS(fixture("services_lock_cycle")));
    assert_status(check, FOUND);
    json_t *finding = await_finding(check, "deadlock");
    cr_assert(json_is_true(json_at(finding, "proven")));
    assert_culprit_at(finding, "tests/programs/services/lock_cycle.c", "wants the other");
}

Test(services, a_program_that_a_worker_runs_is_no_worker_though_it_inherits_the_listener)
{
    pid_t master = start_prefork(VIA_PLAIN, "2", "helper")->pid;
    struct process *attach = start_attach(master, ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "starvation");
    assert_json_int(finding, "pool.workers", 2);
    assert_frame_at(json_at(finding, "pool"), PREFORK, "runs a helper");
}

Test(services, a_worker_whose_child_computes_is_not_blocked)
{
    struct process *check = RUN(.via = VIA_CHECK, .options = SHORT_STALL,
                                .argv = ARGS(fixture("services_parents"), "compute"));
    assert_healthy(check);
    assert_json_int(await_finding(check, "summary"), "pools", 1);
}

Test(services, one_whose_child_sleeps_is)
{
    struct process *run = START(.via = VIA_RUN, .options = SHORT_STALL,
                                .argv = ARGS(fixture("services_parents"), "sleep"));
    json_t *finding = await_finding(run, "starvation");
    assert_frame_at(json_at(finding, "pool"), PARENTS, "waits for its child");
    assert_culprit_at(finding, PARENTS, "the child sleeps");
}

#define CHAIN "tests/programs/services/chain.py"

static struct process *attach_to_chain(const char *mode, const char *const *options)
{
    struct process *front = START(.argv = ARGS(program("python3"), SOURCE_DIR "/" CHAIN, mode));
    await_output(front, "ready");
    return start_attach(front->pid, options);
}

Test(services, the_cause_is_found_two_processes_away)
{
    struct process *attach = attach_to_chain("slow-tail", ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "starvation");
    cr_assert_eq(json_array_size(json_at(finding, "chain")), 3, "%s", json_describe(finding));
    assert_frame_at(json_at(finding, "chain.1"), CHAIN, "waits for the next server");
    assert_culprit_at(finding, CHAIN, "the slow tail");
}

Test(services, so_is_a_deadlock_there)
{
    struct process *attach = attach_to_chain("stuck-tail", ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "deadlock");
    cr_assert_eq(json_array_size(json_at(finding, "chain")), 3, "%s", json_describe(finding));
    assert_culprit_at(finding, CHAIN, "takes its lock again");
    assert_contains(json_string_value(json_at(finding, "fix")), "the lock is taken again");
}

Test(services, two_servers_that_call_each_other_deadlock)
{
    struct process *attach = attach_to_chain("mutual", ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "deadlock");
    cr_assert(json_is_true(json_at(finding, "chain_is_cycle")), "%s", json_describe(finding));
    cr_assert_eq(json_array_size(json_at(finding, "chain")), 2);
}

Test(services, the_holder_of_a_files_lock_is_named)
{
    struct process *attach = attach_to_chain("file-lock", ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "starvation");
    assert_culprit_at(finding, CHAIN, "waits for the file's lock");
    assert_contains(json_string_value(json_at(finding, "fix")), "holds the lock on ");
    assert_json_text(finding, "chain.1.program", "sleep");
}

Test(services, a_chain_that_keeps_up_is_healthy)
{
    assert_status(attach_to_chain("quick", NULL), 0);
}
