/* The commands that are asked about a process or a file: `attach`, `report` and `top`. */
#include "cli_support.h"

#include "base/macros.h"

#include <signal.h>
#include <unistd.h>

static struct process *start_quiet_host(const char *mode)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = POOL(mode),
                                 .options = ARGS("stall=100ms", "log=/dev/null"));
    await_in_file(host, host->json_path, "\n", 1);
    return host;
}

static void assert_one_line_of_trouble(struct process *process, const char *cause)
{
    assert_status(process, 125);
    assert_contains(process_stderr(process), cause);
    cr_assert_eq(count_of_text(process_stderr(process), "\n"), 1, "%s", process_describe(process));
    cr_assert_str_empty(process_stdout(process));
}

/* It has adopted the process once its metrics say so. */
static struct process *start_patient_attach(const struct process *host, const char *option)
{
    struct process *attach = start_attach(host->pid, ARGS("stall=1h", "metrics=seen", option));
    await_in_file(attach, scratch("seen"), "\npoolwatch_processes{service=\"seen\"} 1", 1);
    return attach;
}

Test(attach, ends_with_the_table_and_the_verdict_even_when_all_is_well)
{
    struct process *host = START(.argv = ARGS(fixture("cli_threads")));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS("stall=0"));
    assert_healthy(attach);
    assert_contains(process_stdout(attach), "2 threads");
    assert_contains(last_line(process_stdout(attach)), "OK");
}

Test(attach, does_not_wait_out_the_stall_time_for_a_proof)
{
    struct process *attach = start_attach(start_quiet_host("deadlock")->pid, ARGS("stall=1h"));
    assert_status(attach, 66);
    assert_contains(process_stdout(attach), "wait_for_child");
}

Test(attach, gives_one_line_for_a_process_that_cannot_be_seen)
{
    assert_one_line_of_trouble(POOLWATCH("attach", "12x"), "not a process id");
    assert_one_line_of_trouble(POOLWATCH("attach", "2000000000"), "2000000000");
    assert_one_line_of_trouble(POOLWATCH("top", "2000000000"), "2000000000");
}

Test(attach, judges_a_process_that_ends_meanwhile_by_what_it_saw)
{
    struct process *host = start_quiet_host("starve");
    struct process *attach = start_patient_attach(host, NULL);
    kill(attach->pid, SIGSTOP); /* so that no look finds the host half gone */
    kill(host->pid, SIGKILL);
    await_exit(host);
    kill(attach->pid, SIGCONT);
    assert_status(attach, 0);
    assert_contains(process_stderr(attach), "ended while it was being looked at");
    assert_contains(process_stdout(attach), "watched 1 process, 1 pool");
}

Test(attach, gives_one_line_for_a_process_that_is_stopped_meanwhile)
{
    struct process *host = start_quiet_host("starve");
    struct process *attach = start_patient_attach(host, NULL);
    kill(host->pid, SIGSTOP);
    assert_one_line_of_trouble(attach, "stopped");
    assert_one_line_of_trouble(start_attach(host->pid, NULL), "stopped");
}

Test(attach, does_not_call_healthy_what_it_had_no_time_to_judge)
{
    struct process *attach = start_patient_attach(start_quiet_host("starve"), NULL);
    kill(attach->pid, SIGINT);
    assert_status(attach, 125);
    assert_contains(process_stdout(attach), "interrupted");
}

Test(attach, follows_until_interrupted)
{
    struct process *host = start_quiet_host("starve");
    struct process *attach = start_attach(host->pid, ARGS("follow", "stall=100ms"));
    await_output(attach, "STARVATION");
    process_send(host, "\n");
    await_output(attach, "RECOVERED");
    kill(attach->pid, SIGINT);
    assert_status(attach, 66);
    assert_contains(process_stdout(attach), "3 threads");
}

Test(report, shows_again_what_attach_showed)
{
    struct process *attach = start_attach(start_quiet_host("deadlock")->pid, NULL);
    assert_status(attach, 66);
    struct process *report = POOLWATCH("report", attach->json_path);
    assert_status(report, 66);
    cr_assert_str_eq(process_stdout(report), process_stdout(attach));
}

Test(report, never_calls_a_bad_file_healthy)
{
    assert_one_line_of_trouble(POOLWATCH("report", "missing"), "No such file");
    assert_one_line_of_trouble(POOLWATCH("report", "."), "Is a directory");
    assert_one_line_of_trouble(POOLWATCH("report", scratch_file("empty", "")), "no report");
    assert_one_line_of_trouble(POOLWATCH("report", scratch_file("text", "hello\n")), "text:1:");
    assert_one_line_of_trouble(POOLWATCH("report", POOLWATCH_PATH), "core");
    assert_one_line_of_trouble(POOLWATCH("report", scratch_file("core.zst", "\x28\xb5\x2f\xfd.")),
                               "is compressed");
}

Test(report, shows_what_came_before_the_damage_and_spares_its_input)
{
    const char *saved = RUN(.via = VIA_CHECK, .argv = POOL("deadlock"))->json_path;
    assert_one_line_of_trouble(POOLWATCH("report", "--html", saved, saved), "both the input");
    cr_assert_eq(truncate(saved, (off_t)strlen(read_file(saved, NULL)) - 5), 0);
    struct process *report = POOLWATCH("report", saved);
    assert_status(report, 125);
    assert_contains(process_stdout(report), "DEADLOCK");
    assert_contains(process_stderr(report), ".json:2:");
}

Test(report, adds_names_from_a_debug_directory)
{
    const char *pool = fixture("cli_pool");
    assert_status(RUN(.argv = SHELL("mkdir debug && %s --only-keep-debug %s debug/pool.debug && "
                                    "objcopy --strip-all %s pool",
                                    program("objcopy"), pool, pool)),
                  0);
    const char *saved = RUN(.via = VIA_CHECK, .argv = ARGS("./pool", "deadlock"))->json_path;
    assert_lacks(process_stdout(POOLWATCH("report", saved)), "wait_for_child");
    assert_contains(process_stdout(POOLWATCH("report", "--debug-dir=debug", saved)),
                    "wait_for_child");
}

Test(top, prints_lines_to_a_pipe_until_its_reader_leaves)
{
    struct process *host = start_quiet_host("deadlock");
    struct process *top =
        RUN(.argv = SHELL("%s top %d | grep -m1 jobs", POOLWATCH_PATH, host->pid));
    assert_status(top, 0);
    assert_lacks(process_stdout(top), "\033");
}

Test(usage, names_the_commands_and_the_version)
{
    assert_contains(process_stdout(POOLWATCH("--version")), POOLWATCH_VERSION);
    const char *const commands[] = {"run", "check", "attach", "scan", "report", "top"};
    const char *usage = process_stdout(POOLWATCH("--help"));
    FOR_EACH(command, commands, COUNT_OF(commands)) {
        assert_contains(usage, textf("\n  %s ", *command));
        assert_contains(process_stdout(POOLWATCH(*command, "--help")), "--debug-dir=DIR");
    }
    assert_lacks(usage, "\n  watch ");
    assert_one_line_of_trouble(POOLWATCH("atach"), "did you mean \"attach\"?");
}
