/* A verdict must not depend on the rest of the process holding still, nor rest on a failed count.
 */
#include "asleep.h"

#include "base/macros.h"

#include <string.h>
#include <unistd.h>

#define STALL "stall=300ms"

enum { FINDING = 66, SUSPECT = 67, WORKERS = 3, BACKLOG = 5 };

static struct process *start_host(const char *mode)
{
    struct process *host = START(.argv = ARGS(fixture("steady_pools"), mode));
    await_output(host, "ready");
    return host;
}

static struct process *start_resting(const char *mode)
{
    return start_asleep(ARGS(fixture("steady_pools"), mode));
}

/* The only finding. */
static json_t *diagnose(const struct process *host, int status, const char *culprit)
{
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    assert_status(attach, status);
    json_t *found = findings(attach);
    cr_assert_eq(json_array_size(found), 1, "%s", process_describe(attach));
    assert_json_int(found, "0.pool.workers", WORKERS);
    assert_culprit(json_at(found, "0"), culprit);
    return json_at(found, "0");
}

static void assert_deadlock_every_time(const char *mode)
{
    enum { ATTACHES = 3 };
    struct process *host = start_host(mode);
    for (int i = 0; i < ATTACHES; i++) {
        json_t *finding = diagnose(host, FINDING, "await_child");
        assert_json_text(finding, "kind", "deadlock");
        assert_json_int(finding, "pool.queued", WORKERS);
    }
}

static void assert_starves(const struct process *host, const char *culprit)
{
    json_t *finding = diagnose(host, FINDING, culprit);
    assert_json_text(finding, "kind", "starvation");
    assert_json_int(finding, "pool.queued", BACKLOG);
}

static json_t *assert_suspect(const char *mode, const char *culprit, const char *reason)
{
    json_t *finding = diagnose(start_resting(mode), SUSPECT, culprit);
    assert_contains(json_describe(finding), reason);
    return finding;
}

Test(steady, a_queue_that_no_sandbox_can_hold_has_at_least_so_many)
{
    json_t *finding = diagnose(start_resting("long"), FINDING, "await_child");
    cr_assert_geq(json_integer_value(json_at(finding, "pool.queued")), 256);
    cr_assert(json_is_true(json_at(finding, "pool.queued_at_least")), "%s", json_describe(finding));
}

Test(steady, a_lock_that_is_often_held_only_delays_the_count)
{
    assert_deadlock_every_time("held");
}

Test(steady, a_lock_that_stays_held_leaves_the_queue_unknown)
{
    json_t *finding = assert_suspect("locked", "await_child", "its lock was held");
    cr_assert_not(json_is_integer(json_at(finding, "pool.queued")), "%s", json_describe(finding));
}

Test(steady, copies_that_crash_within_the_queue_leave_it_unknown)
{
    assert_suspect("torn", "await_child", "could not go on");
}

Test(steady, a_broadcast_is_no_progress)
{
    assert_deadlock_every_time("broadcast");
    assert_starves(start_host("stirred"), "await_token");
}

Test(steady, a_broadcast_is_no_progress_in_the_record_either)
{
    struct process *host = START(.via = VIA_PRELOAD, .options = ARGS(STALL),
                                 .argv = ARGS(fixture("steady_pools"), "stirred"));
    assert_culprit(await_finding(host, "starvation"), "await_token");
}

Test(steady, identical_tasks_that_a_broadcast_serves_are_progress)
{
    struct process *attach = start_attach(start_host("served")->pid, ARGS(STALL));
    assert_status(attach, 0);
    assert_contains(process_stdout(attach), " and 1 pool in ");
}

Test(steady, workers_that_yield_in_a_loop_are_waiting)
{
    if (geteuid() != 0)
        cr_skip_test("only root can read the registers of a thread that runs");
    struct process *attach = start_attach(start_host("yielding")->pid, ARGS(STALL, "follow"));
    json_t *finding = await_finding(attach, "deadlock");
    assert_json_int(finding, "pool.workers", WORKERS);
    assert_culprit(finding, "yield_for_child");
}

Test(steady, workers_that_compute_between_yields_are_not)
{
    assert_status(start_attach(start_host("courteous")->pid, ARGS(STALL)), 0);
}

Test(steady, threads_that_start_elsewhere_are_neither_workers_nor_growth)
{
    assert_deadlock_every_time("strangers");
}

Test(steady, workers_belong_to_their_queue_in_whatever_order_they_started)
{
    assert_starves(start_resting("interleaved"), "fetch_slowly");
}

static bool last_look_has_pools(struct process *attach, void *count)
{
    const char *path = textf("%s/%d.jsonl", attach->recordings, attach->pid);
    const char *looks = access(path, F_OK) == 0 ? read_file(path, NULL) : "";
    const char *end = strrchr(looks, '\n');
    const char *start = end ? memrchr(looks, '\n', end - looks) : NULL;
    return start && count_of_text(textf("%.*s", (int)(end - start), start), "\"queued\"") ==
                        *(size_t *)count;
}

Test(steady, workers_that_were_seen_in_line_for_their_lock_do_not_stay_apart)
{
    struct process *host = start_resting("lined_up");
    struct process *attach = start_attach(host->pid, ARGS(STALL, "follow"));
    await_condition(attach, last_look_has_pools, &(size_t){3}, "idlers on two objects");
    process_send(host, "\n");
    await_condition(attach, last_look_has_pools, &(size_t){2}, "one idle pool");
}

Test(steady, a_worker_that_computes_is_no_spare_for_another_pool)
{
    assert_starves(start_host("computing"), "fetch_slowly");
}

Test(steady, a_pool_over_its_limit_still_has_its_queue)
{
    assert_starves(start_resting("shrunk"), "fetch_slowly");
}

Test(steady, tasks_in_a_private_batch_make_a_suspect)
{
    assert_json_int(assert_suspect("batch", "fetch_slowly", "in a batch"), "pool.queued", BACKLOG);
}

Test(steady, the_tokens_of_a_rate_limiter_are_no_queue)
{
    json_t *finding = assert_suspect("limited", "fetch_slowly", "take from no queue");
    cr_assert_not(json_is_integer(json_at(finding, "pool.queued")), "%s", json_describe(finding));
}
