/* Slow services and resources in words, and whether the advice fits the cause. */
#include "example_finding.h"
#include "support/harness.h"
#include "tell/text.h"
#include "tell/words/blame.h"
#include "tell/words/fix.h"

static const char *text_of(const struct finding *finding)
{
    return WRITTEN(text_finding(out, finding, (struct text_style){0}));
}

static const char *fix_of(const struct finding *finding)
{
    return say_fix(example_arena(), finding);
}

static const char *stopgap_of(const struct finding *finding)
{
    return say_stopgap(example_arena(), finding);
}

Test(advice, saturation_tells_the_delay_the_rates_and_where_the_time_goes)
{
    assert_contains(
        text_of(example_saturation()),
        "poolwatch: SATURATION in thumbd (pid 100): pool \"http\" cannot keep up, because its "
        "workers are blocked\n"
        "\n"
        "  http: 16 of 16 workers blocked, 50 tasks queued, behind for 5.0 s\n"
        "  load: new work waits 6.2 s; 25 arriving and 8 served a second; workers blocked 98% of "
        "the "
        "time\n"
        "  clients: 37 clients on port 8080 have waited up to 9.8 s (21 requests not read yet)\n"
        "\n"
        "  where the blocked time goes:\n"
        "      >  80%  query (svc.c:40)\n"
        "         20%  log_request (svc.c:70)\n"
        "\n"
        "  16 workers (101-116) wait for input\n"
        "        PQexec               libpq.so\n"
        "      > query                svc.c:40\n");
    assert_contains(stopgap_of(example_saturation()), "this load needs about 50,");
    struct finding *throttled = example_saturation();
    throttled->parties->load.arrivals_per_s = 8.3;
    assert_lacks(stopgap_of(throttled), "needs");
}

Test(advice, the_setting_of_a_server_is_not_that_of_a_pool_behind_it)
{
    struct finding *finding = example_finding();
    finding->program = "gunicorn";
    finding->clients = example_saturation()->clients;
    assert_lacks(text_of(finding), "--threads");
    finding->parties->next = NULL;
    assert_contains(text_of(finding), "limited by: --workers or --threads");
}

Test(advice, a_mute_peer_needs_a_timeout_and_no_more_workers)
{
    struct finding *finding = example_saturation();
    assert_lacks(fix_of(finding), "timeout");
    finding->kind = FINDING_STARVATION;
    finding->parties->stopgap = "raise maxThreads";
    finding->parties->waiters->advice = "use a virtual thread";
    cr_assert_str_eq(fix_of(finding), "at svc.c:40, set a timeout, since the other end is not "
                                      "answering; then use a virtual thread");
    cr_assert_str_empty(stopgap_of(finding));
    finding->parties->waiters->expires = true;
    assert_contains(fix_of(finding), "shorten the timeout");
}

Test(advice, an_event_loop_must_not_block_and_cannot_grow)
{
    struct finding *finding = example_saturation();
    finding->parties->is_event_loop = true;
    assert_contains(text_of(finding), "event loop \"http\" cannot keep up");
    assert_contains(fix_of(finding), "do not block the event loop");
    cr_assert_str_empty(stopgap_of(finding));
}

Test(advice, the_holder_that_wants_another_is_marked)
{
    struct finding *finding = example_exhaustion();
    finding->parties->next->stopgap = "raise maxThreads";
    const char *text = text_of(finding);
    assert_contains(text, "db: 4 in all, held by 4 threads, 16 threads waiting for one\n");
    assert_contains(text, "4 threads (101-104) hold one and wait for another\n      > audit");
    assert_contains(text, "12 workers wait for one of \"db\" in order (svc.c:22)");
    assert_contains(text, "fix: at svc.c:31, use the one that is already held here");
    assert_lacks(text, "maxThreads");
    finding->parties->waiters->stack = STACK(USER("db", 5), USER("audit", 31));
    assert_contains(fix_of(finding), "at svc.c:31,");
}

Test(advice, a_resource_that_nobody_holds_has_leaked)
{
    struct finding *finding = example_exhaustion();
    *finding = (struct finding){FINDING_STARVATION, CAUSE_BLOCKED, .parties = finding->parties};
    finding->parties->waiters = NULL;
    finding->parties->workers = 0;
    assert_contains(text_of(finding), "has run out, though nothing is seen to hold one");
    assert_contains(text_of(finding), "> order");
    assert_contains(fix_of(finding), "at svc.c:22, close or give back what is borrowed");
    cr_assert_str_empty(stopgap_of(finding));
}

Test(advice, the_owner_of_a_lock_is_the_culprit_and_the_cause_beats_the_runtime)
{
    struct finding *finding = example_saturation();
    struct waiters *readers = finding->parties->waiters;
    struct waiters *owner =
        example_waiters(example_party(finding, "main", ROLE_PARTNER), 1, STACK(USER("reload", 55)));
    readers->wait = WAIT_LOCK;
    readers->awaited_tid = owner->tids[0];
    owner->advice = "give the call its own pool";
    cr_assert_str_eq(finding_culprit(finding)->function, "reload");
    assert_contains(fix_of(finding), "at svc.c:55, release the lock before this slow call");
    cr_assert_str_empty(stopgap_of(finding));
}

Test(advice, to_hold_a_connection_is_not_to_hold_a_lock)
{
    struct finding *finding = example_saturation();
    finding->parties->waiters->holds = true;
    assert_lacks(text_of(finding), "lock before");
    assert_contains(fix_of(finding), "do not hold what the others wait for");
    cr_assert_str_empty(stopgap_of(finding));

    struct party *db = example_party(finding, "db", ROLE_PARTNER);
    struct waiters holders = *finding->parties->waiters;
    *db = (struct party){.role = ROLE_PARTNER,
                         .is_resource = true,
                         .name = "db",
                         .workers = 16,
                         .stopgap = "raise maximumPoolSize",
                         .waiters = &holders,
                         .prev = db->prev};
    assert_contains(stopgap_of(finding), "raise maximumPoolSize; this load needs about 50");
    assert_contains(text_of(finding), "held up by resource \"db\": held by 16 threads");
    cr_assert_eq(count_of_text(text_of(finding), "PQexec"), 1);
    finding->parties->sites->prev->share = 2;
    assert_contains(text_of(finding), "log_request (svc.c:70), held up by query (svc.c:40)\n");
}

Test(advice, a_lock_is_released_before_a_call_that_runs_other_tasks)
{
    struct finding *finding = example_finding();
    struct waiters *others = finding->parties->waiters;
    struct waiters *holder = example_waiters(
        finding->parties, 1,
        STACK(LIBRARY("lock", "/bin/svc"), USER("repack", 19), LIBRARY("steal", "/bin/svc"),
              LIBRARY("parallel_for", "/bin/svc"), USER("repack", 20)));
    others->wait = holder->wait = WAIT_LOCK;
    others->advice = holder->advice = "use join(), which runs jobs while it waits";
    assert_contains(fix_of(finding), "at svc.c:20, release the lock before this call");
    assert_lacks(fix_of(finding), "join");
    holder->wait = WAIT_FUTEX;
    assert_contains(fix_of(finding), "at svc.c:20, release the lock");
    holder->awaited_tid = others->tids[0];
    assert_lacks(fix_of(finding), "svc.c:20");
}

Test(advice, queued_tasks_are_named)
{
    struct finding *finding = example_finding();
    struct origin *origin = finding->parties->origins;
    finding->parties->queued = 4;
    *origin = (struct origin){STACK(USER("scale", 4)), "scale", 4, origin, NULL};
    assert_contains(text_of(finding), "  queued: 4 of scale (svc.c:4)\n");
    finding->parties->queued = 9;
    assert_contains(text_of(finding), "  queued: 4 of scale (svc.c:4), and 5 others\n");
    finding->parties->queued = 4;
    origin->site = NULL;
    assert_contains(text_of(finding), "  queued: 4 of scale\n");
    origin->next = &(struct origin){.function = "scale", .count = 3};
    assert_contains(text_of(finding), "  queued: 7 of scale\n");
    *origin = (struct origin){STACK(LIBRARY(NULL, "/lib/libuv.so")), .count = 4};
    assert_lacks(text_of(finding), "queued:");
}

Test(advice, unexplained_clients_blame_no_thread_of_the_runtime)
{
    struct finding *finding = example_saturation();
    finding->kind = FINDING_SUSPECT;
    finding->cause = CAUSE_CLIENTS;
    finding->parties->waiters->stack = STACK(LIBRARY("runtime.futex", "/bin/svc"));
    cr_assert_null(finding_culprit(finding));
    assert_contains(text_of(finding), "SUMMARY: poolwatch: suspect in the server on port 8080");
}
