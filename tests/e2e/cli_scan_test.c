/* `scan`, and the ways in which the other commands find their processes. */
#include "cli_support.h"

/* What one test starts, a scan in another would find. */
__attribute__((constructor)) static void one_at_a_time(void)
{
    setenv("CRITERION_JOBS", "1", 1);
}

static struct process *start_ready(const char *const *argv)
{
    struct process *process = START(.argv = argv);
    await_output(process, "ready");
    return process;
}

static struct process *start_command(const char *arguments)
{
    struct process *process = START(.argv = SHELL("exec %s %s --stall=300ms --json=found.json",
                                                  POOLWATCH_PATH, arguments));
    process->json_path = scratch("found.json");
    return process;
}

static void start_idle_pools(int count)
{
    struct process *shell = START(.argv = SHELL("for i in $(seq %d); do %s idle & done; wait",
                                                count, fixture("cli_service")));
    await_in_file(shell, shell->out_path, "ready", count);
}

Test(attach, sees_through_a_shell)
{
    struct process *shell = start_ready(SHELL("%s hung; true", fixture("cli_service")));
    struct process *attach = start_command(textf("attach %d", shell->pid));
    assert_status(attach, 66);
    assert_culprit(await_finding(attach, "starvation"), "handle_job");
}

Test(attach, takes_several_processes)
{
    pid_t first = start_ready(ARGS(fixture("cli_service"), "idle"))->pid;
    pid_t second = start_ready(ARGS(fixture("cli_service"), "idle"))->pid;
    struct process *attach = start_command(textf("attach %d %d", first, second));
    assert_healthy(attach);
    assert_contains(process_stdout(attach), "watched 2 processes");
}

Test(attach, takes_a_port)
{
    struct process *server = start_ready(ARGS(fixture("cli_service"), "deaf"));
    struct process *attach = start_command("attach :8080");
    assert_status(attach, 66);
    assert_json_int(await_finding(attach, "starvation"), "pid", server->pid);
    assert_contains(process_stderr(POOLWATCH("attach", ":8081")), "listens on port 8081");
    assert_contains(process_stderr(POOLWATCH("attach", ":65536")), "not a port");
}

Test(attach, takes_a_cgroup)
{
    start_ready(ARGS(fixture("cli_service"), "hung"));
    struct process *attach = start_command("attach $(head -1 /proc/self/cgroup | cut -d: -f3-)");
    assert_culprit(await_finding(attach, "starvation"), "handle_job");
    assert_contains(process_stderr(POOLWATCH("attach", "no-such.service")), "no process is in");
}

Test(attach, finds_a_loop_that_computes)
{
    struct process *server = start_ready(ARGS(fixture("cli_service"), "spinning"));
    struct process *attach = start_command(textf("attach %d", server->pid));
    assert_status(attach, 67);
    assert_contains(process_stdout(attach), "port 8080");
}

static void assert_pile_up_is_found(enum via via)
{
    struct process *server = START(.via = via, .argv = ARGS(fixture("cli_service"), "forking"),
                                   .options = ARGS("stall=300ms"));
    await_in_file(server, server->json_path, "\n", 1);
    assert_culprit(json_array_get(findings(server), 0), "handle_job");
}

Test(a_process_for_each_client, is_watched_by_run)
{
    assert_pile_up_is_found(VIA_RUN);
}

Test(a_process_for_each_client, is_watched_by_preload)
{
    assert_pile_up_is_found(VIA_PRELOAD);
}

Test(scan, does_not_call_healthy_what_it_has_skipped)
{
    start_idle_pools(24);
    struct process *scan = start_command("scan");
    assert_healthy(scan);
    assert_contains(process_stdout(scan), "not watched");
    assert_contains(last_line(process_stdout(scan)), "in what was watched");
}

Test(scan, finds_a_hung_pool_with_no_clients_among_its_idle_copies)
{
    start_idle_pools(24);
    struct process *hung = start_ready(ARGS(fixture("cli_service"), "hung"));
    struct process *scan = start_command("scan");
    assert_status(scan, 66);
    cr_assert_eq(json_array_size(findings(scan)), 1, "%s", process_describe(scan));
    assert_json_int(await_finding(scan, "starvation"), "pid", hung->pid);
}

Test(scan, follows_services_that_come_later)
{
    start_idle_pools(1);
    struct process *scan = start_command("scan --follow --metrics=seen");
    await_in_file(scan, scratch("seen"), "poolwatch_processes", 1);
    struct process *server = start_ready(ARGS(fixture("cli_service"), "deaf"));
    assert_json_int(await_finding(scan, "starvation"), "pid", server->pid);
    struct process *hung = start_ready(ARGS(fixture("cli_service"), "hung"));
    await_in_file(scan, scan->json_path, textf("\"pid\": %d,", hung->pid), 1);
    kill(scan->pid, SIGINT);
    assert_status(scan, 66);
}

Test(attach, finds_a_long_queue_that_is_only_a_count_of_jobs)
{
    struct process *host = start_ready(ARGS(fixture("cli_service"), "hung", "200"));
    struct process *attach = start_attach(host->pid, ARGS("stall=200ms", "follow"));
    assert_json_int(await_finding(attach, "starvation"), "pool.queued", 400);
}
