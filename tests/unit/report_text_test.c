#include "example_finding.h"
#include "support/harness.h"
#include "tell/text.h"

#include <utlist.h>

static const struct text_style usual, everything = {.all = true};

static const char *text_of(const struct finding *finding)
{
    return WRITTEN(text_finding(out, finding, usual));
}

static const char *text_with_stack(const struct stack *stack)
{
    struct finding *finding = example_finding();
    finding->parties->waiters->stack = stack;
    return text_of(finding);
}

Test(text, tells_the_whole_story)
{
    cr_assert_str_eq(
        text_of(example_finding()),
        "poolwatch: DEADLOCK in thumbd (pid 100): pool \"render\" is waiting on itself\n"
        "\n"
        "  render (GThreadPool, created at svc.c:23): 8 of 8 workers blocked for 2.0 s, "
        "64 tasks queued\n"
        "\n"
        "  8 workers (101-108) wait for tasks queued to this pool\n"
        "        g_cond_wait          libglib.so\n"
        "      > render_page          svc.c:16\n"
        "        run_job              svc.c:8 (guessed)\n"
        "    101 waits for task 12 (scale), submitted at svc.c:15, not started\n"
        "  queued: 64 from handle_thumb (svc.c:19)\n"
        "\n"
        "  also stuck: pool \"http\", 64 workers wait for pool \"render\" in "
        "handle_thumb (svc.c:20)\n"
        "\n"
        "  evidence: inferred; each worker submitted just before it blocked\n"
        "  caveat: one library has no symbols\n"
        "  fix: at svc.c:16, continue in a callback, run the task inline, or give it another pool\n"
        "\n"
        "SUMMARY: poolwatch: deadlock in render_page svc.c:16 [17c1ee83]\n");
}

Test(text, colours_only_on_request)
{
    const struct text_style colour = {.colour = true};
    assert_contains(WRITTEN(text_finding(out, example_finding(), colour)),
                    "\033[1;31mDEADLOCK\033[0m");
}

Test(text, gives_the_time_on_request_and_if_known)
{
    const struct text_style dated = {.dated = true};
    struct finding *finding = example_finding();
    assert_contains(WRITTEN(text_finding(out, finding, dated)), "found: 2025-03-09 14:05:59 UTC\n");
    finding->unix_ms = 0;
    assert_lacks(WRITTEN(text_finding(out, finding, dated)), "found:");
}

Test(text, merges_waits_for_like_tasks)
{
    struct finding *finding = example_finding();
    struct waiters *waiters = finding->parties->waiters;
    for (int i = 1; i <= 3; i++) {
        struct awaited_task *task = ARENA_NEW(example_arena(), struct awaited_task);
        *task =
            (struct awaited_task){waiters->tids[i], i == 3 ? 108 : 0, .task = waiters->tasks->task};
        task->task.id = 0x7f0000000000 + i;
        DL_APPEND(waiters->tasks, task);
    }
    assert_contains(text_of(finding),
                    "101-103 each wait for a task (scale), submitted at svc.c:15, not started\n"
                    "    104 waits for a task (scale), submitted at svc.c:15, running on 108\n");
}

Test(text, offers_more_workers_only_where_they_help)
{
    struct finding *finding = example_finding();
    finding->parties->stopgap = "raise the limit";
    assert_contains(text_of(finding), "stopgap: raise the limit");
    finding->cause = CAUSE_LOCK;
    assert_lacks(text_of(finding), "stopgap");
}

Test(text, asks_the_slow_holder_of_a_lock_to_change)
{
    struct finding *finding = example_finding();
    *finding = (struct finding){FINDING_STARVATION, CAUSE_BLOCKED, .parties = finding->parties};
    struct waiters *workers = finding->parties->waiters;
    workers->wait = WAIT_LOCK;
    workers->awaits = AWAITS_THREAD;
    assert_contains(text_of(finding), "fix: at svc.c:16, keep workers off this lock");

    struct waiters *holder =
        example_waiters(example_party(finding, "main", ROLE_PARTNER), 1, STACK(USER("reload", 55)));
    workers->awaited_tid = holder->tids[0];
    assert_contains(text_of(finding), "fix: at svc.c:55, release the lock before this slow call");
}

Test(text, tells_a_lock_taken_twice_from_a_cycle)
{
    struct finding *finding = example_finding();
    struct waiters *workers = finding->parties->waiters;
    finding->cause = CAUSE_LOCK_CYCLE;
    assert_contains(text_of(finding), "threads are waiting on each other");
    workers->wait = WAIT_LOCK;
    workers->awaited_tid = workers->tids[1];
    assert_contains(text_of(finding), "in the same order");
    workers->awaited_tid = workers->tids[0];
    assert_contains(text_of(finding), "a lock that it already holds");
    assert_contains(text_of(finding), "a missed unlock");
}

Test(text, folds_recursion)
{
    const char *text =
        text_with_stack(STACK(USER("leaf", 1), USER("ping", 2), USER("pong", 3), USER("ping", 2),
                              USER("pong", 3), USER("ping", 2), USER("pong", 3), USER("root", 4)));
    cr_assert_eq(count_of_text(text, "ping"), 1);
    assert_contains(text, "the 2 frames above, 2 more times\n        root");
}

Test(text, merges_stacks_that_differ_only_in_depth)
{
    struct finding *finding = example_finding();
    struct party *pool = finding->parties;
    pool->waiters = NULL;
    example_waiters(pool, 2, STACK(USER("leaf", 1), USER("walk", 2)));
    example_waiters(pool, 3, STACK(USER("leaf", 1), USER("walk", 2), USER("walk", 2)));
    assert_contains(text_of(finding), "5 workers (173-177) wait on a condition variable");
}

Test(text, keeps_library_frames_when_there_are_no_others)
{
    const char *text = text_with_stack(
        STACK(LIBRARY("poll", "/lib/libc.so.6"), LIBRARY("http::select_read", "/lib/libhttp.so"),
              LIBRARY("http::keep_alive", "/lib/libhttp.so"), LIBRARY("clone", "/lib/libc.so.6")));
    assert_contains(text, "http::keep_alive");
    assert_lacks(text, "clone");
}

Test(text, names_stripped_frames_by_module_and_offset)
{
    assert_contains(text_with_stack(STACK({.module = "/bin/svc", .offset = 0x1a2b})),
                    "> svc+0x1a2b\n");
    assert_contains(text_with_stack(NULL), "(no stack)");
}

Test(text, shortens_templates_but_not_operators)
{
    assert_contains(
        text_with_stack(STACK(USER("cache<std::map<int, std::vector<int> > >::operator<<", 1))),
        "> cache<>::operator<< ");
}

Test(text, shortens_lambdas_and_library_versions)
{
    const char *text = text_with_stack(
        STACK(LIBRARY("g_cond_wait", "/lib/libglib-2.0.so.0.7400.6"),
              USER("Site::Site(int)::{lambda(auto:1 const&)#3}::operator()<int>", 1)));
    assert_contains(text, "libglib-2.0.so.0\n");
    assert_contains(text, "> Site::Site::{lambda} ");
}

static bool blames_caller(const char *function, const char *caller)
{
    const char *text = text_with_stack(STACK(USER(function, 1), USER(caller, 2)));
    assert_contains(text, "svc.c:1\n");
    return strstr(text, "fix: at svc.c:2,");
}

Test(text, blames_the_caller_of_a_wrapper_around_a_wait)
{
    const char *const wrappers[] = {"pool_wait",
                                    "sleep_ms",
                                    "future_get",
                                    "Future<Row>::get",
                                    "TaskGroup.WaitAll",
                                    "Latch::wait_for",
                                    "ThreadPool::enqueue<main::{lambda}>"};
    FOR_EACH(name, wrappers, COUNT_OF(wrappers))
        cr_assert(blames_caller(*name, "render_page"), "%s", *name);
    const char *const tasks[] = {"wait_for_child", "get_thumbnail",  "Cache::get",
                                 "hash_join",      "onSubmit",       "clock",
                                 "flush<Lock>",    "ReloadUnderLock"};
    FOR_EACH(name, tasks, COUNT_OF(tasks))
        cr_assert_not(blames_caller(*name, "render_page"), "%s", *name);
    cr_assert_not(blames_caller("job_sleep", "worker_main"));
    assert_contains(text_with_stack(STACK(USER("latch_wait", 1), USER("thread_join", 2),
                                          USER("render_page", 3))),
                    "> render_page");
}

Test(text, does_not_claim_a_wait_for_a_thread_that_it_cannot_see)
{
    struct finding *finding = example_finding();
    finding->cause = CAUSE_THREAD;
    finding->parties->next->role = ROLE_PARTNER;
    assert_contains(text_of(finding), "are waiting on each other");
    finding->parties->waiters->awaits = AWAITS_UNKNOWN;
    assert_contains(text_of(finding), "is blocked, and no thread is left to wake it");
    assert_lacks(text_of(finding), "held up by");
}

Test(text, fix_fits_the_wait_and_a_runtime_has_the_last_word)
{
    struct finding *finding = example_finding();
    struct waiters *waiters = finding->parties->waiters;
    waiters->wait = WAIT_ROOM;
    assert_contains(text_of(finding), "run the task inline when the queue is full");

    *finding = (struct finding){FINDING_STARVATION, CAUSE_BLOCKED, .parties = finding->parties};
    waiters->wait = WAIT_SLEEP;
    waiters->awaits = AWAITS_UNKNOWN;
    assert_contains(text_of(finding), "on a timer");

    waiters->advice = "await Task.Delay";
    finding->parties->stopgap = "call SetMinThreads";
    assert_contains(text_of(finding), "fix: at svc.c:16, await Task.Delay\n"
                                      "  stopgap: call SetMinThreads\n");
}

Test(text, fix_for_a_lock_is_at_its_owner)
{
    struct finding *finding = example_finding();
    finding->cause = CAUSE_LOCK;
    finding->parties->waiters->wait = WAIT_LOCK;
    example_waiters(example_party(finding, "main", ROLE_PARTNER), 1, STACK(USER("reload", 40)));
    assert_contains(text_of(finding), "> reload");
    assert_contains(text_of(finding), "fix: at svc.c:40, release the lock");
}

Test(text, hazard_says_what_would_deadlock)
{
    struct finding *finding = example_finding();
    finding->kind = FINDING_HAZARD;
    finding->tasks_to_deadlock = 8;
    assert_contains(text_of(finding), "8 overlapping tasks like this one would deadlock the pool");
}

Test(text, recovery_corrects_a_deadlock)
{
    struct recovery recovery = {example_finding(), FINDING_STARVATION, 4100};
    const char *text = WRITTEN(text_recovery(out, &recovery, usual));
    assert_contains(text, "after 4.1 s, so this was starvation, not a deadlock");
    cr_assert_eq(count_of_text(text, "\n"), 1);
}

Test(text, verdict_comes_last_and_claims_no_more_than_was_seen)
{
    struct summary summary = {.processes = 2, .pools = 1, .tasks = 1200};
    summary.unwatched = example_finding()->caveats;
    cr_assert_str_eq(WRITTEN(text_summary(out, &summary, usual)),
                     "poolwatch: watched 2 processes, 1 pool and 1,200 tasks\n"
                     "poolwatch: not watched: one library has no symbols\n"
                     "poolwatch: OK: no findings in what was watched\n");
    summary.command_status = 3;
    assert_lacks(WRITTEN(text_summary(out, &summary, usual)), "OK");
    summary.outcome = OUTCOME_BLIND;
    assert_lacks(WRITTEN(text_summary(out, &summary, usual)), "no findings");
}

static struct finding *crowded_finding(struct random *random)
{
    struct finding *finding = example_finding();
    for (size_t parties = random_below(random, 12); parties; parties--)
        example_party(finding, "other", 1 + random_below(random, 2));
    struct party *party;
    DL_FOREACH(finding->parties, party)
        for (size_t stacks = random_below(random, 100); stacks; stacks--) {
            struct frame frames[40];
            FOR_EACH(frame, frames, COUNT_OF(frames))
                *frame = (struct frame){"f", "f.c", (int)random_below(random, 9),
                                        .library = random_below(random, 2)};
            example_waiters(party, 3,
                            example_stack(frames, random_below(random, COUNT_OF(frames))));
        }
    return finding;
}

Test(text, attach_fits_one_screen_whatever_the_stacks)
{
    struct random random = {.state = 1};
    for (int round = 0; round < 30; round++) {
        struct finding *all = crowded_finding(&random);
        all->prev = all;
        for (size_t count = random_below(&random, 8); count; count--) {
            struct finding *finding = crowded_finding(&random);
            DL_APPEND(all, finding);
        }
        const struct overview overview = {.parties = all->parties};
        const char *text =
            WRITTEN((text_findings(out, all, usual), text_overview(out, &overview, usual),
                     text_summary(out, &(struct summary){0}, usual)));
        cr_assert_leq(count_of_text(text, "\n"), 45, "%s", text);
        assert_contains(text, "> render_page");
    }
}

Test(text, a_rare_place_is_shown_before_more_stacks_of_a_common_one)
{
    struct finding *finding = example_finding();
    for (int caller = 1; caller <= 2000; caller++)
        example_waiters(finding->parties, 2, STACK(USER("common", 1), USER("caller", caller)));
    example_waiters(finding->parties, 1, STACK(USER("rare", 2)));
    assert_contains(text_of(finding), "rare");
    assert_contains(text_of(finding), "other stacks");
    cr_assert_eq(count_of_text(WRITTEN(text_finding(out, finding, everything)), "> common"), 2000);
}

Test(text, overview_adds_up_groups_that_read_alike_and_puts_large_ones_first)
{
    struct finding *finding = example_finding();
    for (int group = 0; group < 20; group++) {
        struct party *party = example_party(finding, "conn", ROLE_BYSTANDER);
        party->is_pool = false;
        example_waiters(party, 1, STACK(USER("serve", MIN(group, 10)), USER("accept", group)));
    }
    const char *text =
        WRITTEN(text_overview(out, &(struct overview){.parties = finding->parties}, usual));
    assert_contains(
        text,
        "render_page (svc.c:16) < run_job\n"
        "  conn                 10       0      10       -       -  serve (svc.c:10) < accept\n");
    assert_contains(text, "and 7 threads in 7 more groups");
}

Test(text, overview_puts_the_users_threads_before_a_runtimes)
{
    struct finding finding = {0};
    struct party *collector = example_party(&finding, "GC Thread", ROLE_BYSTANDER);
    struct party *own = example_party(&finding, "main", ROLE_BYSTANDER);
    collector->is_pool = own->is_pool = false;
    example_waiters(collector, 8, STACK(LIBRARY("park", "/lib/libjvm.so")));
    example_waiters(own, 1, STACK(USER("serve", 3)));
    const char *text =
        WRITTEN(text_overview(out, &(struct overview){.parties = finding.parties}, usual));
    assert_contains(text, "serve (svc.c:3)\n  GC Thread");
}

Test(text, host_bytes_stay_text)
{
    const struct finding *finding = example_finding_with(HOSTILE);
    const struct overview overview = {1, HOSTILE, .thread_count = 72, finding->parties,
                                      .caveats = NULL};
    const struct summary summary = {.worst = finding, .unwatched = finding->caveats};
    const char *text =
        WRITTEN((text_finding(out, finding, everything),
                 text_recovery(out, &(struct recovery){.finding = finding}, usual),
                 text_repeats(out, finding, 2, 1000, usual),
                 text_caveat(out, 1, HOSTILE, finding->caveats, usual),
                 text_overview(out, &overview, everything), text_summary(out, &summary, usual)));
    assert_plain_text(text);
    assert_contains(text, "\\x1b[2J\\x0d\\x0a::x\\xff");
    assert_contains(text_of(example_finding_with("größe")), "pool \"größe\"");
}
