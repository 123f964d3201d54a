/* What the agent finds where no client leads it, and beside a process that cannot be read. */
#include "cli_support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCKED "the kernel keeps its memory locked"

/* What one test starts, the agent of another would find. */
__attribute__((constructor)) static void one_at_a_time(void)
{
    setenv("CRITERION_JOBS", "1", 1);
}

static struct process *start_ready(const char *const *argv)
{
    struct process *process = START(.argv = argv);
    await_output(process, "ready");
    if (strstr(process_stdout(process), "no FUSE"))
        cr_skip_test("needs root and FUSE");
    return process;
}

static void lock_memory(struct process *host)
{
    process_send(host, "\n");
    await_output(host, "locked");
}

static struct process *start_agent(void)
{
    struct process *agent = START(.argv = ARGS(POOLWATCH_PATH, "scan", "--follow", "--stall=300ms",
                                               "--json=found.json", "--metrics=agent.prom"),
                                  .env = ARGS("POOLWATCH_RECORDING=rounds"));
    agent->json_path = scratch("found.json");
    return agent;
}

static bool has_unreadable(struct process *agent, void *count)
{
    (void)agent;
    const char *metrics = read_file(scratch("agent.prom"), NULL);
    const char *series = strstr(metrics, "\npoolwatch_unreadable_processes{");
    return series && strtol(strstr(series, "} ") + 2, NULL, 10) == *(int *)count;
}

static bool has_been_judged(struct process *agent, void *unused)
{
    (void)agent, (void)unused;
    return access(scratch("rounds"), F_OK) == 0 && strchr(read_file(scratch("rounds"), NULL), '\n');
}

/* Its workers get stuck one by one, so the first look may come while one is still free. */
Test(no_client, a_pool_hangs_beside_a_busy_thread)
{
    struct process *jobs = start_ready(ARGS(fixture("agent_jobs"), "busy"));
    struct process *agent = start_agent();
    await_condition(agent, has_been_judged, NULL, "a look");
    kill(jobs->pid, SIGUSR1);
    assert_culprit(await_finding(agent, "starvation"), "audit");
    kill(jobs->pid, SIGUSR1);
    await_finding(agent, "recovery");
}

Test(locked_memory, does_not_hold_up_the_agent)
{
    struct process *locked = start_ready(ARGS(fixture("agent_locked")));
    lock_memory(locked);
    struct process *jobs = start_ready(ARGS(fixture("agent_jobs")));
    struct process *agent = start_agent();
    await_output(agent, LOCKED);
    await_condition(agent, has_unreadable, &(int){1}, "one unreadable process");

    kill(jobs->pid, SIGUSR1);
    assert_culprit(await_finding(agent, "starvation"), "audit");

    kill((pid_t)strtol(children_of(locked->pid), NULL, 10), SIGKILL);
    await_condition(agent, has_unreadable, &(int){0}, "no unreadable process");
}

Test(locked_memory, is_read_once_it_is_free)
{
    struct process *locked = start_ready(ARGS(fixture("agent_locked")));
    lock_memory(locked);
    struct process *attach = start_attach(locked->pid, ARGS("follow", "metrics=attach.prom"));
    await_output(attach, LOCKED);
    kill((pid_t)strtol(children_of(locked->pid), NULL, 10), SIGKILL);
    await_in_file(attach, scratch("attach.prom"), "program=\"agent_locked\"", 1);
}

Test(locked_memory, is_not_called_healthy)
{
    struct process *locked = start_ready(ARGS(fixture("agent_locked")));
    lock_memory(locked);
    struct process *attach = start_attach(locked->pid, ARGS("stall=300ms"));
    struct process *scan = POOLWATCH("scan", "--stall=300ms");
    process_finish(attach);
    assert_contains(process_describe(attach), "COULD NOT LOOK");
    assert_contains(process_describe(attach), LOCKED);
    assert_contains(process_describe(scan), textf("agent_locked (pid %d): " LOCKED, locked->pid));
    assert_status(scan, attach->status);
}
