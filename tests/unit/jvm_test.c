#include "base/scoped.h"
#include "capture/runtimes/jvm/methods.h"
#include "capture/sources.h"
#include "runtimes_damage.h"

/* Line 10 from bytecode 0, line 12 from 5, and line 9 from 300. */
static const uint8_t LINES[] = {0xff, 1, 21, 5 << 3 | 2, 0xff, 207, 7, 6, 0};

Test(jvm, a_bytecode_has_the_line_of_the_last_entry_before_it)
{
    struct cursor table = cursor_of(LINES, sizeof LINES);
    cr_assert_eq(java_line(table, 4, true), 10);
    cr_assert_eq(java_line(table, 5, true), 12);
    cr_assert_eq(java_line(table, 299, true), 12);
    cr_assert_eq(java_line(table, 300, true), 9);
}

Test(jvm, a_damaged_line_table_gives_no_negative_line)
{
    struct random random = {.state = 1};
    for (int round = 0; round < 2000; round++) {
        size_t size;
        SCOPED_FREE char *bytes = mutated_copy(&random, LINES, sizeof LINES, &size);
        cr_assert_geq(java_line(cursor_of(bytes, size), round, round % 2), 0);
    }
}

Test(jvm, a_damaged_heap_is_survived)
{
    struct process *host = START(.argv = ARGS(program("java"), "-XX:-UsePerfData", "-Xmx64m", "-cp",
                                              fixture("jvm_shapes"), "Shapes", "join", "3"));
    await_output(host, "started");
    assert_survives_damage(&jvm_source, host, 3);
}

Test(jvm, damaged_virtual_threads_under_zgc_are_survived)
{
    struct process *host =
        START(.argv = ARGS(program("java21"), "-XX:-UsePerfData", "-Xmx64m", "-XX:+UseZGC",
                           "-XX:+ZGenerational", "-Djdk.virtualThreadScheduler.parallelism=3",
                           "-Djdk.virtualThreadScheduler.maxPoolSize=3", "-cp",
                           fixture("jvm_shapes"), "Virtual", "pinned"),
              .env = ARGS("COLLECT=1"));
    await_output(host, "started");
    assert_survives_damage(&jvm_source, host, 3);
}
