/* Systems that withhold something, and service managers that expect something. */
#include "cli_support.h"

#include "base/macros.h"

#include <signal.h>
#include <unistd.h>

/* What poolwatch might call that systemd's SystemCallFilter=@system-service kills on, and what
 * the lists of its older versions do. */
#define UNLISTED "mincore,pidfd_getfd,ptrace,seccomp,pidfd_open,close_range"

static const char *under(const char *action, const char *calls)
{
    return textf("%s %s %s", fixture("cli_filtered"), action, calls);
}

static const char *preloaded(void)
{
    return textf("env LD_PRELOAD=%s", LIBRARY_PATH);
}

static const char *prefix(const char *command)
{
    return textf("%s %s", POOLWATCH_PATH, command);
}

Test(filters, a_deadlock_is_reported_under_a_services_filter)
{
    const char *const ways[] = {preloaded(), prefix("run")};
    FOR_EACH(way, ways, COUNT_OF(ways)) {
        struct process *host =
            START(.argv = SHELL("exec %s %s %s deadlock", under("kill", UNLISTED), *way,
                                fixture("cli_pool")));
        await_output(host, "wait_for_child");
    }
}

Test(filters, one_that_kills_on_enrolling_leaves_the_host_unwatched_and_says_so)
{
    const char *const calls[] = {"socket", "memfd_create", "sendmsg", "ftruncate", "setsid"};
    FOR_EACH(call, calls, COUNT_OF(calls)) {
        struct process *host = RUN(.argv = SHELL("exec %s %s %s healthy", under("kill", *call),
                                                 preloaded(), fixture("cli_pool")));
        assert_status(host, 0);
        assert_contains(process_stderr(host), "not watching pid");
    }
}

Test(filters, check_watches_from_outside_what_cannot_enrol)
{
    const char *filter = under("kill", "socket"), *check = prefix("check --fail-on hazard");
    const char *const orders[] = {textf("%s %s", filter, check), textf("%s %s", check, filter)};
    FOR_EACH(order, orders, COUNT_OF(orders)) {
        struct process *run = START(.argv = SHELL("exec %s %s", *order, fixture("cli_threads")));
        await_output(run, "so it is watched from outside");
        process_close_stdin(run);
        assert_status(run, 0);
    }
}

Test(old_kernels, need_no_pidfd)
{
    const char *old = under("refuse", "pidfd_open,pidfd_getfd,close_range");
    const char *pool = fixture("cli_pool");
    struct process *check = RUN(.argv = SHELL("exec %s %s %s healthy", old,
                                              prefix("check --fail-on starvation"), pool));
    assert_status(check, 0);
    assert_contains(process_stderr(check), "watched 1 process");

    /* This waits for the side process, which must notice that its host has gone. */
    struct process *host = RUN(.argv = SHELL("exec %s %s %s hazard", old, preloaded(), pool));
    assert_contains(process_stderr(host), "HAZARD");

    host = START(.via = VIA_PRELOAD, .argv = POOL("deadlock"));
    await_finding(host, "deadlock");
    assert_status(RUN(.argv = SHELL("exec %s %s %d", old, prefix("attach"), host->pid)), 66);
}

Test(other_libcs, a_musl_child_starts)
{
    const char *source = SOURCE_DIR "/tests/programs/cli/threads.c";
    assert_status(RUN(.argv = ARGS(program("musl-gcc"), "-pthread", source, "-o", "musl")), 0);
    const enum via ways[] = {VIA_PRELOAD, VIA_CHECK};
    FOR_EACH(via, ways, COUNT_OF(ways)) {
        struct process *host = RUN(.via = *via, .argv = SHELL("./musl"), .input = "");
        assert_status(host, 0);
        cr_assert_str_eq(process_stdout(host), "ready\n");
    }
}

Test(namespaces, a_hazard_in_another_network_counts)
{
    if (RUN(.argv = ARGS("unshare", "-rn", "true"))->status != 0)
        cr_skip_test("cannot make a network namespace here");
    struct process *check =
        RUN(.via = VIA_CHECK, .options = ARGS("fail-on=hazard"),
            .argv = SHELL("ls /tmp/${POOLWATCH_WATCHER#*:} >socket && unshare -rn %s hazard",
                          fixture("cli_pool")));
    assert_status(check, 66);
    cr_assert_eq(count_of_text(process_stderr(check), "HAZARD"), 1, "%s", process_describe(check));
    assert_status(RUN(.argv = SHELL("ls $(cat socket)")), 2);
}

/* Each has a /sys/fs/cgroup of its own, in which only the host's group is said to be frozen. */
Test(namespaces, a_paused_container_is_known_from_inside_another)
{
    const char *contained = "exec unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && ";
    struct process *host =
        START(.argv = SHELL("%s cd /sys/fs/cgroup && echo frozen 1 >cgroup.events && mkdir freezer "
                            "&& echo FROZEN >freezer/freezer.state && exec %s hung'",
                            contained, fixture("cli_service")));
    await_output(host, "ready");
    struct process *attach =
        RUN(.argv = SHELL("%s exec %s %d'", contained, prefix("attach"), host->pid));
    assert_status(attach, 125);
    assert_contains(process_stdout(attach), "it is stopped");
}

/* A host that is not dumpable hides from a watcher without CAP_SYS_PTRACE what Yama's scope 2 does.
 */
Test(hidden_calls, are_not_passed_over_in_silence)
{
    const char *source = SOURCE_DIR "/tests/vm/orders.c";
    assert_status(
        RUN(.argv = ARGS(program("cc"), "-D_GNU_SOURCE", "-pthread", source, "-o", "orders")), 0);
    struct process *run =
        START(.argv = SHELL("exec setpriv --bounding-set=-sys_ptrace %s ./orders private",
                            prefix("run --stall=300ms")));
    await_output(run, "the kernel hides its system calls");
}

Test(limits, the_command_outlives_a_watcher_that_runs_out_of_memory)
{
    struct process *check =
        START(.argv = ARGS(POOLWATCH_PATH, "check", "sh", "-c",
                           textf("prlimit --pid $PPID --as=1 && env -i %s; exit 5",
                                 fixture("cli_threads"))));
    await_output(check, "the watcher has crashed");
    process_close_stdin(check);
    assert_status(check, 5);
}

Test(service_manager, finds_the_command_in_the_process_that_it_started)
{
    const char *const settings[] = {"LISTEN_PID=$$", "WATCHDOG_PID=$$", "SYSTEMD_EXEC_PID=$$",
                                    "NOTIFY_SOCKET=notify"};
    FOR_EACH(setting, settings, COUNT_OF(settings)) {
        struct process *service =
            START(.argv = SHELL("%s exec %s --json=%td.json %s deadlock", *setting, prefix("run"),
                                setting - settings, fixture("cli_pool")),
                  .env = ARGS("SYSTEMD_EXEC_PID"));
        service->json_path = scratch(textf("%td.json", setting - settings));
        cr_assert_eq(await_ready(service), service->pid);
        assert_json_int(await_finding(service, "deadlock"), "pid", service->pid);
        cr_assert_str_empty(children_of(service->pid));
        kill(service->pid, SIGTERM);
        assert_status(process_finish(service), 128 + SIGTERM);
    }
}

Test(service_manager, keeps_the_daemon_of_a_forking_service_without_being_told_its_pid)
{
    struct process *service =
        START(.argv = SHELL("exec setsid --wait %s --json=found.json sh -c 'exec 3<&0; "
                            "(read go <&3; exec %s deadlock) &'",
                            prefix("run"), fixture("cli_pool")),
              .env = ARGS("SYSTEMD_EXEC_PID", "NOTIFY_SOCKET", "INVOCATION_ID=1"));
    service->json_path = scratch("found.json");
    assert_status(service, 0);
    process_send(service, "\n");
    assert_culprit(await_finding(service, "deadlock"), "wait_for_child");
}

Test(service_manager, sees_a_bad_start_fail)
{
    const char *run = textf("LISTEN_PID=$$ exec %s", prefix("run"));
    struct process *service = RUN(.argv = SHELL("%s --log=/nonexistent/log echo ran", run));
    assert_status(service, 125);
    cr_assert_str_empty(process_stdout(service));
    assert_status(RUN(.argv = SHELL("%s no-such-command", run)), 127);
}

Test(service_manager, has_its_sockets_passed_on_by_check)
{
    assert_status(
        RUN(.argv = SHELL("LISTEN_PID=$$ exec %s sh -c '[ $LISTEN_PID = $$ ]'", prefix("check"))),
        0);
}

Test(servers, workers_that_make_no_thread_are_watched)
{
    struct process *run = START(.via = VIA_RUN, .argv = ARGS(fixture("cli_prefork")),
                                .options = ARGS("metrics=run.prom"));
    await_in_file(run, scratch("run.prom"), "\npoolwatch_process_blind{", 3);
    struct process *attach = start_attach(await_ready(run), ARGS("stall=0"));
    assert_healthy(attach);
    assert_contains(process_stdout(attach), "watched 3 processes");
    cr_assert_eq(count_of_text(process_stdout(attach), "cli_prefork (pid"), 1, "%s",
                 process_describe(attach));
}

Test(servers, an_event_loop_with_no_second_thread_is_watched)
{
    struct process *check = START(.via = VIA_CHECK, .options = ARGS("metrics=check.prom"),
                                  .argv = ARGS(program("python3"), "-c",
                                               "import select; loop = select.epoll(); input()"));
    await_in_file(check, scratch("check.prom"), "\npoolwatch_process_blind{", 1);
}
