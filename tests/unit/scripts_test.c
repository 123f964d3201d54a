/* What the scripts for Node, Ruby and PHP say, and the facts that are made of it. */
#include "capture/runtimes/scripts/facts.h"

#include "support/random.h"

#include <criterion/criterion.h>

enum { THREADS = 3, COROUTINES = 4 };

static struct snapshot snapshot;
static struct id_table kept_threads;

static void begin(void)
{
    snapshot_init(&snapshot, 1, "host");
    snapshot.threads = ARENA_ARRAY(&snapshot.arena, struct thread, THREADS);
}

static void end(void)
{
    id_table_clear(&kept_threads, NULL);
    snapshot_deinit(&snapshot);
}

TestSuite(scripts, .init = begin, .fini = end);

static struct script_thread *thread_says(const char *text)
{
    static const uint64_t ids[COROUTINES] = {10, 11, 12, 13};
    struct thread *thread = &snapshot.threads[snapshot.thread_count++];
    thread->tid = thread->inner_tid = (pid_t)snapshot.thread_count;
    thread->wait.kind = WAIT_FUTEX;
    struct script_thread *kept = ID_TABLE_GET(&kept_threads, thread->tid, struct script_thread);
    *kept = (struct script_thread){
        thread,
        .said = answer_parse(&snapshot.arena, arena_strdup(&snapshot.arena, text)),
        .coroutines = ids,
        .coroutine_count = COROUTINES,
        .is_current = true,
    };
    return kept;
}

#define BUSY "frame\tfetch\t/app.rb\t7\t0\nloop\tL\tjobs\t\t0\tT\n"
#define HOLDER_AND_WAITERS                                              \
    "coroutines\t0\nframe\tuse\t/a.js\t9\t0\nwaits\tresult\nholds\tP\n" \
    "coroutines\t1\t2\t99\nframe\tuse\t/a.js\t8\t0\nwaits\tpermit\tP\tClient"

Test(scripts, a_worker_outside_the_function_that_takes_work_joins_its_siblings)
{
    thread_says(BUSY);
    thread_says("loop\tL\tjobs\t\t1\t\nqueue\tQ\t0\t0");
    thread_says("loop\tother\tmine\t\t0\t");
    script_add_facts(&snapshot, &kept_threads);
    cr_assert_eq(snapshot.pool_count, 1);
    cr_assert_eq(snapshot.pools->worker_count, 2);
    cr_assert_eq(snapshot.pools->queued, 0);
    cr_assert_eq(snapshot.threads->activity, ACTIVITY_BLOCKED);
    cr_assert_eq(stack_culprit(snapshot.threads->stack)->line, 7);
}

Test(scripts, a_worker_that_has_moved_is_unknown_and_so_is_its_queue)
{
    thread_says(BUSY "queue\tQ\t5\t1")->is_current = false;
    script_add_facts(&snapshot, &kept_threads);
    cr_assert_eq(snapshot.threads->activity, ACTIVITY_UNKNOWN);
    cr_assert_null(snapshot.threads->stack);
    cr_assert_eq(snapshot.pools->queued, QUEUE_UNKNOWN);
}

Test(scripts, a_new_request_is_progress_outside_a_pool_too)
{
    thread_says("loop\t\t\t\t0\tsecond request")->tasks = 1;
    script_add_facts(&snapshot, &kept_threads);
    cr_assert_eq(snapshot.pool_count, 0);
    cr_assert_eq(snapshot.threads->progress, 1);
}

Test(scripts, coroutines_wait_for_a_resource_and_hold_it)
{
    thread_says(HOLDER_AND_WAITERS);
    script_add_facts(&snapshot, &kept_threads);
    cr_assert_eq(snapshot.coroutine_count, 3);
    cr_assert_str_eq(snapshot.resources->name, "Client");
    cr_assert_eq(snapshot.resources->holder_count, 1);
    cr_assert_eq(snapshot.resources->holders[0]->id, 10);
    cr_assert_eq(snapshot.coroutines->wait.resource, snapshot.resources);
}

Test(scripts, any_text_gives_sound_facts)
{
    struct random random = {.state = 22};
    for (int round = 0; round < 3000; round++) {
        end();
        begin();
        for (int i = 0; i < THREADS; i++) {
            char text[] = BUSY "queue\tQ\t5\t1\nwaits\tlock\tP\tMutex\n" HOLDER_AND_WAITERS;
            mutate(&random, text, sizeof text - 1);
            thread_says(text);
        }
        script_add_facts(&snapshot, &kept_threads);
        for (const struct pool *pool = snapshot.pools; pool; pool = pool->next)
            cr_assert(pool->name && pool->workers && pool->queued >= QUEUE_UNKNOWN);
        for (const struct thread *each = snapshot.coroutines; each; each = each->next_coroutine)
            cr_assert(each->id >= 10 && each->id < 10 + COROUTINES);
    }
}
