/* `run` and `check` as a prefix that changes nothing for the command. */
#include "cli_support.h"

#include "base/macros.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static const enum via prefixes[] = {VIA_RUN, VIA_CHECK};

Test(prefix, passes_on_input_output_and_status)
{
    FOR_EACH(via, prefixes, COUNT_OF(prefixes)) {
        struct process *cat = RUN(.via = *via, .argv = SHELL("cat; exit 3"), .input = "a\nb\n");
        assert_status(cat, 3);
        cr_assert_str_eq(process_stdout(cat), "a\nb\n");
    }
}

Test(prefix, fails_as_timeout_does)
{
    const char *plain = scratch_file("plain", "");
    FOR_EACH(via, prefixes, COUNT_OF(prefixes)) {
        struct process *missing = RUN(.via = *via, .argv = ARGS("no-such-command"));
        assert_status(missing, 127);
        cr_assert_str_eq(process_stderr(missing),
                         "poolwatch: cannot run no-such-command: No such file or directory\n");
        assert_status(RUN(.via = *via, .argv = ARGS(plain)), 126);
        assert_status(RUN(.via = *via, .argv = SHELL("kill -KILL $$")), 128 + SIGKILL);
        assert_status(RUN(.via = *via, .argv = SHELL("exit 130")), 130);
    }
}

Test(prefix, does_not_start_the_command_after_a_mistake)
{
    static const char *const mistakes[][2] = {
        {"stlal=1s", "did you mean --stall?"},
        {"stall=soon", "takes a duration"},
        {"stall=0", "only for a single look"},
        {"log=/nonexistent/log", "cannot write to /nonexistent/log"},
        {"suppressions=/nonexistent", "cannot read /nonexistent"},
    };
    FOR_EACH(mistake, mistakes, COUNT_OF(mistakes)) {
        struct process *echo =
            RUN(.via = VIA_RUN, .argv = ARGS("echo", "ran"), .options = ARGS((*mistake)[0]));
        assert_status(echo, 125);
        cr_assert_str_empty(process_stdout(echo));
        assert_contains(process_stderr(echo), (*mistake)[1]);
        cr_assert_eq(count_of_text(process_stderr(echo), "\n"), 1);
    }
}

Test(prefix, hands_down_signal_settings_limits_and_descriptors_as_they_were)
{
    const char *script = "ulimit -Sn 200; $0 sh -c 'ulimit -Sn'; "
                         "exec 7</dev/null <&-; env --ignore-signal=CHLD,PIPE,INT "
                         "--block-signal=USR1 $0 grep '^Sig[BI]' /proc/self/status; "
                         "$0 ls /proc/self/fd";
    struct process *plain = RUN(.argv = ARGS("sh", "-c", script, "env"));
    assert_contains(process_stdout(plain), "SigBlk:\t0000000000000200");
    const char *prefix = textf("%s check --on-finding=true --json=out", POOLWATCH_PATH);
    struct process *checked = RUN(.argv = ARGS("sh", "-c", script, prefix));
    assert_status(checked, 0);
    cr_assert_str_eq(process_stdout(checked), process_stdout(plain));
}

Test(prefix, lets_a_pipe_end_when_the_command_closes_it)
{
    struct process *pipeline =
        START(.argv =
                  SHELL("%s run sh -c 'exec >&- 5>&-; read line' 5>&1 | (cat; echo end of file)",
                        POOLWATCH_PATH));
    await_output(pipeline, "end of file");
}

Test(prefix, keeps_an_existing_preload)
{
    struct process *env = RUN(.via = VIA_RUN, .argv = ARGS("printenv", "LD_PRELOAD"),
                              .env = ARGS("LD_PRELOAD=libm.so.6"));
    cr_assert_str_eq(process_stdout(env), textf("libm.so.6:%s\n", realpath(LIBRARY_PATH, NULL)));
}

Test(prefix, works_from_a_folder_with_a_space_and_a_colon)
{
    cr_assert_eq(mkdir(scratch("a b:c"), 0700), 0);
    assert_status(RUN(.argv = ARGS("cp", POOLWATCH_PATH, "a b:c")), 0);
    const char *const *check = ARGS("a b:c/poolwatch", "check", fixture("cli_pool"), "deadlock");
    struct process *alone = RUN(.argv = check);
    assert_status(alone, 125);
    assert_contains(process_stderr(alone), "cannot find libpoolwatch.so");
    assert_status(RUN(.argv = ARGS("cp", LIBRARY_PATH, "a b:c")), 0);
    assert_status(RUN(.argv = check), 66);
}

Test(prefix, relays_signals_but_does_not_echo_the_commands_own)
{
    FOR_EACH(via, prefixes, COUNT_OF(prefixes)) {
        struct process *host = START(.via = *via, .argv = ARGS(fixture("cli_signals")));
        await_ready(host);
        kill(host->pid, SIGHUP);
        await_output(host, "got HUP");
        kill(host->pid, SIGUSR2);
        await_output(host, "got USR1");
        kill(host->pid, SIGTERM);
        assert_status(host, 0);
        assert_contains(process_stdout(host), "\ngot HUP\ngot USR2\ngot USR1\ngot TERM\n");
    }
}

Test(prefix, stops_and_continues_with_the_command)
{
    struct process *job = START(.via = VIA_CHECK, .argv = ARGS(fixture("cli_signals")));
    pid_t command = await_ready(job);
    kill(job->pid, SIGTSTP);
    await_state(job, command, 'T', true);
    await_state(job, job->pid, 'T', true);
    kill(job->pid, SIGCONT);
    await_output(job, "got CONT");

    kill(command, SIGSTOP);
    await_state(job, command, 'T', true);
    kill(command, SIGCONT);
    kill(command, SIGTERM);
    assert_status(job, 0);
}

Test(prefix, shares_the_terminal_and_one_ctrl_c_is_one_signal)
{
    const char *line = textf("exec %s run sh -c 'test -t 0 -a -t 1 && exec %s'", POOLWATCH_PATH,
                             fixture("cli_signals"));
    struct process *terminal = START(.argv = ARGS(program("script"), "-qefc", line, "/dev/null"),
                                     .env = ARGS("SHELL=/bin/sh"));
    pid_t poolwatch = (pid_t)strtol(await_output(terminal, "under ") + strlen("under "), NULL, 10);
    process_send(terminal, "\003");
    await_output(terminal, "got INT");
    kill(poolwatch, SIGTERM);
    assert_status(terminal, 0);
    cr_assert_eq(count_of_text(process_stdout(terminal), "got INT"), 1);
}

Test(prefix, the_command_survives_a_crash_of_the_watcher)
{
    /* A library that is cut short under a running process makes it fault. */
    assert_status(RUN(.argv = ARGS("cp", POOLWATCH_PATH, LIBRARY_PATH, ".")), 0);
    struct process *jansson =
        RUN(.argv = SHELL("cp $(ldd poolwatch | grep -o '/[^ ]*libjansson[^ ]*') ."));
    assert_status(jansson, 0);
    struct process *host =
        START(.argv = ARGS("./poolwatch", "run", "--json=out", "sh", "-c",
                           textf("truncate -s0 libjansson*; %s hazard; read line; exit 5",
                                 fixture("cli_pool"))),
              .env = ARGS("LD_LIBRARY_PATH=."));
    await_output(host, "the watcher has crashed");
    process_send(host, "\n");
    assert_status(host, 5);
}
