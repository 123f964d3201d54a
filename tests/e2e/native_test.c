/* Native pools from outside: attach and core files, and Qt and oneTBB under the library too. */
#include "asleep.h"

#include "base/macros.h"

#include <string.h>

#define SOURCES "tests/programs/native/"
#define STALL "stall=300ms"

enum { FINDING = 66, SUSPECT = 67, TIMED_OUT = 124 };

static const char *const BUILDS[] = {"native_plain", "native_plain_unoptimized",
                                     "native_plain_stripped"};
static const char *const QTS[] = {"native_qt5", "native_qt6"};

static struct process *start_host(const char *name, const char *mode)
{
    struct process *host = START(.argv = ARGS(fixture(name), mode));
    await_output(host, "ready");
    if (strcmp(mode, "busy") != 0)
        await_asleep(host, host->pid);
    return host;
}

static struct process *attach_to(const char *name, const char *mode, int status)
{
    struct process *host = start_host(name, mode);
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    int got = await_exit(attach);
    cr_assert_eq(got, status, "%s %s: %s", name, mode, process_describe(attach));
    process_kill(host);
    return attach;
}

static json_t *diagnose(const char *name, const char *mode, const char *kind, int workers)
{
    struct process *attach = attach_to(name, mode, strcmp(kind, "suspect") ? FINDING : SUSPECT);
    json_t *finding = await_finding(attach, kind);
    if (workers)
        assert_json_int(finding, "pool.workers", workers);
    return finding;
}

static void assert_healthy_pool(const char *name, const char *mode)
{
    assert_contains(process_stdout(attach_to(name, mode, 0)), " and 1 pool in ");
}

static json_t *diagnose_core(const char *name, const char *mode, const char *kind)
{
    const char *gcore = program("gcore");
    struct process *host = start_host(name, mode);
    assert_status(RUN(.argv = ARGS(gcore, "-o", scratch("core"), textf("%d", host->pid))), 0);
    const char *core = scratch(textf("core.%d", host->pid)), *json = scratch("core.json");
    assert_status(POOLWATCH("report", "--json", json, core), FINDING);
    json_t *finding = json_at(json_lines(json), "0");
    assert_json_text(finding, "kind", kind);
    return finding;
}

static json_t *watch(const char *const *argv, const char *kind)
{
    struct process *host = START(.via = VIA_RUN, .argv = argv, .options = ARGS(STALL));
    json_t *finding = await_finding(host, kind);
    process_kill(host);
    return finding;
}

Test(native, every_kind_of_lock_leads_to_its_owner)
{
    static const char *const kinds[] = {"plain",   "recursive", "robust", "shared",
                                        "inherit", "rwlock",    "join"};
    FOR_EACH(kind, kinds, COUNT_OF(kinds))
        assert_culprit(diagnose("native_locks", *kind, "deadlock", 0), "take_other");
    diagnose("native_locks_stripped", "plain", "deadlock", 0);
}

Test(native, a_lock_cycle_needs_no_pool)
{
    assert_json_text(diagnose("native_locks", "main", "deadlock", 0), "cause", "lock_cycle");
}

Test(native, a_lock_whose_owner_has_ended_says_so)
{
    assert_contains(process_stdout(attach_to("native_locks", "orphan", SUSPECT)),
                    "which has ended");
}

Test(native, a_core_shows_a_lock_cycle)
{
    assert_culprit_at(diagnose_core("native_locks", "plain", "deadlock"), SOURCES "locks.c",
                      "wants the other mutex");
}

Test(native, blocked_workers_starve_with_or_without_symbols)
{
    FOR_EACH(build, BUILDS, COUNT_OF(BUILDS)) {
        assert_json_int(diagnose(*build, "gate", "starvation", 3), "pool.queued", 1);
        assert_json_int(diagnose(*build, "polling", "starvation", 3), "pool.queued", 1);
    }
}

Test(native, an_idle_pool_does_not_hide_its_blocked_twin)
{
    assert_culprit_at(diagnose("native_plain", "twins", "starvation", 3), SOURCES "plain.c",
                      "waits at the gate");
}

Test(native, healthy_threads_are_no_suspect)
{
    static const char *const modes[] = {"idle", "spare", "busy", "stream", "tickers", "wrapped"};
    FOR_EACH(build, BUILDS, COUNT_OF(BUILDS))
        FOR_EACH(mode, modes, COUNT_OF(modes))
            attach_to(*build, *mode, 0);
    attach_to("native_plain", "peers", 0);
}

Test(native, one_look_catches_workers_that_poll_in_two_places)
{
    enum { LOOKS = 20 };
    struct process *host = start_host("native_plain", "pacing");
    for (int i = 0; i < LOOKS; i++) {
        struct process *attach = start_attach(host->pid, ARGS("stall=0"));
        int status = await_exit(attach);
        cr_assert(status == FINDING || status == SUSPECT, "%s", process_describe(attach));
    }
}

Test(native, queues_of_any_container_are_counted)
{
    static const char *const kinds[] = {"function", "packaged", "pointer",
                                        "stamped",  "list",     "linked"};
    FOR_EACH(kind, kinds, COUNT_OF(kinds))
        assert_json_int(diagnose("native_queues_stripped", *kind, "starvation", 3), "pool.queued",
                        100);
}

Test(native, waits_are_followed_into_such_queues)
{
    json_t *finding = diagnose("native_queues", "nested", "deadlock", 3);
    assert_json_text(finding, "cause", "self");
    assert_json_text(finding, "pool.name", "Pool::work");
    assert_culprit_at(finding, SOURCES "queues.cpp", "waits for the child");
    assert_json_text(diagnose("native_queues", "cycle", "deadlock", 3), "cause", "pool_cycle");
    assert_json_int(diagnose("native_queues", "bounded", "deadlock", 3), "pool.queued", 4);
    assert_json_int(diagnose_core("native_queues", "nested", "deadlock"), "pool.queued", 3);
}

Test(native, tasks_that_sleep_for_ever_in_steps_starve_the_queue)
{
    assert_json_int(diagnose("native_queues", "paced", "starvation", 3), "pool.queued", 100);
}

Test(native, a_main_thread_that_computes_is_a_worker_that_gets_on)
{
    assert_healthy_pool("native_queues", "busy");
}

Test(native, other_containers_are_not_taken_for_the_queue)
{
    static const char *const decoys[] = {"deferred", "futures", "running", "shared"};
    FOR_EACH(decoy, decoys, COUNT_OF(decoys))
        assert_healthy_pool("native_queues", *decoy);
    json_t *found = findings(attach_to("native_queues", "neighbour", FINDING));
    cr_assert_eq(json_array_size(found), 1, "%s", json_describe(found));
    assert_json_int(found, "0.pool.queued", 100);
}

Test(native, all_who_run_an_asio_context_are_its_workers)
{
    json_t *finding = diagnose("native_asio", "slow", "starvation", 3);
    assert_json_int(finding, "pool.queued", 7);
    assert_culprit_at(finding, SOURCES "asio_context.cpp", "holds the worker");
    assert_healthy_pool("native_asio", "spare");
    assert_healthy_pool("native_asio", "busy");
}

Test(native, a_semaphore_or_a_pipe_can_be_the_queue)
{
    assert_json_int(diagnose("native_plain", "counted", "starvation", 3), "pool.queued", 1);
    assert_json_int(diagnose("native_plain", "piped", "starvation", 3), "pool.queued", 1);
}

Test(native, an_accept_queue_is_a_backlog)
{
    json_t *finding = diagnose("native_plain", "accept", "starvation", 3);
    assert_json_int(finding, "pool.queued", 2);
    assert_culprit_at(finding, SOURCES "plain.c", "waits for the peer");
}

Test(native, glib_pools_are_understood)
{
    assert_json_text(diagnose("native_glib", "gtask", "starvation", 0), "pool.library",
                     "GThreadPool");
    json_t *finding = diagnose("native_glib", "reused", "starvation", 2);
    assert_json_int(finding, "pool.queued", 5);
    assert_culprit_at(finding, SOURCES "glib_pools.c", "holds the worker");
    assert_healthy_pool("native_glib", "full");
}

static void check_qt(const char *qt)
{
    json_t *finding = diagnose(qt, "global", "deadlock", 2);
    assert_json_text(finding, "pool.library", "QThreadPool");
    assert_culprit_at(finding, SOURCES "qt_pools.cpp", "waits for the child");
    assert_json_int(diagnose(qt, "slow", "starvation", 2), "pool.queued", 300);
    assert_culprit(diagnose(qt, "polling", "deadlock", 2), "poll_child");
    assert_healthy_pool(qt, "full");
    attach_to(qt, "idle", 0);
    attach_to(qt, "helping", 0);
}

Test(native, qt5_pools_are_understood)
{
    check_qt(QTS[0]);
}

Test(native, qt6_pools_are_understood)
{
    check_qt(QTS[1]);
}

Test(native, a_core_shows_a_qt_deadlock)
{
    assert_json_int(diagnose_core("native_qt6", "nested", "deadlock"), "pool.queued", 2);
}

Test(native, tbb_tasks_that_wait_for_their_children_deadlock)
{
    assert_culprit_at(diagnose("native_tbb", "enqueue", "deadlock", 2), SOURCES "tbb_arenas.cpp",
                      "waits for the enqueued child");
    diagnose("native_tbb", "across", "deadlock", 2);
    assert_culprit(diagnose("native_tbb", "group", "deadlock", 0), "await_spawned");
}

Test(native, tbb_tasks_that_sleep_starve_only_a_backlog)
{
    assert_json_int(diagnose("native_tbb", "slow", "starvation", 2), "pool.queued", 200);
    assert_culprit(diagnose("native_tbb", "loop", "starvation", 0), "fetch_slowly");
    attach_to("native_tbb", "full", 0);
    attach_to("native_tbb", "helping", 0);
}

Test(native, preloaded_qt_pools_get_the_exact_verdict)
{
    FOR_EACH(qt, QTS, COUNT_OF(QTS)) {
        json_t *finding = watch(ARGS(fixture(*qt), "nested"), "deadlock");
        assert_culprit(finding, "await_child");
        cr_assert_null(json_at(find_frame(finding, "await_child"), "guessed"));
        assert_culprit(watch(ARGS(fixture(*qt), "polling"), "deadlock"), "poll_child");
        assert_culprit(watch(ARGS(fixture(*qt), "slow"), "starvation"), "fetch_slowly");
    }
}

/* At its timeout, check takes a last look in depth. */
static void assert_silent_under_check(const char *name, const char *mode)
{
    struct process *host = RUN(.via = VIA_CHECK, .argv = ARGS(fixture(name), mode),
                               .options = ARGS(STALL, "timeout=1200ms"));
    assert_status(host, TIMED_OUT);
    assert_no_finding(host);
}

Test(native, healthy_qt_pools_are_silent_when_preloaded)
{
    FOR_EACH(qt, QTS, COUNT_OF(QTS)) {
        assert_silent_under_check(*qt, "full");
        assert_silent_under_check(*qt, "helping");
    }
}

Test(native, healthy_tbb_arenas_are_silent_when_preloaded)
{
    assert_silent_under_check("native_tbb", "full");
    assert_silent_under_check("native_tbb", "helping");
}

Test(native, data_that_arrives_through_fortified_calls_is_progress)
{
    assert_silent_under_check("native_plain_fortified", "stream");
}

Test(native, qt_may_be_loaded_privately)
{
    const char *host = fixture("native_plugin_host"), *plugin = fixture("native_qt6_plugin");
    assert_culprit(watch(ARGS(host, "polling", plugin), "deadlock"), "poll_child");
}

Test(native, preloaded_tbb_arenas_get_the_exact_verdict)
{
    assert_culprit(watch(ARGS(fixture("native_tbb"), "group"), "deadlock"), "await_spawned");
    assert_culprit(watch(ARGS(fixture("native_tbb"), "slow"), "starvation"), "fetch_slowly");
}
