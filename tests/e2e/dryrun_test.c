/* What a dry run proves, what it must not, and that the host cannot tell. */
#include "asleep.h"

#include "base/macros.h"

#include <string.h>
#include <unistd.h>

#define TASKS "tests/programs/dryrun/tasks.cpp"
#define STALL "stall=300ms"

enum { FINDING = 66, SUSPECT = 67, WORKERS = 3 };

static struct process *start_tasks(const char *mode)
{
    return start_asleep(ARGS(fixture("dryrun_tasks"), mode));
}

static json_t *diagnose(const struct process *host, const char *kind)
{
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    assert_status(attach, FINDING);
    json_t *found = findings(attach);
    assert_json_text(found, "0.kind", kind);
    assert_json_int(found, "0.pool.workers", WORKERS);
    return json_at(found, "0");
}

static void assert_proven(json_t *finding, const char *marker)
{
    assert_culprit_at(finding, TASKS, marker);
    cr_assert(json_is_true(json_at(finding, "proven")), "%s", json_describe(finding));
}

static void assert_untouched(struct process *host)
{
    process_send(host, "\n");
    await_output(host, "untouched");
    assert_lacks(process_stdout(host), "leaked");
    cr_assert_str_eq(read_file(scratch("kept"), NULL), "0");
    cr_assert_neq(access(scratch("made"), F_OK), 0);
}

Test(dryrun, the_proof_does_not_depend_on_the_build)
{
    static const char *const builds[] = {"dryrun_tasks", "dryrun_tasks_unoptimized",
                                         "dryrun_tasks_renamed", "dryrun_tasks_static"};
    FOR_EACH(build, builds, COUNT_OF(builds)) {
        json_t *finding = diagnose(start_asleep(ARGS(fixture(*build), "nested")), "deadlock");
        assert_proven(finding, "waits for the child");
        assert_json_int(finding, "pool.queued", WORKERS);
    }
}

Test(dryrun, the_proof_reaches_the_end_of_a_long_queue)
{
    enum { LONG_QUEUE = 2000 };
    json_t *finding = diagnose(start_tasks("distant"), "deadlock");
    assert_proven(finding, "waits for the child");
    assert_json_int(finding, "pool.queued", LONG_QUEUE + WORKERS);
    /* The children are of another function, and must not be counted with the head of the queue. */
    cr_assert_leq(json_integer_value(json_at(finding, "pool.origins.0.count")), LONG_QUEUE);
    assert_proven(diagnose(start_tasks("obstructed"), "deadlock"), "waits for the child");
}

Test(dryrun, check_finds_a_deadlock_where_the_library_cannot_go)
{
    const char *const *commands[] = {
        ARGS(fixture("dryrun_tasks_static"), "nested"),
        ARGS("env", "-u", "LD_PRELOAD", fixture("dryrun_tasks"), "nested")};
    FOR_EACH(command, commands, COUNT_OF(commands)) {
        struct process *check = RUN(.via = VIA_CHECK, .argv = *command, .options = ARGS(STALL));
        assert_status(check, FINDING);
        assert_proven(await_finding(check, "deadlock"), "waits for the child");
    }
}

Test(dryrun, tasks_have_no_effect_on_a_live_process)
{
    struct process *host = start_tasks("effects");
    assert_json_int(diagnose(host, "deadlock"), "pool.queued", WORKERS);
    assert_untouched(host);
}

Test(dryrun, tasks_have_no_effect_on_a_preloaded_process)
{
    struct process *host = START(.via = VIA_PRELOAD, .options = ARGS(STALL),
                                 .argv = ARGS(fixture("dryrun_tasks"), "effects"));
    await_finding(host, "deadlock");
    assert_untouched(host);
}

Test(dryrun, the_tasks_of_a_core_have_no_effect)
{
    const char *gcore = program("gcore"), *json = scratch("core.json");
    struct process *host = start_tasks("effects");
    assert_status(RUN(.argv = ARGS(gcore, "-o", scratch("core"), textf("%d", host->pid))), 0);
    struct process *report = POOLWATCH("report", "--json", json, textf("core.%d", host->pid));
    assert_status(report, FINDING);
    assert_json_text(json_lines(json), "0.kind", "deadlock");
    assert_lacks(process_stdout(report), "leaked");
    assert_untouched(host);
}

Test(dryrun, tasks_that_crash_spin_or_grow_are_still_counted)
{
    struct process *attach = start_attach(start_tasks("wild")->pid, ARGS(STALL));
    assert_status(attach, FINDING);
    assert_json_int(findings(attach), "0.pool.queued", WORKERS);
    assert_culprit_at(json_at(findings(attach), "0"), TASKS, "waits for the child");
}

Test(dryrun, no_system_call_is_cut_short)
{
    struct process *host = start_tasks("calls");
    diagnose(host, "starvation");
    await_asleep(host, host->pid);
    assert_lacks(process_stdout(host), "cut short");
}

Test(dryrun, a_line_in_the_log_is_no_progress)
{
    struct process *host = START(.via = VIA_RUN, .options = ARGS(STALL),
                                 .argv = ARGS(fixture("dryrun_tasks"), "logged"));
    assert_culprit_at(await_finding(host, "deadlock"), TASKS, "polls the child");
}

Test(dryrun, a_lock_that_names_no_owner_leads_to_its_holder)
{
    assert_culprit_at(diagnose(start_tasks("lock"), "deadlock"), TASKS, "waits for the child");
}

Test(dryrun, a_counter_is_no_lock_whatever_its_value)
{
    static const char *const counts[] = {"0", "1", "2", "3"};
    FOR_EACH(count, counts, COUNT_OF(counts)) {
        struct process *host = start_asleep(ARGS(fixture("dryrun_counter"), *count));
        struct process *attach = start_attach(host->pid, ARGS(STALL));
        assert_status(attach, 0);
        assert_contains(process_stdout(attach), " and 1 pool in ");
    }
}

Test(dryrun, workers_that_block_on_fibers_are_a_suspect_if_work_waits)
{
    struct process *host = start_asleep(ARGS(fixture("dryrun_fibers"), "5"));
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    assert_status(attach, SUSPECT);
    json_t *finding = await_finding(attach, "suspect");
    assert_json_int(finding, "pool.queued", 5);
    assert_culprit_at(finding, "tests/programs/dryrun/fibers.c", "holds the worker");

    attach = start_attach(start_asleep(ARGS(fixture("dryrun_fibers"), "0"))->pid, ARGS(STALL));
    assert_status(attach, 0);
    assert_contains(process_stdout(attach), "fetch_slowly");
}

Test(dryrun, a_worker_that_is_always_caught_idle_still_gets_on)
{
    assert_healthy(RUN(.via = VIA_CHECK, .argv = ARGS(fixture("dryrun_slow_to_wake")),
                       .options = ARGS(STALL)));
}

Test(dryrun, a_full_pipe_whose_reader_is_queued_is_a_deadlock)
{
    assert_culprit(diagnose(start_tasks("drained"), "deadlock"), "fill_pipe");
}

Test(dryrun, waits_that_the_queue_would_not_end_are_no_deadlock)
{
    static const char *const modes[] = {"unrelated", "shared", "signal", "pipe"};
    FOR_EACH(mode, modes, COUNT_OF(modes))
        assert_culprit(diagnose(start_tasks(*mode), "starvation"),
                       strcmp(*mode, "pipe") ? "await_other" : "fill_pipe");
}

Test(dryrun, without_a_sandbox_a_stuck_pool_is_a_suspect)
{
    struct process *attach =
        RUN(.argv = ARGS(fixture("cli_filtered"), "refuse", "memfd_create", POOLWATCH_PATH,
                         "attach", "--stall=300ms", textf("%d", start_tasks("nested")->pid)));
    assert_status(attach, SUSPECT);
    assert_contains(process_describe(attach), "forbids the sandbox");
}
