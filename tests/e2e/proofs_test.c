/* A proof survives a process that does not hold still, and never rests on a made-up answer. */
#include "support/harness.h"

enum { WORKERS = 3 };

/* The first finding, which must be of that kind. */
static json_t *diagnose(const char *mode, const char *kind, const char *culprit)
{
    struct process *host = START(.via = VIA_CHECK, .argv = ARGS(fixture("proofs_pool"), mode),
                                 .options = ARGS("stall=500ms"));
    json_t *finding = await_finding(host, kind);
    assert_json_text(findings(host), "0.kind", kind);
    process_kill(host);
    assert_json_int(finding, "pool.workers", WORKERS);
    assert_culprit(finding, culprit);
    return finding;
}

static void assert_deadlock(const char *mode, const char *culprit, bool is_proven)
{
    json_t *finding = diagnose(mode, "deadlock", culprit);
    cr_assert_eq(json_is_true(json_at(finding, "proven")), is_proven, "%s", json_describe(finding));
}

Test(proofs, reach_past_tasks_that_never_end)
{
    assert_deadlock("spinners", "await_child", true);
}

Test(proofs, survive_a_lock_that_is_often_held)
{
    diagnose("held_lock", "deadlock", "await_child");
}

Test(proofs, survive_broadcasts)
{
    diagnose("broadcasts", "deadlock", "await_broadcast");
}

Test(proofs, say_so_when_a_queue_is_too_long_for_them)
{
    struct process *host = START(.via = VIA_CHECK, .argv = ARGS(fixture("proofs_pool"), "bulky"),
                                 .options = ARGS("stall=500ms"));
    assert_culprit(await_finding(host, "starvation"), "await_child");
    await_output(host, "too long for a dry run");
}

Test(proofs, are_only_inferred_where_a_peer_has_a_say)
{
    assert_deadlock("fifo", "await_fifo", false);
    assert_deadlock("timeout", "await_child", false);
}

static void assert_unrelated(const char *mode, const char *culprit)
{
    assert_json_text(diagnose(mode, "starvation", culprit), "cause", "blocked");
}

Test(proofs, rest_on_no_answer_that_the_kernel_would_not_give)
{
    assert_unrelated("readers", "await_fifo");
    assert_unrelated("numbers", "await_count");
    assert_unrelated("edge", "await_edge");
    assert_unrelated("gives_up", "give_up_slowly");
}
