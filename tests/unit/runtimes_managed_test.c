/* The judging that all runtimes share, over a made-up reader. */
#include "capture/managed_source.h"
#include "stacks_probe.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LOOK_MS = 200, STALL_MS = 2000, MANY_LOOKS = 600, MAX_THREADS = 3 };

static const struct frame IDLE_FRAMES[] = {{.function = "Queue.take", .library = true},
                                           {.function = "Server.loop"}};
static const struct frame TASK_FRAMES[] = {{.function = "Future.get", .library = true},
                                           {.function = "Orders.price"},
                                           {.function = "Server.loop"}};
static const struct frame NAP_FRAMES[] = {{.function = "Thread.sleep", .library = true},
                                          {.function = "Orders.retry"},
                                          {.function = "Server.loop"}};
static const struct stack IDLE = {IDLE_FRAMES, 2}, IN_TASK = {TASK_FRAMES, 3},
                          NAPPING = {NAP_FRAMES, 3};

/* A thread's timeout lies in this process's memory. */
static struct made_up {
    const struct stack *stack;
    const char *name;
    bool hides_task;
    pid_t tid; /* of a real thread, or 0 */
    uint64_t wakeups, task_mark, attempt, seen_wakeups;
    int64_t still_ms;
    struct timespec timeout;
} threads[MAX_THREADS];
static size_t thread_count;
static bool is_listed;
static int questions;
static int64_t now_ms;
static struct target *target;
static void *source;
static struct snapshot snapshot;

static void *open_reader(struct look_context *context)
{
    (void)context;
    return threads;
}

static void close_reader(void *state)
{
    (void)state;
}

static enum reading read_threads(void *state, struct runtime_view *view, struct error *error)
{
    (void)error;
    const struct made_up *made = state;
    FOR_EACH_RUNTIME_THREAD(thread, view) {
        bool is_new;
        thread->role = ROLE_PROGRAM;
        thread->name = made->name;
        if (is_listed) {
            thread->queue = view_queue(view, 1, &is_new);
            thread->queue->length = 1;
            thread->task_state = made->stack == &IDLE ? TASK_NONE : TASK_RUNNING;
            thread->task_state = made->hides_task ? TASK_UNKNOWN : thread->task_state;
            thread->task_mark = made->task_mark;
        }
        made++;
    }
    return READING_DONE;
}

static enum reading read_stacks(void *state, struct runtime_view *view, struct error *error)
{
    (void)error;
    const struct made_up *made = state;
    questions++;
    FOR_EACH_RUNTIME_THREAD(thread, view)
        thread->stack = made++->stack;
    return READING_DONE;
}

static void read_waits(void *state, struct runtime_view *view)
{
    const struct made_up *made = state;
    FOR_EACH_RUNTIME_THREAD(thread, view) {
        if (made->tid)
            thread->thread->wait.need = need_new(&snapshot, NEED_OUTSIDE);
        thread->attempt = made++->attempt;
    }
}

static const struct blocking_call CALLS[] = {{"Queue.take", WAIT_CONDVAR, NULL, true},
                                             {"Future.get", WAIT_RESULT, NULL, false},
                                             {"Thread.sleep", WAIT_SLEEP, NULL, false},
                                             {0}};
static struct runtime_reader reader = {.name = "Made-up",
                                       .calls = CALLS,
                                       .open = open_reader,
                                       .close = close_reader,
                                       .read_threads = read_threads,
                                       .read_stacks = read_stacks,
                                       .read_waits = read_waits};

static void start_runtime(void)
{
    target = open_live(getpid(), OWN_ACCESS);
    source = managed_source_open(&reader, NULL);
    snapshot_init(&snapshot, 1, "host");
    FOR_EACH(made, threads, MAX_THREADS)
        *made = (struct made_up){.stack = &IN_TASK, .wakeups = 1, .task_mark = 1};
    thread_count = 1;
    is_listed = true;
}

static void stop_runtime(void)
{
    snapshot_deinit(&snapshot);
    managed_source_close(source);
    target_close(target);
}

TestSuite(managed, .init = start_runtime, .fini = stop_runtime);

static struct thread thread_of(struct made_up *made)
{
    bool timed = made->timeout.tv_sec || made->timeout.tv_nsec;
    made->still_ms = made->wakeups == made->seen_wakeups ? made->still_ms + LOOK_MS : 0;
    made->seen_wakeups = made->wakeups;
    pid_t tid = made->tid ?: (pid_t)(made - threads) + 2;
    return (struct thread){
        .tid = tid,
        .inner_tid = tid,
        .name = "worker-1",
        .still_ms = made->still_ms,
        .kernel = {RUN_WAITING,
                   SYS_futex,
                   {0, FUTEX_WAIT, 0, timed ? (uintptr_t)&made->timeout : 0},
                   .wakeups = made->wakeups},
        .wait = {.kind = WAIT_FUTEX, .fd = -1, .expires = timed},
    };
}

/* The first pool, or NULL. */
static const struct pool *look_for(bool for_report)
{
    snapshot_deinit(&snapshot);
    snapshot_init(&snapshot, 1, "host");
    snapshot.for_report = for_report;
    snapshot.threads = ARENA_ARRAY(&snapshot.arena, struct thread, thread_count);
    snapshot.thread_count = thread_count;
    for (size_t i = 0; i < thread_count; i++)
        snapshot.threads[i] = thread_of(&threads[i]);
    now_ms += LOOK_MS;
    managed_source_look(
        source,
        &(struct look_context){.target = target, .snapshot = &snapshot, .stall_ms = STALL_MS},
        now_ms);
    cr_assert(snapshot.threads->managed);
    return snapshot.pools;
}

static const struct pool *look(void)
{
    return look_for(false);
}

Test(managed, threads_that_idle_in_one_loop_are_a_pool_when_they_block_in_it)
{
    is_listed = false;
    thread_count = 2;
    cr_assert_null(look());
    threads[0] = threads[1] = (struct made_up){.stack = &IDLE, .wakeups = 2};
    uint64_t id = look()->id;
    cr_assert_eq(pool_count(snapshot.pools, ACTIVITY_IDLE), 2);
    threads[0] = threads[1] = (struct made_up){.stack = &IN_TASK, .wakeups = 3};
    cr_assert_eq(look()->id, id);
    cr_assert(pool_is_all_blocked(snapshot.pools));
    cr_assert_eq(snapshot.pools->queued, QUEUE_UNKNOWN);
    cr_assert_str_eq(snapshot.pools->name, "Server.loop");
}

Test(managed, a_pool_stays_the_same_when_its_runtime_is_learned_anew)
{
    uint64_t id = look_for(true)->id;
    threads->stack = &NAPPING;
    managed_source_relearn(source, NULL);
    cr_assert_eq(look_for(true)->id, id);
    cr_assert(stack_equal(snapshot.threads->stack, &NAPPING));
}

Test(managed, the_names_of_threads_do_not_divide_a_pool)
{
    is_listed = false;
    thread_count = 2;
    threads[0] = (struct made_up){.stack = &IDLE, .name = "orders-1"};
    threads[1] = (struct made_up){.stack = &IDLE, .name = "GET /prices"};
    cr_assert_eq(look()->worker_count, 2);
    cr_assert_str_eq(snapshot.threads->why, "it waits where its loop takes work");
}

Test(managed, a_worker_whose_stack_is_unread_is_not_idle)
{
    reader.stacks_pause_host = threads->hides_task = true;
    cr_assert_eq(look()->workers->activity, ACTIVITY_UNKNOWN);
    cr_assert(snapshot.doubt && snapshot.threads->why);
    cr_assert_eq(look_for(true)->workers->activity, ACTIVITY_BLOCKED);
    cr_assert_null(snapshot.doubt);
}

Test(managed, a_wait_that_ends_before_its_timeout_is_progress)
{
    threads->timeout.tv_sec = 50;
    uint64_t before = look()->progress;
    cr_assert_eq(look()->progress, before);
    threads->wakeups++;
    cr_assert_neq(look()->progress, before);
}

Test(managed, a_task_that_times_out_is_no_progress)
{
    threads->timeout.tv_nsec = 100000000;
    look();
    uint64_t before = look()->progress;
    threads->wakeups++;
    threads->task_mark++;
    cr_assert_eq(look()->progress, before);
    cr_assert_eq(snapshot.pools->tasks_started, 1);
}

Test(managed, what_a_new_worker_finishes_first_is_no_progress)
{
    uint64_t before = look()->progress;
    thread_count++;
    threads[1].task_mark = 9;
    cr_assert_eq(look()->progress, before);
    cr_assert_eq(look()->progress, before);
}

Test(managed, a_sleeper_gets_on_only_if_its_variables_change)
{
    *threads = (struct made_up){
        .stack = &NAPPING, .task_mark = 1, .attempt = 1, .timeout.tv_nsec = 1000000};
    uint64_t before = look()->progress;
    for (int i = 0; i < 3; i++) {
        threads->wakeups++;
        cr_assert_eq(look()->progress, before);
    }
    cr_assert(snapshot.threads->wait.repeats);
    threads->wakeups++;
    threads->attempt++;
    cr_assert_neq(look()->progress, before);
}

Test(managed, a_wait_that_began_during_the_look_is_not_reported)
{
    threads->tid = gettid();
    threads->wakeups = UINT32_MAX; /* which the real thread will not match */
    look();
    cr_assert_not_null(look()->workers->wait.need);
    cr_assert_null(look_for(true)->workers->wait.need);
}

Test(managed, a_busy_runtime_that_must_pause_is_asked_only_for_a_report)
{
    reader.stacks_pause_host = true;
    for (int i = 0; i < MANY_LOOKS; i++, threads->wakeups++)
        look();
    cr_assert_eq(questions, 0);
    look_for(true);
    cr_assert_eq(questions, 1);
    cr_assert(stack_equal(snapshot.threads->stack, &IN_TASK));
}

Test(managed, one_that_stands_still_is_asked_once)
{
    reader.stacks_pause_host = true;
    for (int i = 0; i < MANY_LOOKS; i++)
        look();
    cr_assert_eq(questions, 1);
}
