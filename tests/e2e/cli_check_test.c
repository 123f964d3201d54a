#include "cli_support.h"

#include "base/macros.h"

#include <signal.h>
#include <unistd.h>

#define POOL_SOURCE "tests/programs/cli/pool.c"
#define CHECK(...) RUN(.via = VIA_CHECK, __VA_ARGS__)

static void assert_verdict(const struct process *check, const char *verdict)
{
    assert_contains(last_line(process_stderr(check)), verdict);
}

Test(check, a_pass_says_what_was_watched)
{
    const char *pool = fixture("cli_pool");
    struct process *check = CHECK(.argv = SHELL("%s healthy; %s healthy", pool, pool));
    assert_healthy(check);
    assert_contains(process_stderr(check), "watched 2 processes, 2 pools and 4 tasks");
    assert_verdict(check, "OK");
    assert_contains(process_stderr(CHECK(.argv = ARGS("true"))), "none was seen to start a thread");
}

Test(check, a_proven_deadlock_ends_the_whole_tree)
{
    struct process *check =
        CHECK(.argv = SHELL("trap '' TERM; (setsid sleep 1000 &); %s deadlock; echo went on",
                            fixture("cli_pool")),
              .options = ARGS("stall=1h", "confirm=1h"));
    assert_status(check, 66);
    assert_json_int(await_finding(check, "deadlock"), "pid", await_ready(check));
    assert_lacks(process_stdout(check), "went on");
    assert_verdict(check, "FAILED");
}

Test(check, leaves_nothing_behind_a_command_that_ends_or_if_it_is_killed)
{
    struct process *untidy = CHECK(.argv = SHELL("setsid sleep 1000 & echo ready $!; exit 4"));
    assert_status(untidy, 4);
    assert_contains(process_stderr(untidy), "ending what the command left running: ");
    assert_contains(process_stderr(untidy), textf(" (pid %d)\n", await_ready(untidy)));
    struct process *check = START(.via = VIA_CHECK, .argv = ARGS(fixture("cli_signals")));
    await_ready(check);
    kill(check->pid, SIGKILL);
    assert_status(process_finish(check), 128 + SIGKILL);
}

Test(check, spares_a_child_that_it_did_not_start)
{
    struct process *check =
        START(.argv = SHELL("%s & exec %s check %s deadlock >/dev/null", fixture("cli_signals"),
                            POOLWATCH_PATH, fixture("cli_pool")));
    pid_t bystander = await_ready(check);
    assert_status(check, 66);
    kill(bystander, SIGHUP);
    await_output(check, "got HUP");
    assert_lacks(process_stdout(check), "got TERM");
}

Test(check, an_inferred_deadlock_ends_the_run_once_confirmed)
{
    struct process *check =
        CHECK(.argv = POOL("retry"), .options = ARGS("stall=200ms", "confirm=1s"));
    assert_status(check, 66);
    await_finding(check, "deadlock");
    assert_contains(process_stderr(check), "inferred");
    assert_lacks(process_stdout(check), "done");
}

Test(check, an_inferred_deadlock_that_recovers_is_corrected)
{
    struct process *check =
        START(.via = VIA_CHECK, .argv = POOL("retry"),
              .options = ARGS("stall=200ms", "confirm=1h", "junit=out.xml", "fail-on=starvation"));
    await_finding(check, "deadlock");
    process_close_stdin(check);
    assert_status(check, 66);
    assert_json_text(await_finding(check, "recovery"), "was", "starvation");
    assert_contains(process_stdout(check), "done");
    assert_verdict(check, "FAILED: starvation in retry_child");
    assert_lacks(last_line(process_stderr(check)), "deadlock");
    assert_contains(read_file(scratch("out.xml"), NULL), "type=\"starvation\"");
}

Test(check, a_corrected_deadlock_passes_when_only_deadlocks_fail)
{
    struct process *check = START(.via = VIA_CHECK, .argv = POOL("retry"),
                                  .options = ARGS("stall=200ms", "confirm=1h"));
    await_finding(check, "deadlock");
    process_close_stdin(check);
    assert_status(check, 0);
}

Test(check, a_timeout_takes_a_last_look_at_every_process)
{
    struct process *check = CHECK(.argv = SHELL("sleep 1000 | %s", fixture("cli_threads")),
                                  .options = ARGS("timeout=1s", "junit=out.xml"));
    assert_status(check, 124);
    assert_contains(read_file(scratch("out.xml"), NULL), "read_input");
    assert_contains(process_stderr(check), "sleep (pid");
    assert_contains(process_stderr(check), "read_input");
    assert_verdict(check, "TIMED OUT");
}

Test(check, a_finding_outranks_the_timeout)
{
    assert_status(CHECK(.argv = POOL("starve"), .options = ARGS("stall=100ms", "timeout=2s")), 66);
}

static struct process *check_a_stall_that_ends(const char *const *options)
{
    struct process *check = START(.via = VIA_CHECK, .argv = POOL("starve"), .options = options);
    await_finding(check, "starvation");
    process_close_stdin(check);
    return process_finish(check);
}

Test(check, a_stall_that_ends_is_shown_and_fails_only_on_request)
{
    struct process *lenient = check_a_stall_that_ends(ARGS("stall=100ms"));
    assert_status(lenient, 0);
    assert_contains(process_stderr(lenient), "STARVATION");
    assert_status(POOLWATCH("report", lenient->json_path), 0);
    struct process *strict = check_a_stall_that_ends(ARGS("stall=100ms", "fail-on=starvation"));
    assert_status(strict, 66);
    assert_status(POOLWATCH("report", strict->json_path), 66);
}

Test(check, a_stall_that_never_ends_is_a_hang)
{
    struct process *check =
        CHECK(.argv = POOL("starve"), .options = ARGS("stall=100ms", "max-stall=300ms"));
    assert_status(check, 66);
    assert_contains(process_stderr(check), "--max-stall");
    assert_verdict(check, "FAILED: starvation in hold_worker");
    assert_status(POOLWATCH("report", check->json_path), 66);
}

Test(check, a_nested_check_keeps_its_own_options)
{
    scratch_file("known", "starvation:*\n");
    struct process *outer =
        CHECK(.options = ARGS("stall=100ms", "fail-on=starvation"),
              .argv = SHELL("sleep 1.5 | %s check --stall=100ms --fail-on=starvation "
                            "--suppressions=known %s starve",
                            POOLWATCH_PATH, fixture("cli_pool")));
    assert_healthy(outer);
    assert_contains(process_stderr(outer), "watched 1 process, 1 pool");
    assert_json_int(await_finding(outer, "summary"), "pools", 0);
}

Test(check, a_process_that_was_watched_at_rest_still_shows_its_hazards_later)
{
    struct process *check = CHECK(.options = ARGS("stall=100ms", "fail-on=hazard"),
                                  .argv = SHELL("sleep 1.5; exec %s hazard", fixture("cli_pool")));
    assert_status(check, 66);
    await_finding(check, "hazard");
}

Test(check, its_outcome_is_repeated_by_report)
{
    struct process *hazard = CHECK(.argv = POOL("hazard"), .options = ARGS("fail-on=hazard"));
    assert_status(POOLWATCH("report", hazard->json_path), 66);
    scratch_file("known", "hazard:*\n");
    assert_status(POOLWATCH("report", "--suppressions=known", hazard->json_path), 0);

    struct process *slow = CHECK(.argv = ARGS("sleep", "1000"), .options = ARGS("timeout=100ms"));
    assert_status(POOLWATCH("report", slow->json_path), 124);

    struct process *split =
        POOLWATCH("check", "--json=%p.json", "sh", "-c",
                  textf("echo ready $$; %s deadlock; true", fixture("cli_pool")));
    struct process *summary = POOLWATCH("report", textf("%d.json", await_ready(split)));
    assert_status(summary, 66);
    assert_contains(process_stdout(summary), "FAILED: 1 deadlock");
}

Test(check, fails_by_a_signal_on_request_but_passes_on_the_commands_status)
{
    assert_status(CHECK(.argv = POOL("deadlock"), .options = ARGS("abort")), 128 + SIGABRT);
    assert_status(CHECK(.argv = SHELL("exit 66"), .options = ARGS("abort")), 66);
}

Test(check, a_hazard_fails_on_request_and_deadlocks_when_squeezed)
{
    struct process *green = CHECK(.argv = POOL("hazard"));
    assert_status(green, 0);
    assert_culprit_at(await_finding(green, "hazard"), POOL_SOURCE, "waits for its own pool");
    assert_status(CHECK(.argv = POOL("hazard"), .options = ARGS("fail-on=hazard")), 66);
    struct process *squeezed = CHECK(.argv = POOL("hazard"), .options = ARGS("squeeze=1"));
    assert_status(squeezed, 66);
    assert_json_int(await_finding(squeezed, "deadlock"), "pool.workers", 1);
}

Test(check, says_when_squeezing_has_capped_nothing)
{
    const char *complaint = "--squeeze 1 capped nothing";
    const char *const *options = ARGS("squeeze=1");
    struct process *fixed =
        CHECK(.argv = SHELL("nproc; %s", fixture("cli_threads")), .options = options, .input = "");
    assert_contains(process_stderr(fixed), complaint);
    assert_lacks(process_stderr(CHECK(.argv = POOL("healthy"), .options = options)), complaint);
    struct process *node = CHECK(.argv = ARGS(program("node"), "-e", "setTimeout(() => {}, 300)"),
                                 .options = ARGS("squeeze=3"), .env = ARGS("UV_THREADPOOL_SIZE"));
    assert_lacks(process_stderr(node), "capped nothing");
}

Test(check, squeezing_never_enlarges_a_pool)
{
    struct process *env = CHECK(.argv = ARGS("env"), .options = ARGS("squeeze=9"),
                                .env = ARGS("RAYON_NUM_THREADS=16", "TOKIO_WORKER_THREADS=3",
                                            "UV_THREADPOOL_SIZE", "JAVA_TOOL_OPTIONS=-Xss1m"));
    const char *const settings[] = {"POOLWATCH_SQUEEZE=9\n", "RAYON_NUM_THREADS=9\n",
                                    "TOKIO_WORKER_THREADS=3\n", "UV_THREADPOOL_SIZE=4\n",
                                    "JAVA_TOOL_OPTIONS=-Xss1m -XX:ActiveProcessorCount="};
    FOR_EACH(setting, settings, COUNT_OF(settings))
        assert_contains(process_stdout(env), *setting);
}

Test(check, watches_from_outside_what_does_not_load_the_library)
{
    const char *const *const commands[] = {ARGS(fixture("cli_threads_static")),
                                           SHELL("env -i %s; true", fixture("cli_threads"))};
    FOR_EACH(command, commands, COUNT_OF(commands)) {
        struct process *check =
            START(.via = VIA_CHECK, .argv = *command, .options = ARGS("fail-on=hazard"));
        await_output(check, "watched from outside");
        process_close_stdin(check);
        assert_status(check, 0);
        assert_contains(process_stderr(check), "watched 1 process");
    }
}

Test(check, says_that_a_setuid_command_does_not_load_the_library)
{
    if (geteuid() != 0)
        cr_skip_test("only root can give a file away");
    assert_status(RUN(.argv = ARGS("install", "-o65534", "-m4755", fixture("cli_threads"), "suid")),
                  0);
    struct process *check = START(.via = VIA_CHECK, .argv = ARGS("./suid"));
    await_output(check, "suid (pid");
    process_close_stdin(check);
    await_exit(check);
    const char *text = process_stderr(check);
    cr_assert(strstr(text, "is setuid") || strstr(text, "not watched"), "%s", text);
}

Test(check, a_static_command_that_ends_unseen_passes_only_as_not_hung)
{
    const char *const *command = ARGS(fixture("cli_threads_static"));
    assert_status(CHECK(.argv = command, .input = ""), 0);
    struct process *check =
        CHECK(.argv = command, .input = "", .options = ARGS("fail-on=starvation"));
    /* On a busy machine it may last long enough to be seen. */
    bool was_seen = strstr(process_stderr(check), "so it is watched from outside");
    assert_status(check, was_seen ? 0 : 125);
    assert_contains(process_stderr(check), "statically linked");
    assert_verdict(check, was_seen ? "OK" : "COULD NOT LOOK");
}

Test(check, a_printed_suppression_suppresses)
{
    struct process *first = CHECK(.argv = POOL("hazard"), .options = ARGS("print-suppressions"));
    const char *line = strstr(process_stderr(first), "\nhazard:");
    cr_assert_not_null(line, "%s", process_describe(first));
    scratch_file("known",
                 textf("%.*s\r\ndeadlock:gone_*\r\n", (int)strcspn(line + 1, "\n"), line + 1));

    struct process *second =
        CHECK(.argv = POOL("hazard"), .options = ARGS("fail-on=hazard", "suppressions=known"));
    assert_healthy(second);
    assert_contains(process_stderr(second), "deadlock:gone_*");
    assert_verdict(second, "1 suppressed");
}

Test(check, a_bad_suppression_is_named_by_file_and_line)
{
    scratch_file("known", "# fine\nhazzard:x\n");
    struct process *check = CHECK(.argv = ARGS("true"), .options = ARGS("suppressions=known"));
    assert_status(check, 125);
    assert_contains(process_stderr(check), "known:2:");
}

Test(check, every_output_shows_the_same_finding)
{
    struct process *check =
        CHECK(.argv = POOL("deadlock"), .env = ARGS("GITHUB_WORKSPACE=/"),
              .options = ARGS("junit=out.xml", "html=out.html", "log=out.log", "github"));
    assert_status(check, 66);
    json_t *finding = await_finding(check, "deadlock");
    const char *fingerprint = json_string_value(json_at(finding, "fingerprint"));
    const char *const files[] = {"out.xml", "out.html", "out.log"};
    FOR_EACH(file, files, COUNT_OF(files))
        assert_contains(read_file(scratch(*file), NULL), fingerprint);
    assert_contains(process_stderr(check),
                    textf(POOL_SOURCE ",line=%d,",
                          marked_line(SOURCE_DIR "/" POOL_SOURCE, "waits for its own pool")));
    assert_verdict(check, "FAILED");
}

Test(check, does_not_pass_when_its_report_is_lost)
{
    struct process *check = CHECK(.argv = POOL("healthy"), .options = ARGS("junit=/dev/full"));
    assert_status(check, 125);
    assert_contains(process_stderr(check), "No space left on device");
    assert_verdict(check, "FAILED");

    check = CHECK(.argv = POOL("deadlock"), .options = ARGS("html=/dev/full"));
    assert_status(check, 125);
    struct process *report =
        RUN(.argv = SHELL("%s report %s >/dev/full", POOLWATCH_PATH, check->json_path));
    assert_status(report, 125);
    assert_contains(process_stderr(report), "cannot write to stdout");
}

static void check_sanitized(const char *compiler, const char *sanitizer)
{
    /* The pool too, or TSan would not see how it synchronises. */
    struct process *build =
        RUN(.argv = SHELL("cc=\"$CC -g -D_GNU_SOURCE -fsanitize=%s -pthread\";"
                          "$cc -shared -fPIC \"$TOP\"/samples/refpool/*.c -o librefpool.so &&"
                          "$cc \"$TOP\"/" POOL_SOURCE " -I\"$TOP\"/samples/refpool ./librefpool.so",
                          sanitizer),
            .env = ARGS(textf("CC=%s", program(compiler)), "TOP=" SOURCE_DIR));
    /* Some kernels lay out memory in a way that older runtimes cannot work with. */
    if (build->status || RUN(.argv = ARGS("setarch", "-R", "./a.out", "healthy"))->status)
        cr_skip_test("%s cannot make a working program with -fsanitize=%s", compiler, sanitizer);

    assert_healthy(CHECK(.argv = ARGS("setarch", "-R", "./a.out", "healthy")));
    struct process *hung = CHECK(.argv = ARGS("setarch", "-R", "./a.out", "deadlock"));
    assert_status(hung, 66);
    assert_culprit_at(await_finding(hung, "deadlock"), POOL_SOURCE, "waits for its own pool");
    assert_lacks(process_stderr(hung), "Sanitizer");
}

Test(sanitized, gcc_address)
{
    check_sanitized("gcc", "address");
}

Test(sanitized, gcc_thread)
{
    check_sanitized("gcc", "thread");
}

Test(sanitized, clang_address)
{
    check_sanitized("clang", "address");
}

Test(sanitized, clang_thread)
{
    check_sanitized("clang", "thread");
}
