#include "base/scoped.h"
#include "capture/runtimes/python/caches.h"
#include "capture/runtimes/python/tables.h"
#include "capture/sources.h"
#include "runtimes_damage.h"

/* The tables that Python 3.11 makes for:
 *
 *     def f(lock, items):
 *         for item in items:
 *             with lock:
 *                 item()
 *
 *
 *         return 1
 */
static const uint8_t LINES[] = {
    128, 0,   216, 16,  21,  240, 0,   2,  5,   19,  240, 0,   2,  5,   19,  136, 4,   216, 13,
    17,  240, 0,   1,   9,   19,  240, 0,  1,   9,   19,  216, 12, 16,  136, 68,  137, 70,  140,
    70,  136, 70,  240, 3,   1,   9,   19, 240, 0,   1,   9,   19, 240, 0,   1,   9,   19,  241,
    0,   1,   9,   19,  244, 0,   1,   9,  19,  240, 0,   1,   9,  19,  240, 0,   1,   9,   19,
    240, 0,   1,   9,   19,  240, 0,   1,  9,   19,  240, 0,   1,  9,   19,  240, 0,   1,   9,
    19,  248, 248, 248, 240, 0,   1,   9,  19,  240, 0,   1,   9,  19,  240, 0,   1,   9,   19,
    240, 0,   1,   9,   19,  248, 240, 8,  0,   12,  13,  136, 49};
static const uint8_t HANDLERS[] = {135, 11, 30, 5, 158, 4, 34, 9, 165, 1, 34, 9};

Test(python, lines_are_those_of_co_lines)
{
    const struct py_bytes table = {LINES, sizeof LINES};
    cr_assert_eq(py_line_at(table, 1, 0), 1);
    cr_assert_eq(py_line_at(table, 1, 17), 4);
    cr_assert_eq(py_line_at(table, 1, 18), 3);
    cr_assert_eq(py_line_at(table, 1, 34), 0);
    cr_assert_eq(py_line_at(table, 101, 43), 107);
    cr_assert_eq(py_line_at(table, 1, 44), 0);
}

Test(python, open_blocks_keep_their_values)
{
    const struct py_bytes table = {HANDLERS, sizeof HANDLERS};
    cr_assert_eq(py_kept_depth_at(table, 6), 0);
    cr_assert_eq(py_kept_depth_at(table, 17), 2);
    cr_assert_eq(py_kept_depth_at(table, 18), 0);
    cr_assert_eq(py_kept_depth_at(table, 30), 4);
}

Test(python, a_pointer_in_a_cache_is_not_left_to_pass_for_a_jump)
{
    enum { MINOR = 13, LOAD_ATTR = 0x52, JUMP_BACKWARD = 0x4d, INSTRUMENTED_LINE = 0xfe };
    struct py_unit units[] = {
        {LOAD_ATTR, 3},         [7] = {JUMP_BACKWARD, 8}, [10] = {JUMP_BACKWARD, 12}, {0, 1},
        {INSTRUMENTED_LINE, 0}, {LOAD_ATTR, 0},           {JUMP_BACKWARD, 1}};
    py_clear_caches(MINOR, units, sizeof units / sizeof *units);
    cr_assert(units[0].opcode == LOAD_ATTR && !units[7].opcode);
    cr_assert(units[10].argument == 12 && !units[11].argument);
    cr_assert_eq(units[14].opcode, JUMP_BACKWARD, "what follows a stand-in is left as it is");
}

Test(python, damaged_tables_are_read_within_their_bounds)
{
    struct random random = {.state = 1};
    for (int round = 0; round < 5000; round++) {
        size_t size, position = random_below(&random, 64);
        SCOPED_FREE uint8_t *copy = mutated_copy(&random, LINES, sizeof LINES, &size);
        cr_assert_geq(
            py_line_at((struct py_bytes){copy, size}, (int)random_next(&random), position), 0);
        cr_assert_lt(py_kept_depth_at((struct py_bytes){copy, size}, position), UINT64_C(1) << 36);
    }
}

static struct process *start_shape(const char *shape)
{
    const char *python = program("python3");
    if (RUN(.argv = ARGS(python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"))->status)
        cr_skip_test("python3 is older than 3.11");
    struct process *host =
        START(.argv = ARGS(python, SOURCE_DIR "/tests/programs/python/shapes.py", shape));
    await_output(host, "started");
    return host;
}

#define DAMAGE(name, shape)                                            \
    Test(python, name)                                                 \
    {                                                                  \
        assert_survives_damage(&python_source, start_shape(shape), 3); \
    }

DAMAGE(damaged_futures_are_survived, "all-of-several")
DAMAGE(damaged_coroutines_are_survived, "gather")
DAMAGE(damaged_locks_are_survived, "lock")
DAMAGE(damaged_arguments_are_survived, "event")
DAMAGE(damaged_loops_are_survived, "own-workers")
DAMAGE(damaged_variables_are_survived, "poll")
