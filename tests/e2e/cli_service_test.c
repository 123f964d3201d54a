/* Watching something that runs for long: the side process, logs, metrics and the hook. */
#include "cli_support.h"

#include "base/macros.h"
#include "safety_support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static const enum via watchers[] = {VIA_PRELOAD, VIA_RUN};

Test(side_process, goes_on_without_a_bad_option)
{
    struct process *host =
        START(.via = VIA_PRELOAD, .argv = POOL("deadlock"),
              .options = ARGS("stlal=1s", "stall=soon", "log=/nonexistent/log", "timeout=1s"));
    await_output(host, "SUMMARY");
    const char *const complaints[] = {"did you mean \"stall\"?", "takes a duration",
                                      "cannot write to /nonexistent/log", "timeout needs"};
    FOR_EACH(complaint, complaints, COUNT_OF(complaints))
        cr_assert_eq(count_of_text(process_stderr(host), *complaint), 1, "%s", *complaint);
}

Test(side_process, ends_with_its_host_in_silence)
{
    struct process *host = RUN(.via = VIA_PRELOAD, .argv = POOL("healthy"));
    assert_healthy(host);
    cr_assert_str_empty(process_stderr(host));
}

Test(service, the_log_takes_the_text_of_each_process)
{
    FOR_EACH(via, watchers, COUNT_OF(watchers)) {
        struct process *host =
            START(.via = *via, .argv = POOL("deadlock"), .options = ARGS("log=pool.%p.log"));
        await_in_file(host, scratch(textf("pool.%d.log", await_ready(host))), "  found: ", 1);
        cr_assert_str_empty(process_stderr(host));
    }
}

Test(service, metrics_follow_an_episode)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = POOL("starve"),
                                 .options = ARGS("stall=100ms", "metrics=pools.prom"));
    await_in_file(host, scratch("pools.prom"),
                  "\npoolwatch_findings_total{service=\"pools\",kind=\"starvation\"} 1", 1);
    process_send(host, "\n");
    await_in_file(host, scratch("pools.prom"), "\npoolwatch_recoveries_total{service=\"pools\"} 1",
                  1);
    process_close_stdin(host);
    assert_status(process_finish(host), 0);
    assert_contains(read_file(scratch("pools.prom"), NULL),
                    "\npoolwatch_processes{service=\"pools\"} 0");
}

static bool is_gone(struct process *host, void *path)
{
    (void)host;
    return access(path, F_OK) != 0;
}

Test(service, metrics_do_not_outlive_a_watcher_that_is_ended)
{
    struct process *host =
        START(.via = VIA_PRELOAD, .argv = POOL("starve"), .options = ARGS("metrics=pools.prom"));
    await_in_file(host, scratch("pools.prom"), "\npoolwatch_pool_workers{", 1);
    kill(watcher_pid(host->pid), SIGTERM);
    await_in_file(host, scratch("pools.prom"), "\npoolwatch_watching{service=\"pools\"} 0", 1);
    assert_lacks(read_file(scratch("pools.prom"), NULL), "\npoolwatch_pool_");

    host = START(.via = VIA_PRELOAD, .argv = POOL("starve"), .options = ARGS("metrics=%p.prom"));
    await_ready(host);
    pid_t watcher = watcher_pid(host->pid);
    const char *path = scratch(textf("%d.prom", watcher));
    await_in_file(host, path, "\npoolwatch_pool_workers{", 1);
    kill(watcher, SIGTERM);
    await_condition(host, is_gone, (void *)path, "the removal of the metrics");
}

Test(service, the_hook_gets_the_json_and_is_not_watched)
{
    FOR_EACH(via, watchers, COUNT_OF(watchers)) {
        const char *hook = textf("on-finding=env >env.%d; cat >hook.%d", *via, *via);
        struct process *host = START(.via = *via, .argv = POOL("deadlock"), .options = ARGS(hook));
        const char *path = scratch(textf("hook.%d", *via));
        await_in_file(host, path, "\n", 1);
        cr_assert(json_equal(json_at(json_lines(path), "0"), await_finding(host, "deadlock")));
        assert_lacks(read_file(scratch(textf("env.%d", *via)), NULL), "LD_PRELOAD");
    }
}

Test(service, a_hook_that_fails_is_named)
{
    struct process *check =
        RUN(.via = VIA_CHECK, .argv = POOL("deadlock"), .options = ARGS("on-finding=exit 9"));
    assert_contains(process_stderr(check), "the on-finding command ended with status 9");
}

static void flap(struct process *host, size_t times)
{
    for (size_t time = 1; time <= times; time++) {
        await_in_file(host, host->json_path, "\n", 2 * time - 1); /* a finding */
        process_send(host, "\n");
        await_in_file(host, host->json_path, "\n", 2 * time); /* its recovery */
        if (time < times)
            process_send(host, "\n");
    }
    process_close_stdin(host);
}

Test(service, repeats_are_counted_while_the_hook_hangs)
{
    struct process *host = START(.via = VIA_RUN, .argv = POOL("starve"),
                                 .options = ARGS("stall=100ms", "on-finding=sleep 1000"));
    flap(host, 5);
    assert_status(host, 0);
    cr_assert_eq(count_of_text(process_stderr(host), "STARVATION"), 3, "%s",
                 process_describe(host));
    cr_assert_eq(count_of_text(process_stderr(host), "RECOVERED"), 3);
    assert_contains(process_stderr(host), "2 more times");
}

Test(service, a_full_disk_is_said_once_and_the_text_goes_to_stderr)
{
    FOR_EACH(via, watchers, COUNT_OF(watchers)) {
        struct process *host = START(.via = *via, .argv = POOL("starve"),
                                     .options = ARGS("stall=100ms", "log=/dev/full"));
        flap(host, 2);
        assert_status(process_finish(host), 0);
        cr_assert_eq(count_of_text(process_stderr(host), "STARVATION"), 2);
        cr_assert_eq(count_of_text(process_stderr(host), "No space left on device"), 1);
    }
}

Test(service, a_full_stderr_does_not_wedge_the_watcher)
{
    cr_assert_eq(mkfifo(scratch("full"), 0600), 0);
    int full = open(scratch("full"), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    while (write(full, "12345678", 8) > 0)
        continue;
    const char *const ways[] = {textf("%s run", POOLWATCH_PATH),
                                textf("env LD_PRELOAD=%s", LIBRARY_PATH)};
    FOR_EACH(way, ways, COUNT_OF(ways)) {
        const char *json = scratch(textf("%td.json", way - ways));
        struct process *host =
            START(.argv = SHELL("exec %s %s starve 2>full", *way, fixture("cli_pool")),
                  .env = ARGS(textf("POOLWATCH_OPTIONS=stall=100ms:json=%s", json)));
        host->json_path = json;
        flap(host, 1);
        assert_status(process_finish(host), 0);
    }
}

Test(service, a_closed_stderr_does_not_kill_the_watcher)
{
    const char *check =
        textf("%s check --json=out %s deadlock", POOLWATCH_PATH, fixture("cli_pool"));
    assert_status(RUN(.argv = SHELL("%s 2>&-", check)), 66);
    cr_assert_eq(mkfifo(scratch("unread"), 0600), 0);
    assert_status(RUN(.argv = SHELL("exec 3<>unread 2>unread 3<&-; %s", check)), 66);
    cr_assert_eq(json_array_size(json_lines(scratch("out"))), 4);
}

Test(service, colour_is_for_a_terminal_whose_user_wants_it)
{
    const char *const *script =
        ARGS(program("script"), "-qec",
             textf("%s check %s deadlock", POOLWATCH_PATH, fixture("cli_pool")), "/dev/null");
    assert_contains(process_stdout(RUN(.argv = script, .env = ARGS("TERM=xterm", "NO_COLOR"))),
                    "\033[");
    assert_lacks(process_stdout(RUN(.argv = script, .env = ARGS("TERM=xterm", "NO_COLOR=1"))),
                 "\033[");
    assert_lacks(process_stderr(RUN(.via = VIA_CHECK, .argv = POOL("deadlock"))), "\033[");
}
