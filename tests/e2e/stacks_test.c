/* What the commands show of stacks: in every build, from a container, and without harm. */
#include "asleep.h"

#include "base/macros.h"

#include <signal.h>
#include <string.h>

#define SOURCE "tests/programs/stacks/nested.c"
#define STALL "stall=200ms"

enum { FINDING = 66 };

static const char *const BUILDS[] = {"gcc_O0",   "gcc_O2",   "gcc_O2_fp",
                                     "clang_O0", "clang_O2", "clang_O2_fp"};

static const char *nested(const char *build)
{
    return fixture(textf("stacks_nested_%s", build));
}

static const char *stripped(const char *build)
{
    const char *path = scratch(build);
    assert_status(RUN(.argv = ARGS(program("strip"), "-o", path, nested(build))), 0);
    return path;
}

/* The wait and the user's own functions, which must all be sure. */
static const char *chain_of(json_t *finding)
{
    const char *chain = "";
    size_t index;
    json_t *frame;
    cr_assert_null(strstr(json_describe(finding), "libpoolwatch"), "%s", json_describe(finding));
    json_array_foreach(json_at(finding, "pool.waiters.0.stack"), index, frame) {
        const char *function = json_string_value(json_at(frame, "function"));
        cr_assert_null(json_at(frame, "guessed"), "%s", json_describe(finding));
        if (!index || !json_at(frame, "library"))
            chain = textf("%s%s%s", chain, index ? " " : "", function ? function : "?");
    }
    return chain;
}

static json_t *watch(const char *program, const char *parents, const char *kind)
{
    struct process *host =
        START(.via = VIA_RUN, .argv = ARGS(program, "2", parents), .options = ARGS(STALL));
    json_t *finding = await_finding(host, kind);
    process_kill(host);
    return finding;
}

static void check_builds(const char *parents, const char *kind)
{
    FOR_EACH(build, BUILDS, COUNT_OF(BUILDS)) {
        json_t *finding = watch(nested(*build), parents, kind);
        cr_assert_str_eq(chain_of(finding), "sem_wait await_child passes_on parent work");
        assert_culprit_at(finding, SOURCE, "waits for the child");
        cr_assert_str_eq(chain_of(watch(stripped(*build), parents, kind)), "sem_wait ? ? ? ?");
    }
}

Test(stacks, of_hooked_waits_are_right_in_every_build)
{
    check_builds("2", "deadlock");
}

Test(stacks, latched_before_an_exit_are_right_in_every_build)
{
    check_builds("1", "hazard");
}

Test(stacks, of_a_thousand_threads_fit_on_one_screen)
{
    struct process *host = start_asleep(ARGS(nested("gcc_O2"), "1000", "1000"));
    struct process *attach = process_finish(start_attach(host->pid, ARGS("stall=0")));
    assert_json_int(await_finding(attach, "deadlock"), "pool.blocked", 1000);
    cr_assert_leq(count_of_text(process_stdout(attach), "\n"), 45, "%s", process_describe(attach));
}

Test(stacks, through_musl_serve_to_prove_a_deadlock)
{
    static const char *const builds[] = {"musl", "musl_static"};
    FOR_EACH(build, builds, COUNT_OF(builds)) {
        struct process *host = start_asleep(ARGS(nested(*build), "2", "2"));
        json_t *finding = await_finding(start_attach(host->pid, NULL), "deadlock");
        assert_json_int(finding, "pool.queued", 2);
        assert_json_int(finding, "culprit.line",
                        marked_line(SOURCE_DIR "/" SOURCE, "waits for the child"));
    }
}

Test(stacks, are_saved_without_their_contents_and_named_later)
{
    struct process *host = start_asleep(ARGS(stripped("gcc_O2"), "2", "2"));
    struct process *attach = start_attach(host->pid, ARGS("stall=0", "all"));
    assert_status(attach, FINDING);
    assert_lacks(read_file(attach->json_path, NULL), "hunter2");
    assert_lacks(process_stdout(attach), "await_child");
    process_kill(host);

    const char *unstripped = BUILD_DIR "/fixtures";
    struct process *report = POOLWATCH("report", attach->json_path, "--debug-dir", unstripped);
    assert_status(report, FINDING);
    int line = marked_line(SOURCE_DIR "/" SOURCE, "waits for the child");
    assert_contains(process_stdout(report), textf("deadlock in await_child nested.c:%d", line));
}

Test(stacks, are_read_without_interrupting_a_call)
{
    struct process *host = start_asleep(ARGS(fixture("stacks_oddities")));
    assert_status(start_attach(host->pid, ARGS("stall=0", "all")), 0);
    await_asleep(host, host->pid);
    assert_lacks(process_stdout(host), "interrupted");
}

static bool is_traced(struct process *attach, void *host)
{
    (void)attach;
    return !threads_all_show(((struct process *)host)->pid, "TracerPid:\t0\n");
}

static void kill_while_tracing(struct process *host)
{
    struct process *attach = start_attach(host->pid, ARGS("ptrace", "follow"));
    await_condition(attach, is_traced, host, "a thread to be traced");
    kill(attach->pid, SIGKILL);
    process_finish(attach);
    cr_assert_not(is_traced(attach, host));
}

static bool is_let_go(struct process *attach, void *host)
{
    return !is_traced(attach, host);
}

Test(stacks, ptrace_leaves_nothing_stopped_when_it_is_stopped_itself)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_oddities"), "vfork"));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS("ptrace", "follow"));
    await_condition(attach, is_traced, host, "a thread to be traced");
    kill(-attach->pid, SIGSTOP);
    await_condition(attach, is_let_go, host, "the thread to be let go");
    process_send(host, "\n");
    await_output(host, "resumed");
}

/* The order to stop is still pending then, since a thread in vfork cannot obey it. */
Test(stacks, ptrace_leaves_nothing_stopped_when_it_is_killed)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_oddities"), "vfork"));
    await_output(host, "ready");
    kill_while_tracing(host);
    process_send(host, "\n");
    await_output(host, "resumed");
    assert_status(host, 0);
}

Test(stacks, lead_to_a_lock_cycle_in_a_container_and_in_its_core)
{
    const char *unshare = program("unshare"), *gcore = program("gcore");
    if (RUN(.argv = ARGS(unshare, "-rmpf", "true"))->status != 0)
        cr_skip_test("namespaces are not allowed here");
    struct process *outer = START(.argv = ARGS(unshare, "-rmpf", fixture("native_locks"), "plain"));
    await_output(outer, "ready");
    const char *child = read_file(textf("/proc/%d/task/%d/children", outer->pid, outer->pid), NULL);
    pid_t pid = (pid_t)strtol(child, NULL, 10);
    await_asleep(outer, pid);
    assert_culprit(await_finding(start_attach(pid, NULL), "deadlock"), "take_other");

    await_asleep(outer, pid);
    assert_status(RUN(.argv = ARGS(gcore, "-o", scratch("core"), textf("%d", pid))), 0);
    struct process *report = POOLWATCH("report", scratch(textf("core.%d", pid)));
    assert_status(report, FINDING);
    assert_contains(process_stdout(report), "lock cycle");
}
