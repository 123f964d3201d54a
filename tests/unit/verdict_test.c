#include "base/macros.h"
#include "judge/holders.h"
#include "judge/judge.h"
#include "judge/services.h"
#include "support/harness.h"

#include <utlist.h>

enum { THREADS = 24, STALL_MS = 2000, LONG_MS = 5000, BRIEF_MS = 50, SEEDS = 3000 };

static struct snapshot snapshot;
static struct scene scene;
/* These stand in for the clocks. A resource's id is RESOURCE, and a pool's is its number. */
enum { RESOURCE = THREADS };
static struct timing timings[RESOURCE + 1];
#define TIMING(queue) timings[(queue)->id]

static void set_up(void)
{
    snapshot_init(&snapshot, 1, "host");
    snapshot.threads = ARENA_ARRAY(&snapshot.arena, struct thread, THREADS);
}

static void tear_down(void)
{
    scene_deinit(&scene);
    snapshot_deinit(&snapshot);
}

TestSuite(verdict, .init = set_up, .fini = tear_down);

static struct thread *add_thread(enum wait_kind kind)
{
    struct thread *thread = &snapshot.threads[snapshot.thread_count++];
    thread->tid = thread->inner_tid = (pid_t)snapshot.thread_count;
    thread->wait = (struct wait){kind, .fd = -1, .expires = kind == WAIT_SLEEP};
    thread->still_ms = kind == WAIT_NONE ? 0 : LONG_MS;
    return thread;
}

/* Full, with every worker blocked and work queued. */
static struct pool *add_pool(int workers, enum wait_kind kind, int64_t stalled_ms)
{
    struct pool *pool = snapshot_add_pool(&snapshot, snapshot.pool_count + 1, "pool");
    while (pool->worker_count < workers)
        pool_add_worker(pool, add_thread(kind), ACTIVITY_BLOCKED);
    pool->max_workers = workers;
    pool->queued = 1;
    TIMING(pool) = (struct timing){.backlog = 1,
                                   .stalled = true,
                                   .stalled_ms = stalled_ms,
                                   .starved_ms = stalled_ms,
                                   .steady_ms = LONG_MS};
    return pool;
}

static void await_pool(struct pool *waiters, struct pool *awaited, const char *inferred_from)
{
    for (struct thread *worker = waiters->workers; worker; worker = worker->next)
        worker->wait.need = need_pool(&snapshot, awaited, inferred_from);
}

static struct finding *judge(bool is_asked)
{
    static const struct snapshot *snapshots[] = {&snapshot};
    static struct round round;
    round = (struct round){.stall_ms = STALL_MS, .is_asked = is_asked, .snapshots = snapshots, 1};
    scene_deinit(&scene);
    scene_init(&scene, &snapshot.arena, &round);
    services_resolve(&scene);
    holders_infer(&scene);
    for (struct queue *queue = scene.queues; queue; queue = queue->next)
        if (queue->kind == QUEUE_POOL || queue->resource)
            queue->timing = queue->resource ? TIMING(queue->resource) : TIMING(queue->pool);
    judge_scene(&scene);
    return scene.findings;
}

static const struct pool *pool_of(const struct party *party)
{
    return scene_queue(&scene, party->id)->pool;
}

static struct finding *assert_only(enum finding_kind kind, enum cause cause, bool is_asked)
{
    struct finding *finding = judge(is_asked);
    cr_assert(finding && !finding->next);
    cr_assert_eq(finding->kind, kind);
    cr_assert_eq(finding->cause, cause);
    return finding;
}

Test(verdict, a_proof_needs_no_stall_time)
{
    struct pool *pool = add_pool(4, WAIT_RESULT, BRIEF_MS);
    await_pool(pool, pool, NULL);
    struct finding *finding = assert_only(FINDING_DEADLOCK, CAUSE_SELF, false);
    cr_assert_null(finding->inferred_from);
    cr_assert_eq(finding->parties->self_waiting, 4);
}

Test(verdict, an_inference_does)
{
    struct pool *pool = add_pool(4, WAIT_CONDVAR, BRIEF_MS);
    await_pool(pool, pool, "a guess");
    cr_assert_null(judge(false));
    TIMING(pool).stalled_ms = STALL_MS;
    cr_assert_str_eq(assert_only(FINDING_DEADLOCK, CAUSE_SELF, false)->inferred_from, "a guess");
}

Test(verdict, a_wait_for_any_that_can_end_is_only_starvation)
{
    struct pool *pool = add_pool(2, WAIT_ANY, LONG_MS);
    await_pool(pool, pool, NULL);
    struct need *any = need_new(&snapshot, NEED_ANY);
    need_add_part(any, pool->workers->wait.need);
    need_add_part(any, need_new(&snapshot, NEED_OUTSIDE));
    pool->workers->wait.need = any;
    assert_only(FINDING_STARVATION, CAUSE_SELF, false);
    any->kind = NEED_ALL;
    assert_only(FINDING_DEADLOCK, CAUSE_SELF, false);
}

Test(verdict, a_cycle_of_pools_is_told_from_its_victim)
{
    struct pool *victim = add_pool(3, WAIT_RESULT, LONG_MS);
    struct pool *one = add_pool(2, WAIT_RESULT, LONG_MS),
                *other = add_pool(2, WAIT_RESULT, LONG_MS);
    await_pool(victim, one, NULL);
    await_pool(one, other, NULL);
    await_pool(other, one, NULL);
    const struct party *party = assert_only(FINDING_DEADLOCK, CAUSE_POOL_CYCLE, false)->parties;
    cr_assert(pool_of(party) == one && party->role == ROLE_CAUSE);
    cr_assert(pool_of(party->next) == other && party->next->role == ROLE_PARTNER);
    cr_assert(pool_of(party->next->next) == victim && party->next->next->role == ROLE_VICTIM);
}

Test(verdict, a_lock_deadlocks_a_pool_only_if_its_owner_waits_for_the_pool)
{
    struct pool *pool = add_pool(2, WAIT_LOCK, LONG_MS);
    struct thread *owner = add_thread(WAIT_SLEEP);
    for (struct thread *worker = pool->workers; worker; worker = worker->next)
        worker->wait.need = need_thread(&snapshot, owner, NULL);
    assert_only(FINDING_STARVATION, CAUSE_BLOCKED, false);
    owner->wait = (struct wait){WAIT_RESULT, .fd = -1, .need = need_pool(&snapshot, pool, NULL)};
    assert_only(FINDING_DEADLOCK, CAUSE_LOCK, false);
}

Test(verdict, a_pool_that_grows_starves_but_does_not_deadlock)
{
    struct pool *pool = add_pool(4, WAIT_RESULT, LONG_MS);
    await_pool(pool, pool, NULL);
    pool->max_workers = 64;
    pool->can_grow = true;
    TIMING(pool).steady_ms = BRIEF_MS;
    assert_only(FINDING_STARVATION, CAUSE_GROWTH, false);
}

Test(verdict, with_no_queue_to_see_there_is_a_suspect_only_for_whoever_asks)
{
    struct pool *pool = add_pool(4, WAIT_SLEEP, LONG_MS);
    TIMING(pool).backlog = 0;
    cr_assert_null(judge(true));
    TIMING(pool).backlog = QUEUE_UNKNOWN;
    cr_assert_null(judge(false));
    assert_only(FINDING_SUSPECT, CAUSE_BLOCKED, true);
}

Test(verdict, a_program_that_its_reader_holds_back_is_no_more_than_a_suspect)
{
    add_pool(4, WAIT_CONDVAR, LONG_MS);
    add_thread(WAIT_WRITE)->wait.fd = 1;
    cr_assert_null(judge(false));
    assert_only(FINDING_SUSPECT, CAUSE_BLOCKED, true);
}

Test(verdict, nor_is_it_deadlocked_whatever_the_writer_seems_to_need)
{
    struct pool *pool = add_pool(1, WAIT_WRITE, LONG_MS);
    pool->workers->wait.fd = 1;
    await_pool(pool, pool, "a guess");
    cr_assert_null(judge(false));
}

Test(verdict, a_writer_to_stdout_does_not_excuse_a_pool_that_is_held_elsewhere)
{
    add_pool(4, WAIT_READ, LONG_MS);
    add_thread(WAIT_WRITE)->wait.fd = 1;
    assert_only(FINDING_STARVATION, CAUSE_BLOCKED, false);
}

Test(verdict, a_service_whose_log_pipe_is_stuck_starves)
{
    static struct waiting_clients clients = {.address = "port 80"};
    add_pool(4, WAIT_LOCK, LONG_MS);
    add_thread(WAIT_WRITE)->wait.fd = 1;
    DL_APPEND(snapshot.clients, &clients);
    assert_only(FINDING_STARVATION, CAUSE_BLOCKED, false);
}

Test(verdict, an_unknown_limit_stands_in_the_way_of_a_proof_only_once_the_pool_has_grown)
{
    struct pool *pool = add_pool(4, WAIT_RESULT, BRIEF_MS);
    await_pool(pool, pool, NULL);
    pool->max_workers = 0;
    cr_assert_null(assert_only(FINDING_DEADLOCK, CAUSE_SELF, false)->inferred_from);
    TIMING(pool).grows_when_stalled = true;
    cr_assert_null(judge(false));
}

Test(verdict, a_failed_proof_does_not_hide_that_no_thread_can_go_on)
{
    add_pool(4, WAIT_CONDVAR, LONG_MS);
    snapshot_add_doubt(&snapshot, "a waiting thread could not be followed");
    cr_assert_not_null(assert_only(FINDING_DEADLOCK, CAUSE_THREAD, false)->inferred_from);
    add_thread(WAIT_READ);
    assert_only(FINDING_STARVATION, CAUSE_BLOCKED, false);
}

Test(verdict, a_lock_cycle_needs_no_pool)
{
    struct thread *one = add_thread(WAIT_LOCK), *other = add_thread(WAIT_LOCK);
    one->wait.need = need_thread(&snapshot, other, NULL);
    other->wait.need = need_thread(&snapshot, one, NULL);
    cr_assert_eq(assert_only(FINDING_DEADLOCK, CAUSE_LOCK_CYCLE, false)->parties->workers, 2);
}

Test(verdict, workers_that_wait_for_different_things_have_them_all_listed)
{
    struct pool *pool = add_pool(3, WAIT_SYSTEM, LONG_MS);
    snapshot.threads[0].wait.detail = snapshot.threads[1].wait.detail = "open a";
    pool->workers->prev->wait.detail = "open b";
    cr_assert_str_eq(judge(false)->parties->waiters->detail, "open a, open b");
}

/* Its first `held` waiters hold one each, and so do `others`, which wait for a backend. */
static struct resource *add_resource(struct pool *pool, size_t held, size_t others)
{
    static const struct frame first = {.function = "wants_a_first"},
                              second = {.function = "wants_a_second"},
                              query = {.function = "query"};
    static const struct stack stacks[] = {{&first, 1}, {&second, 1}, {&query, 1}};
    struct resource *resource = ARENA_NEW(&snapshot.arena, struct resource);
    *resource = (struct resource){
        .id = RESOURCE,
        .name = "connections",
        .holders = ARENA_ARRAY(&snapshot.arena, struct thread *, THREADS),
        .all_holders_known = true,
    };
    TIMING(resource) =
        (struct timing){.stalled = true, .stalled_ms = LONG_MS, .starved_ms = LONG_MS};
    DL_APPEND(snapshot.resources, resource);
    FOR_EACH(thread, snapshot.threads, snapshot.thread_count) {
        if (thread->pool != pool)
            continue;
        size_t rank = resource->holder_count;
        bool queries = rank >= held && rank < held + others;
        thread->stack = &stacks[queries ? 2 : rank < held];
        thread->wait.kind = queries ? WAIT_READ : WAIT_SEMAPHORE;
        thread->wait.resource = queries ? NULL : resource;
        TIMING(resource).backlog += !queries;
        if (rank < held + others)
            resource->holders[resource->holder_count++] = thread;
    }
    return resource;
}

static void assert_blamed(const struct finding *finding, const char *function, size_t count)
{
    const struct waiters *first = finding->parties->waiters;
    cr_assert_str_eq(stack_culprit(first->stack)->function, function);
    cr_assert(first->holds && first->count == count);
}

Test(verdict, holders_that_all_want_another_are_a_deadlock_with_threads_to_spare)
{
    struct pool *pool = add_pool(12, WAIT_SEMAPHORE, 0);
    add_resource(pool, 4, 0);
    pool_add_worker(pool, add_thread(WAIT_CONDVAR), ACTIVITY_IDLE);
    TIMING(pool) = (struct timing){0};
    struct finding *finding = assert_only(FINDING_DEADLOCK, CAUSE_RESOURCE, false);
    cr_assert(finding->parties->is_resource && !finding->inferred_from);
    assert_blamed(finding, "wants_a_second", 4);
    cr_assert(pool_of(finding->parties->next) == pool &&
              finding->parties->next->role == ROLE_VICTIM);
}

Test(verdict, with_none_to_spare_it_is_the_pool_that_is_deadlocked)
{
    struct pool *pool = add_pool(12, WAIT_SEMAPHORE, BRIEF_MS);
    add_resource(pool, 4, 0);
    struct finding *finding = assert_only(FINDING_DEADLOCK, CAUSE_RESOURCE, false);
    cr_assert(pool_of(finding->parties) == pool && finding->parties->next->is_resource);
    assert_blamed(finding, "wants_a_second", 4);
}

Test(verdict, a_resource_needs_no_pool)
{
    for (int i = 0; i < 5; i++)
        add_thread(WAIT_SEMAPHORE);
    add_resource(NULL, 2, 0);
    assert_blamed(assert_only(FINDING_DEADLOCK, CAUSE_RESOURCE, false), "wants_a_second", 2);
}

Test(verdict, waits_for_a_resource_that_time_out_are_starvation)
{
    add_resource(add_pool(16, WAIT_SEMAPHORE, LONG_MS), 4, 0);
    FOR_EACH(thread, snapshot.threads, snapshot.thread_count)
        thread->wait.expires = true;
    assert_blamed(assert_only(FINDING_STARVATION, CAUSE_RESOURCE, false), "wants_a_second", 4);
}

Test(verdict, one_holder_that_may_go_on_makes_a_resource_no_deadlock)
{
    add_resource(add_pool(16, WAIT_SEMAPHORE, LONG_MS), 3, 1);
    assert_blamed(assert_only(FINDING_STARVATION, CAUSE_RESOURCE, false), "wants_a_second", 3);
}

Test(verdict, so_does_a_holder_that_is_out_of_view)
{
    add_resource(add_pool(8, WAIT_SEMAPHORE, LONG_MS), 2, 0)->all_holders_known = false;
    assert_only(FINDING_STARVATION, CAUSE_RESOURCE, false);
}

Test(verdict, holders_that_are_blocked_elsewhere_are_blamed_before_the_many_that_wait)
{
    add_resource(add_pool(16, WAIT_SEMAPHORE, LONG_MS), 0, 4);
    assert_blamed(assert_only(FINDING_STARVATION, CAUSE_BLOCKED, false), "query", 4);
}

Test(verdict, a_locks_owner_is_blamed_before_its_waiters)
{
    const struct stack stack = {&(struct frame){.function = "refresh"}, 1};
    struct pool *pool = add_pool(8, WAIT_LOCK, LONG_MS);
    struct thread *owner = &snapshot.threads[6];
    for (struct thread *worker = pool->workers; worker; worker = worker->next)
        worker->wait.need = need_thread(&snapshot, owner, NULL);
    owner->wait = snapshot.threads[0].wait = snapshot.threads[1].wait =
        (struct wait){WAIT_READ, .fd = -1};
    owner->stack = &stack;
    assert_blamed(assert_only(FINDING_STARVATION, CAUSE_BLOCKED, false), "refresh", 1);
}

/* Its main loop, and one task that waits. A signal could end that wait, and so may a process. */
static struct wait *add_stopped_pipeline(void)
{
    add_thread(WAIT_POLL)->wait.is_inward = true;
    struct pool *pool = add_pool(1, WAIT_CONDVAR, LONG_MS);
    pool->queued = TIMING(pool).backlog = 0;
    pool->workers->wait.need = need_new(&snapshot, NEED_OUTSIDE);
    return &pool->workers->wait;
}

Test(verdict, a_task_that_only_a_signal_could_end_is_a_suspect_though_nobody_asks)
{
    struct wait *wait = add_stopped_pipeline();
    cr_assert_null(judge(false));
    wait->is_signals_only = true;
    struct finding *finding = assert_only(FINDING_SUSPECT, CAUSE_STANDSTILL, false);
    cr_assert_eq(finding->parties->waiters->wait, WAIT_CONDVAR);
}

Test(verdict, a_poll_beside_such_a_task_is_worth_a_deep_look)
{
    add_stopped_pipeline()->is_signals_only = true;
    snapshot.threads->wait.is_inward = false;
    cr_assert_null(judge(false));
    cr_assert(outlook_of(&scene).is_curious);
    snapshot.threads->wait.expires = true;
    cr_assert_null(judge(false));
    cr_assert_not(outlook_of(&scene).is_curious);
}

static struct need *random_need(struct random *random, int depth)
{
    enum need_kind kind = random_below(random, depth ? NEED_OUTSIDE : NEED_ALL);
    if (!random_below(random, 12))
        return need_new(&snapshot, NEED_OUTSIDE);
    if (kind == NEED_POOL)
        return need_pool(&snapshot,
                         snapshot_pool(&snapshot, 1 + random_below(random, snapshot.pool_count)),
                         NULL);
    if (kind == NEED_THREAD)
        return need_thread(&snapshot,
                           &snapshot.threads[random_below(random, snapshot.thread_count)], NULL);
    struct need *whole = need_new(&snapshot, kind);
    for (size_t parts = 1 + random_below(random, 3); parts; parts--)
        need_add_part(whole, random_need(random, depth - 1));
    return whole;
}

static void make_random_process(struct random *random)
{
    for (size_t pools = 1 + random_below(random, 4); pools; pools--)
        add_pool(1 + (int)random_below(random, 4), WAIT_RESULT, BRIEF_MS);
    for (size_t others = random_below(random, 4); others; others--)
        add_thread(WAIT_RESULT);
    FOR_EACH(thread, snapshot.threads, snapshot.thread_count) {
        thread->wait.need = random_below(random, 10) ? random_need(random, 2) : NULL;
        if (!thread->wait.need) {
            thread->wait.kind = WAIT_NONE;
            thread->activity = ACTIVITY_RUNNING;
        }
    }
}

static bool pool_goes(const struct pool *pool, const bool *goes)
{
    bool any = false;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        any |= goes[worker - snapshot.threads];
    return any;
}

static bool is_met(const struct need *need, const bool *goes)
{
    if (!need || need->kind == NEED_OUTSIDE)
        return true;
    if (!need->parts)
        return need->pool ? pool_goes(need->pool, goes) : goes[need->thread - snapshot.threads];
    bool all = true, any = false;
    for (const struct need *part = need->parts; part; part = part->next) {
        all &= is_met(part, goes);
        any |= is_met(part, goes);
    }
    return need->kind == NEED_ALL ? all : any;
}

/* Lets every thread run whose needs are met, until no more can. */
static void play_out(bool *goes)
{
    for (int round = 0; round < THREADS; round++)
        for (size_t i = 0; i < snapshot.thread_count; i++)
            goes[i] |= is_met(snapshot.threads[i].wait.need, goes);
}

Test(verdict, there_is_a_deadlock_exactly_when_playing_the_waits_out_leaves_a_pool_stuck)
{
    int deadlocks = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        tear_down();
        set_up();
        make_random_process(&(struct random){seed});
        bool goes[THREADS] = {0}, any_stuck = false;
        play_out(goes);
        for (const struct pool *pool = snapshot.pools; pool; pool = pool->next)
            any_stuck |= !pool_goes(pool, goes);

        const struct finding *findings = judge(false);
        cr_assert(findings || !any_stuck, "seed %lu", seed);
        for (const struct finding *finding = findings; finding; finding = finding->next) {
            const struct party *cause = finding->parties;
            cr_assert(finding->kind == FINDING_DEADLOCK && !finding->inferred_from);
            if (cause->is_pool)
                cr_assert(!pool_goes(pool_of(cause), goes), "seed %lu", seed);
            else
                cr_assert(!goes[cause->waiters->tids[0] - 1], "seed %lu", seed);
        }
        deadlocks += any_stuck;
    }
    cr_assert(deadlocks > SEEDS / 10 && deadlocks < SEEDS * 9 / 10, "both outcomes are tried");
}
