/* The oldest and the newest JDK, each kind of ZGC, native pools beside a runtime, and virtual
 * threads. */
#include "runtimes_support.h"

#include "base/scoped.h"

#include <libgen.h>

#define ZGC "-XX:+UseZGC"

/* `options` are in one text, as in JAVA_TOOL_OPTIONS. */
static struct process *start_java(const char *java, const char *options, const char *class,
                                  const char *shape, const char *count)
{
    return START(.argv = ARGS(program(java), "-XX:-UsePerfData", "-Xmx256m",
                              "-Djdk.virtualThreadScheduler.maxPoolSize=4",
                              "-Djdk.virtualThreadScheduler.parallelism=4", "-cp",
                              fixture("jvm_shapes"), class, shape_name(shape), count),
                 .env = ARGS("COLLECT=1", "HEARTBEAT=1", textf("JAVA_TOOL_OPTIONS=%s", options)));
}

/* After collections, so that the objects have moved since the threads last touched them. */
static json_t *diagnose(struct process *host, const char *kind, const char *culprit)
{
    await_output(host, "collected");
    json_t *finding = await_finding(follow_until(host, kind), kind);
    assert_contains(json_string_value(json_at(finding, "culprit.function")), culprit);
    return finding;
}

#define PROVEN(name, java, options, shape, culprit)                                         \
    Test(jvm_releases, name)                                                                \
    {                                                                                       \
        json_t *finding =                                                                   \
            diagnose(start_java(java, options, "Shapes", shape, "2"), "deadlock", culprit); \
        cr_assert(json_is_true(json_at(finding, "proven")), "%s", json_describe(finding));  \
    }

PROVEN(jdk_8_which_names_no_threads, "java8", "", "lock", "getOwn")
PROVEN(jdk_21_with_other_states_of_a_class, "java21", "", "class-init", "<clinit>")
PROVEN(jdk_25, "java25", "-XX:+UseCompactObjectHeaders", "monitor", "getOwn")
PROVEN(zgc_of_the_default_jdk, "java", ZGC, "join", "joinChain")
PROVEN(zgc_with_one_generation, "java21", ZGC, "lock", "getOwn")
PROVEN(zgc_with_two_generations, "java21", ZGC " -XX:+ZGenerational", "join", "joinChain")
PROVEN(zgc_of_jdk_25, "java25", ZGC, "own-workers", "getOwn")

/* The pool is made by a library that the program has loaded, and its threads are no runtime's. */
static void assert_native_pool_is_seen(const char *const *argv, const char *other_library)
{
    struct process *host =
        START(.argv = argv,
              .env = ARGS(textf("LD_PRELOAD=%s %s", other_library, fixture("jvm_native_pool"))));
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    assert_json_int(finding, "pool.workers", 2);
    assert_json_text(finding, "culprit.function", "resize_album");
}

Test(jvm_releases, a_native_pool_inside_a_jvm_is_seen)
{
    assert_native_pool_is_seen(ARGS(program("java25"), "-XX:-UsePerfData", "-cp",
                                    fixture("jvm_shapes"), "Virtual", "parked"),
                               "");
}

Test(jvm_releases, a_native_pool_inside_python_is_seen)
{
    assert_native_pool_is_seen(ARGS(program("python3.12"), "-c", "input()"), "");
}

Test(jvm_releases, a_jvm_that_is_loaded_but_not_started_hides_no_pool)
{
    SCOPED_FREE char *java = realpath(program("java25"), NULL);
    assert_native_pool_is_seen(ARGS("cat"), textf("%s/../lib/server/libjvm.so", dirname(java)));
}

#define VIRTUAL(name, java, options, shape, kind, culprit)                          \
    Test(jvm_virtual, name)                                                         \
    {                                                                               \
        diagnose(start_java(java, options, "Virtual", shape, "20"), kind, culprit); \
    }

VIRTUAL(each_wants_a_second_permit, "java21", "", "permits", "deadlock", "takeSecondPermit")
VIRTUAL(each_wants_a_second_connection, "java25", "", "connections", "deadlock", "getConnection")
VIRTUAL(holders_are_slow, "java25", ZGC, "slow-holders", "starvation", "Virtual.query")
VIRTUAL(a_lock_is_held_long, "java21", ZGC, "slow-lock", "starvation", "Virtual.query")
VIRTUAL(the_next_owner_of_a_lock_has_no_carrier, "java21", "", "next-in-line", "deadlock",
        "withLock")
VIRTUAL(locks_are_crossed, "java21", "", "crossed-locks", "deadlock", "withLock")
VIRTUAL(monitors_are_crossed, "java25", "", "crossed-monitors", "deadlock", "withMonitor")
VIRTUAL(one_joins_another_under_a_lock, "java25", "", "join", "deadlock", "Virtual.")

Test(jvm_virtual, pinned_carriers_are_no_leak)
{
    json_t *finding =
        diagnose(start_java("java21", "", "Virtual", "pinned", "20"), "deadlock", "getConnection");
    assert_json_int(finding, "pool.workers", 4);
    assert_contains(json_describe(finding), "pinned to its carrier");
    assert_contains(json_string_value(json_at(finding, "fix")), "pins a virtual thread");
}

Test(jvm_virtual, connections_that_none_holds_have_leaked)
{
    json_t *finding =
        diagnose(start_java("java25", "", "Virtual", "leak", "20"), "deadlock", "getConnection");
    assert_contains(json_string_value(json_at(finding, "fix")), "on every path");
}

static void assert_found_healthy(struct process *host)
{
    await_output(host, "started");
    assert_status(start_attach(host->pid, ARGS(STALL)), 0);
}

Test(jvm_virtual, permits_that_go_round_are_healthy)
{
    assert_found_healthy(start_java("java21", "", "Virtual", "busy", "20"));
}

Test(jvm_virtual, a_crowd_that_is_only_parked_is_healthy)
{
    assert_found_healthy(start_java("java25", "", "Virtual", "parked", "20000"));
}
