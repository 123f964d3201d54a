/* The manual's recipes, run as they are printed. */
#include "cli_support.h"

#include <signal.h>
#include <string.h>

/* The rest of the code block that `start` begins in. */
static const char *recipe(const char *page, const char *start)
{
    const char *text = strstr(read_file(textf("%s/docs/%s", SOURCE_DIR, page), NULL), start);
    cr_assert_not_null(text, "%s lacks \"%s\"", page, start);
    return textf("%.*s", (int)(strstr(text, "```") - text), text);
}

Test(recipes, the_alert_rules_are_valid)
{
    const char *rules = scratch_file("rules.yml", recipe("operating.md", "groups:"));
    assert_status(RUN(.argv = ARGS(program("promtool"), "check", "rules", rules)), 0);
}

Test(recipes, an_alert_fires_for_metrics_that_a_killed_watcher_left)
{
    scratch_file("rules.yml", recipe("operating.md", "groups:"));
    scratch_file("test.yml",
                 "rule_files: [rules.yml]\n"
                 "tests:\n"
                 "- interval: 1m\n"
                 "  input_series:\n"
                 "  - {series: 'poolwatch_last_look_timestamp_seconds{service=\"alive\"}',\n"
                 "     values: 0+60x10}\n"
                 "  - {series: 'poolwatch_last_look_timestamp_seconds{service=\"killed\"}',\n"
                 "     values: 0+1x10}\n"
                 "  alert_rule_test:\n"
                 "  - {eval_time: 10m, alertname: ThreadPoolsNotWatched,\n"
                 "     exp_alerts: [{exp_labels: {service: killed}}]}\n");
    assert_status(RUN(.argv = ARGS(program("promtool"), "test", "rules", "test.yml")), 0);
}

Test(recipes, the_hook_ends_a_deadlocked_process)
{
    program("jq");
    scratch_file("hook", recipe("operating.md", "#!/bin/sh"));
    assert_status(
        RUN(.via = VIA_PRELOAD, .argv = POOL("deadlock"), .options = ARGS("on-finding=sh hook")),
        128 + SIGKILL);
}

static int probe(const char *metrics)
{
    const char *quoted = recipe("operating.md", "'! grep");
    const char *command = textf("%.*s", (int)(strstr(quoted, "/tmp/") - quoted - 1), quoted + 1);
    return RUN(.argv = SHELL("%s%s", command, metrics))->status;
}

Test(recipes, the_liveness_probe_fails_on_a_deadlock_only)
{
    cr_assert_eq(probe("missing.prom"), 0);
    struct process *starved = START(.via = VIA_RUN, .argv = POOL("starve"),
                                    .options = ARGS("stall=100ms", "metrics=starved.prom"));
    await_in_file(starved, scratch("starved.prom"), "\",kind=\"starvation\"} 1", 1);
    cr_assert_eq(probe("starved.prom"), 0);

    struct process *hung =
        START(.via = VIA_RUN, .argv = POOL("deadlock"), .options = ARGS("metrics=hung.prom"));
    await_in_file(hung, scratch("hung.prom"), "\",kind=\"deadlock\"} 1", 1);
    cr_assert_eq(probe("hung.prom"), 1);
}
