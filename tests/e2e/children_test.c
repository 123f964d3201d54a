/* Programs that are deadlocked with their own children, with no pool and no client. */
#include "runtimes_support.h"

#define CHILDREN "tests/programs/services/children.py"
#define PYTHON(mode) ARGS("/usr/bin/python3", SOURCE_DIR "/" CHILDREN, mode)

enum { FOUND = 66, TIMED_OUT = 124 };

Test(children, a_pipe_that_is_not_read)
{
    assert_culprit_at(find_cycle(PYTHON("unread_pipe")), CHILDREN, "does not read the pipe");
}

Test(children, the_child_may_have_several_threads)
{
    assert_culprit_at(find_cycle(PYTHON("unread_queue")), CHILDREN, "does not read the queue");
}

Test(children, a_lock_on_a_file_that_both_have_open)
{
    const char *file = scratch("lock");
    cr_assert_eq(
        json_array_size(json_at(find_cycle(ARGS("flock", file, "flock", file, "true")), "chain")),
        2);
}

Test(children, such_a_cycle_ends_check)
{
    assert_status(RUN(.via = VIA_CHECK, .argv = PYTHON("unread_pipe"),
                      .options = ARGS(STALL, "confirm=400ms")),
                  FOUND);
}

Test(children, the_one_thread_of_an_interpreter_does_not_await_a_signal_at_a_lock)
{
    struct process *check =
        START(.via = VIA_CHECK, .argv = PYTHON("fork_while_held"), .options = ARGS(STALL));
    assert_culprit_at(await_finding(check, "suspect"), CHILDREN, "nobody here will release it");
}

Test(children, a_helper_that_waits_for_orders_is_idle)
{
    struct process *check = RUN(.via = VIA_CHECK, .argv = PYTHON("idle_helper"),
                                .options = ARGS("stall=200ms", "timeout=3s"));
    assert_status(check, TIMED_OUT);
    assert_lacks(json_describe(findings(check)), "\"deadlock\"");
}

Test(children, and_so_is_one_that_sleeps)
{
    assert_healthy(RUN(.via = VIA_CHECK, .options = ARGS("stall=100ms", "confirm=100ms"),
                       .argv = ARGS("sh", "-c", "sleep 1 | cat")));
}
