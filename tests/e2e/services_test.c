/* Servers with clients, and what is judged outside pools of threads. */
#include "support/harness.h"

#define SHORT_STALL ARGS("stall=400ms")
#define PREFORK "tests/programs/services/prefork.c"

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

static struct process *attach_to_long_polls(const char *name, const char *const *options)
{
    struct process *server = START(.argv = ARGS(fixture(name), "0", "long-poll"));
    await_output(server, "ready");
    return start_attach(server->pid, options);
}

Test(services, unanswered_clients_of_a_runtime_that_is_not_read_are_a_suspect)
{
    struct process *attach =
        attach_to_long_polls("services_like_go", ARGS("stall=400ms", "follow"));
    json_t *finding = await_finding(attach, "suspect");
    cr_assert_gt(json_integer_value(json_at(finding, "clients.0.unanswered")), 0);
    cr_assert(!json_is_object(json_at(finding, "culprit")), "%s", json_describe(finding));
    assert_contains(json_describe(finding), "Go's own stacks");
}

Test(services, elsewhere_they_are_long_polls)
{
    struct process *attach = attach_to_long_polls("services_prefork", NULL);
    assert_status(attach, 0);
    assert_json_int(await_finding(attach, "summary"), "pools", 1);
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
    assert_culprit_at(await_finding(run, "starvation"), "tests/programs/services/parents.c",
                      "waits for its child");
}
