/* Adapters leave a pool library as it was, however it is loaded, unless they are to squeeze it. */
#include "safety_support.h"

#include <unistd.h>

#define LOAD(scope, ...) ARGS(fixture("adapters_loader"), scope, __VA_ARGS__)

static const char *output_when_squeezed(const char *plugin, int workers)
{
    struct process *check = RUN(.via = VIA_CHECK, .options = ARGS(textf("squeeze=%d", workers)),
                                .argv = LOAD("local", fixture(plugin)));
    assert_healthy(check);
    return process_stdout(check);
}

/* Gives its output under `--squeeze 2`. */
static const char *assert_adapted(const char *plugin, int workers)
{
    assert_unnoticed(LOAD("local", fixture(plugin)));
    assert_unnoticed(LOAD("global", fixture(plugin)));
    assert_contains(output_when_squeezed(plugin, 2 * workers), textf("size %d\n", workers));
    const char *squeezed = output_when_squeezed(plugin, 2);
    assert_contains(squeezed, "size 2\n");
    return squeezed;
}

Test(adapters, refpool)
{
    assert_adapted("adapters_refpool", 3);
}

Test(adapters, glib)
{
    const char *output = assert_adapted("adapters_glib", 3);
    assert_contains(output, "sorted 2\nsorted 6\nsorted 5\nsorted 4\nsorted 3\nsorted 1\n");
    assert_contains(output, "resized 2\n");
}

Test(adapters, libuv)
{
    assert_adapted("adapters_libuv", 4);
}

Test(adapters, qt5)
{
    assert_contains(assert_adapted("adapters_qt5", 3), "taken 1\npriority 3\npriority 2\n");
}

Test(adapters, qt6)
{
    assert_contains(assert_adapted("adapters_qt6", 3), "taken 1\npriority 3\npriority 2\n");
}

Test(adapters, both_qts_in_one_process)
{
    assert_unnoticed(LOAD("local", fixture("adapters_qt5"), fixture("adapters_qt6")));
}

Test(adapters, tbb)
{
    assert_adapted("adapters_tbb", 3);
}

Test(adapters, each_plugin_reaches_its_own_copy_of_a_library)
{
    const char *first = fixture("adapters_bundle1"), *second = fixture("adapters_bundle2");
    assert_contains(process_stdout(assert_alike(LOAD("local", first, second, first))),
                    "copy 2 reaches copy 2\ncopy 1 reaches copy 1\n");
    assert_contains(process_stdout(assert_alike(LOAD("global", first, second))),
                    "copy 2 reaches copy 1\n");
}

Test(adapters, a_probe_finds_no_library_that_is_not_there)
{
    assert_unnoticed(LOAD("local", fixture("adapters_probe")));
}

Test(adapters, a_weak_symbol_is_null_without_its_library)
{
    assert_contains(process_stdout(assert_alike(ARGS(fixture("adapters_weak")))), "absent");
    assert_contains(process_stdout(assert_alike(ARGS(fixture("adapters_weak_glib")))), "present");
}

Test(adapters, tasks_of_a_freed_glib_pool_are_not_the_next_pools)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = ARGS(fixture("adapters_glib_freed")),
                                 .options = ARGS("stall=200ms"));
    json_t *finding = await_finding(host, "starvation");
    assert_json_int(finding, "pool.queued", 2);
    assert_culprit_at(finding, "tests/programs/adapters/glib_freed.c", "holds the worker");
}

Test(squeeze, lowers_the_number_of_processors_but_not_their_numbering)
{
    assert_unnoticed(LOAD("local", fixture("adapters_processors")));
    assert_contains(output_when_squeezed("adapters_processors", 1),
                    textf("sizes 1 1 1 1\nconfigured %ld\n", sysconf(_SC_NPROCESSORS_CONF)));
}

Test(squeeze, turns_a_hazard_into_a_deadlock)
{
    const char *const *roomy = ARGS(sample("sync_over_async"), "--max=16");
    struct process *check = RUN(.via = VIA_CHECK, .argv = roomy, .options = ARGS("squeeze=2"));
    assert_status(check, 66);
    assert_json_int(await_finding(check, "deadlock"), "pool.workers", 2);
}

static struct process *start_described(const char *mode)
{
    return START(.via = VIA_PRELOAD, .argv = ARGS(fixture("adapters_described"), mode),
                 .options = ARGS("stall=300ms"));
}

Test(header, a_wait_for_any_is_a_deadlock_only_if_all_are_stuck)
{
    cr_assert(json_is_true(json_at(await_finding(start_described("any"), "deadlock"), "proven")));
    struct process *host = start_described("outside");
    await_finding(host, "starvation");
    cr_assert_eq(json_array_size(findings(host)), 1);
}

Test(header, withdrawn_tasks_are_no_backlog)
{
    assert_healthy(start_described("withdrawn"));
}
