/* `scan --follow` with the files that are shipped for it, and `report` on several machines. */
#include "cli_support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define AGENT_FILE(name) SOURCE_DIR "/analyzer/packaging/agent/" name

/* What one test starts, the agent of another would find. */
__attribute__((constructor)) static void one_at_a_time(void)
{
    setenv("CRITERION_JOBS", "1", 1);
}

static const char *rest_of_line(const char *path, const char *start)
{
    const char *text = strstr(read_file(path, NULL), start);
    cr_assert_not_null(text, "%s lacks \"%s\"", path, start);
    text += strlen(start);
    return textf("%.*s", (int)strcspn(text, "\n"), text);
}

/* With no capability but those of the unit, which must be those of the DaemonSet. */
static struct process *start_agent(void)
{
    const char *granted = rest_of_line(AGENT_FILE("poolwatch-agent.service"), "BoundingSet=");
    struct process *names =
        RUN(.argv = SHELL("printf '[%s]' | sed 's/CAP_//g; s/ /, /g'", granted));
    cr_assert_str_eq(process_stdout(names), rest_of_line(AGENT_FILE("daemonset.yaml"), "add: "));
    struct process *agent = START(
            .argv = SHELL(
                "exec setpriv --no-new-privs --bounding-set=-all$(echo ' %s' | sed 's/ CAP_/,+/g') "
                "%s scan --follow --stall=300ms --machine=web-1 --json=found.json "
                "--metrics=agent.prom",
                granted, POOLWATCH_PATH));
    agent->json_path = scratch("found.json");
    await_in_file(agent, scratch("agent.prom"), "machine=\"web-1\"", 1);
    return agent;
}

/* Holds the present metrics for twenty minutes, and expects so many alerts of any name. */
static void assert_alerts(const char *metrics, int count)
{
    const char *test =
        "rule_files: [" AGENT_FILE("alerts.yml") "]\ntests:\n- interval: 1m\n  input_series:\n";
    for (const char *line = metrics; (line = strstr(line, "\npoolwatch_")); line++) {
        const char *value = strstr(line, "} ") + 2;
        bool is_clock =
            strncmp(line, "\npoolwatch_last_look", strlen("\npoolwatch_last_look")) == 0;
        test =
            textf("%s  - {series: '%.*s', values: %sx20}\n", test, (int)(value - line - 2),
                  line + 1, is_clock ? "0+60" : textf("%.*s+0", (int)strcspn(value, "\n"), value));
    }
    test = textf("%s  promql_expr_test:\n"
                 "  - {expr: 'count(ALERTS{alertstate=\"firing\"}) or vector(0)', eval_time: 20m,\n"
                 "     exp_samples: [{labels: '{}', value: %d}]}\n",
                 test, count);
    assert_status(
        RUN(.argv = ARGS(program("promtool"), "test", "rules", scratch_file("test.yml", test))), 0);
    assert_status(RUN(.argv = ARGS(program("promtool"), "check", "metrics"), .input = metrics), 0);
}

static bool lacks_a_finding(struct process *agent, void *unused)
{
    (void)agent, (void)unused;
    return !strstr(read_file(scratch("agent.prom"), NULL), "\npoolwatch_finding{");
}

Test(agent, pages_once_for_an_incident_and_stops_when_it_ends)
{
    await_output(START(.argv = ARGS(fixture("cli_service"), "idle")), "ready");
    struct process *agent = start_agent();
    assert_alerts(read_file(scratch("agent.prom"), NULL), 0);

    struct process *hung = START(.argv = ARGS(fixture("cli_service"), "hung"));
    json_t *finding = await_finding(agent, "starvation");
    assert_json_text(finding, "identity.machine", "web-1");
    await_in_file(agent, scratch("agent.prom"),
                  textf("kind=\"starvation\",fingerprint=\"%s\",culprit=\"handle_job service.c:",
                        json_string_value(json_at(finding, "fingerprint"))),
                  1);
    const char *metrics = read_file(scratch("agent.prom"), NULL);
    assert_lacks(metrics, "pid=");
    assert_alerts(metrics, 1);

    process_kill(hung);
    await_condition(agent, lacks_a_finding, NULL, "the end of the finding");
    assert_alerts(read_file(scratch("agent.prom"), NULL), 0);
}

Test(agent, counts_the_clients_of_many_processes_once)
{
    await_output(START(.argv = ARGS(fixture("cli_service"), "forking")), "ready");
    struct process *agent = start_agent();
    await_in_file(agent, scratch("agent.prom"), "address=\"port 8080\",state=\"unanswered\"} 6\n",
                  1);
    cr_assert_eq(
        count_of_text(read_file(scratch("agent.prom"), NULL), "8080\",state=\"unanswered\""), 1);
}

Test(agent, adds_up_the_pools_of_processes_that_are_alike)
{
    for (int i = 0; i < 2; i++)
        await_output(START(.argv = ARGS(fixture("cli_service"), "hung")), "ready");
    await_in_file(start_agent(), scratch("agent.prom"), "state=\"blocked\"} 8\n", 1);
}

/* Two machines, 10.9.0.1 and 10.9.0.2, each with processes and a network of its own. */
static struct process *report_on_two_machines(const char *first, const char *second)
{
    const char *machine = scratch_file(
        "machine",
        textf("ip address add 10.9.0.$1/24 dev end$1 && ip link set end$1 up || exit\n"
              "%s %s/tests/programs/cli/tier.py $2 &\n"
              "exec %s scan --follow --stall=300ms --machine=m$1 --json=$1.json >/dev/null\n",
              program("python3"), SOURCE_DIR, POOLWATCH_PATH));
    const char *own = "unshare --pid --fork --mount-proc --kill-child sh";
    const char *inner = scratch_file(
        "inner",
        textf("%s link add end2 type veth peer name end1 netns $PPID && exec %s %s 2 '%s'\n",
              program("ip"), own, machine, second));
    struct process *both = START(.argv = ARGS("unshare", "--net", "sh", "-c",
                                              textf("unshare --net sh %s & until ip link show "
                                                    "end1; do sleep 0.05; done; %s %s 1 '%s'",
                                                    inner, own, machine, first)));
    await_in_file(both, scratch("1.json"), "\"kind\": \"starvation\"", 1);
    await_in_file(both, scratch("2.json"), "\"kind\": \"starvation\"", 1);
    process_kill(both);
    struct process *report = POOLWATCH("report", "--json=joined.json", "1.json", "2.json");
    report->json_path = scratch("joined.json");
    assert_status(report, 66);
    return report;
}

Test(machines, a_chain_that_leaves_one_ends_at_the_cause_on_the_other)
{
    struct process *report = report_on_two_machines("jobs 10.9.0.2", "server");
    assert_contains(process_stdout(POOLWATCH("report", "1.json")), "on another machine");
    cr_assert_eq(json_array_size(findings(report)), 1, "%s", process_describe(report));
    json_t *finding = await_finding(report, "starvation");
    assert_culprit(finding, "look_up");
    assert_json_text(finding, "chain.0.identity.machine", "m1");
    assert_json_text(finding, "chain.1.identity.machine", "m2");
    assert_contains(process_stdout(report), " on m2");
}

Test(machines, a_cycle_through_both_is_a_deadlock)
{
    struct process *report = report_on_two_machines("server 10.9.0.2", "server 10.9.0.1");
    cr_assert(json_is_true(json_at(await_finding(report, "deadlock"), "chain_is_cycle")));
}
