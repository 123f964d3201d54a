/* tokio's multi-thread scheduler and its blocking pool. Every thread of a runtime has its Handle in
 * a thread-local; one that runs a Worker also has a pointer to a Context on its stack. */
#include "base/macros.h"
#include "pools/rust/crew.h"
#include "pools/rust/tokio_memory.h"
#include "threads/syscalls.h"

enum { CONTEXT_WORDS = 10, WORKER_WORDS = 5 };

static bool find_worker(struct look_context *look, struct rust_thread *thread, struct words locals,
                        uint64_t context)
{
    struct arena *arena = &look->snapshot->arena;
    struct words fields = words_read(look->target, arena, context, CONTEXT_WORDS);
    FOR_EACH(field, fields.at, fields.count) {
        if (!arc_count(look->target, *field))
            continue;
        struct words worker = words_read(look->target, arena, *field, WORKER_WORDS);
        FOR_EACH(handle, worker.at, worker.count) {
            if (words_hold(locals, *handle) && arc_count(look->target, *handle) > 2) {
                thread->owner = *handle;
                thread->seat = *field;
                return true;
            }
        }
    }
    return false;
}

static bool tokio_recognise(struct look_context *look, struct rust_thread *thread,
                            struct words locals)
{
    FOR_EACH(local, locals.at, locals.count)
        if (is_in_outer_frames(thread->block, *local) && find_worker(look, thread, locals, *local))
            return true;
    /* Each task holds the Handle too. Nothing is claimed on this guess before stacks confirm it. */
    uint64_t most = 2;
    thread->owner = thread->seat = 0;
    FOR_EACH(local, locals.at, locals.count) {
        uint64_t references = arc_count(look->target, *local);
        if (references > most) {
            most = references;
            thread->owner = *local;
        }
    }
    return thread->owner;
}

static bool names_any(const struct frame *frame, const char *const *fragments)
{
    for (; frame->function && *fragments; fragments++)
        if (strstr(frame->function, *fragments))
            return true;
    return false;
}

/* The innermost frame of tokio's machinery decides. Running, if there is none to go by. */
static enum activity activity_by_stack(const struct stack *stack)
{
    static const char *const in_task[] = {"run_task",
                                          "block_in_place",
                                          "runtime::task::raw",
                                          "runtime::task::harness",
                                          "runtime::task::core",
                                          "BlockingTask",
                                          NULL};
    static const char *const between_tasks[] = {"multi_thread::worker", "thread_pool::worker",
                                                "runtime::blocking::pool",
                                                "runtime::blocking::sharded", NULL};
    for (size_t i = 0; stack && i < stack->depth; i++) {
        if (names_any(&stack->frames[i], in_task))
            return ACTIVITY_BLOCKED;
        if (names_any(&stack->frames[i], between_tasks))
            return ACTIVITY_IDLE;
    }
    return ACTIVITY_RUNNING;
}

static enum activity judge(struct look_context *look, struct rust_thread *member)
{
    struct thread *thread = member->memo.thread;
    if (thread->wait.kind == WAIT_NONE)
        return ACTIVITY_RUNNING;
    if (!member->judged)
        member->activity = activity_by_stack(look_stack(look, thread));
    member->judged = true;
    return member->activity;
}

/* What the kernel alone says of the workers, or of the blocking threads. */
struct first_sight {
    size_t count;
    bool some_live; /* running, or waiting for the runtime's I/O */
    bool some_woke;
};

static struct first_sight first_sight(struct rust_crew crew, bool of_workers)
{
    struct first_sight sight = {0};
    FOR_EACH(member, crew.members, crew.count) {
        const struct thread *thread = (*member)->memo.thread;
        if (((*member)->seat != 0) != of_workers)
            continue;
        sight.count++;
        sight.some_live |= thread->wait.kind == WAIT_NONE || syscall_is_epoll(thread);
        sight.some_woke |= (*member)->memo.woke;
    }
    return sight;
}

/* Stacks are not worth their cost while the runtime is plainly getting on. */
static enum activity activity_of(struct look_context *look, struct rust_thread *worker,
                                 struct first_sight sight)
{
    if (look->thorough || worker->judged || !(sight.some_live || sight.some_woke))
        return judge(look, worker);
    if (worker->memo.thread->wait.kind == WAIT_NONE)
        return ACTIVITY_RUNNING;
    return sight.some_live ? ACTIVITY_IDLE : ACTIVITY_BLOCKED;
}

/* block_in_place() hands a Worker on to another thread, and stays on the first one's stack. */
static int claim_to_seat(struct look_context *look, struct rust_thread *thread,
                         struct first_sight sight)
{
    if (activity_of(look, thread, sight) != ACTIVITY_BLOCKED)
        return 2;
    return !thread->judged || !stack_find(look_stack(look, thread->memo.thread), "block_in_place");
}

/* A thread that ran while it was unwound has a few nameless frames too, but not this many. */
static bool is_stripped(const struct stack *stack)
{
    enum { SHALLOWEST_WORKER = 6 };
    return stack && stack->depth >= SHALLOWEST_WORKER && !stack_find(stack, "::");
}

/* The crew is sorted by seat, so the threads that share one are together. */
static struct pool *add_scheduler(struct look_context *look, struct rust_crew crew)
{
    struct first_sight sight = first_sight(crew, true);
    if (!sight.count)
        return NULL;
    struct rust_thread **member = crew.members + crew.count - sight.count,
                       **end = member + sight.count;
    struct pool *pool = rust_add_pool(look, *member, "tokio", "tokio runtime");
    pool->stopgap = "raise worker_threads() or TOKIO_WORKER_THREADS";
    pool->must_not_block = true;
    while (member < end) {
        struct rust_thread *seated = *member;
        while (++member < end && (*member)->seat == seated->seat)
            if (claim_to_seat(look, *member, sight) >= claim_to_seat(look, seated, sight))
                seated = *member;
        enum activity activity = activity_of(look, seated, sight);
        rust_add_worker(pool, seated, activity);
        if (activity == ACTIVITY_RUNNING && is_stripped(seated->memo.thread->stack))
            snapshot_add_caveat(look->snapshot,
                                "it is stripped, so tokio's idle workers look like blocked ones",
                                true);
    }
    pool->max_workers = pool->worker_count;
    return pool;
}

/* Other threads may have entered the runtime as well. With link-time optimisation, no frame of
 * the pool's own is left, but a task's is the outermost of tokio's. */
static bool is_blocking_thread(struct look_context *look, struct rust_thread *member)
{
    const struct stack *stack = look_stack(look, member->memo.thread);
    if (member->seat || stack_find(stack, "runtime::blocking::pool"))
        return !member->seat;
    return stack_find(stack, "runtime::task::raw") && !stack_find(stack, "current_thread");
}

static struct pool *add_blocking_pool(struct look_context *look, struct rust_crew crew)
{
    struct first_sight sight = first_sight(crew, false);
    size_t workers = crew.count - sight.count;
    if (!sight.count || (!look->thorough && sight.some_live))
        return NULL;
    /* Short of its limit it starts a thread for each task, so nothing waits. */
    struct tokio_backlog backlog =
        tokio_read_backlog(look, crew.members[0]->owner, workers + 1, crew.count);
    if (!backlog.queued && !look->thorough)
        return NULL;

    struct pool *pool = NULL;
    FOR_EACH(member, crew.members, crew.count) {
        if ((*member)->seat || !is_blocking_thread(look, *member))
            continue;
        pool = pool ? pool : rust_add_pool(look, *member, "tokio blocking", "tokio blocking pool");
        rust_add_worker(pool, *member, judge(look, *member));
    }
    if (!pool)
        return NULL;
    bool full = backlog.queued && backlog.threads == workers + (size_t)pool->worker_count;
    pool->stopgap = "raise max_blocking_threads()";
    pool->queued = full ? backlog.queued : 0;
    pool->max_workers = full ? pool->worker_count : 0;
    pool->can_grow = !full;
    return pool;
}

static void explain(struct look_context *look, struct rust_thread *member, struct pool *scheduler,
                    struct pool *blocking)
{
    struct thread *thread = member->memo.thread;
    struct wait *wait = &thread->wait;
    rust_explain_wait(look, thread);
    if (thread->pool == blocking)
        wait->advice = "do the work directly, or wait in an async task or on a thread of its own";
    else if (wait->kind == WAIT_SLEEP)
        wait->advice = "use tokio::time::sleep(..).await";
    else
        wait->advice = "use .await, or move the call into spawn_blocking() or block_in_place()";
    if (!wait->object)
        return;
    enum tokio_task task = tokio_awaited_task(look, rust_stack_words(look, member));
    struct pool *needed = task == TOKIO_BLOCKING_TASK ? blocking : scheduler;
    if (task != TOKIO_NO_TASK && needed)
        wait->need = need_pool(look->snapshot, needed,
                               "each worker holds the JoinHandle of a task that waits to be run");
}

static void tokio_add_pools(struct look_context *look, struct rust_crew crew)
{
    struct pool *scheduler = add_scheduler(look, crew), *blocking = add_blocking_pool(look, crew);
    bool scheduler_stalled = scheduler && pool_is_all_blocked(scheduler);
    bool blocking_stalled = blocking && pool_is_all_blocked(blocking) && blocking->queued;
    FOR_EACH(member, crew.members, crew.count) {
        const struct pool *pool = (*member)->memo.thread->pool;
        (*member)->memo.thread->managed |= scheduler != NULL;
        if (pool && (*member)->judged && (pool == scheduler ? scheduler_stalled : blocking_stalled))
            explain(look, *member, scheduler, blocking);
    }
}

const struct rust_library tokio_library = {tokio_recognise, tokio_add_pools, .reassigns = true};
