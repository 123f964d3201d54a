#include "runtimes/managed/waits.h"

#include "base/clock.h"
#include "base/macros.h"
#include "runtimes/managed/heap.h"
#include "threads/syscalls.h"

#include <utlist.h>

/* A timed wait that was found in the same place so often is a loop that will not give up. */
enum { RETRIES_OF_A_LOOP = 2 };

static bool is_for_result(enum wait_kind kind)
{
    return kind == WAIT_RESULT || kind == WAIT_ALL || kind == WAIT_ANY;
}

bool testimony_is_fresh(const struct testimony *testimony, const struct thread *thread)
{
    return testimony->given_ms && testimony->wakeups == thread->kernel.wakeups &&
           thread->kernel.state != RUN_RUNNING;
}

static const struct blocking_call *find_call(const struct runtime *runtime, const char *function)
{
    for (const struct blocking_call *call = runtime->calls; call->pattern; call++)
        if (matches(function, call->pattern))
            return call;
    return NULL;
}

/* Blocking calls are built on each other, so the outermost is the one that the program made. */
void waits_name_call(const struct runtime *runtime, struct testimony *testimony)
{
    const struct stack *stack = testimony->stack;
    for (size_t i = 0; stack && i < stack->depth && stack->frames[i].library; i++) {
        const struct blocking_call *call = find_call(runtime, stack->frames[i].function);
        if (!call)
            continue;
        if (call->kind == WAIT_NONE)
            break;
        testimony->wait = call->kind;
        testimony->advice = call->advice;
    }
}

/* Whether a blocked worker has run more often since the last look than its timeouts explain. */
static bool was_woken(const struct witness *witness, int64_t now_ms)
{
    /* For timers that are rounded, and for being preempted now and then. */
    enum { SLACK_MS = 20, SLACK_DIVISOR = 4 };
    uint64_t wakeups = witness->memo.wakeups - witness->wakeups;
    int64_t overdue_ms = now_ms - witness->seen_ms - witness->timeout_ms;
    if (overdue_ms < -SLACK_MS)
        return wakeups > 0;
    /* .NET spins before each wait, but nothing can have ended one for a task that is queued. */
    if (!witness->longest_timeout_ms ||
        witness->testimony.awaited_pool == witness->memo.thread->pool->id)
        return false;
    uint64_t timeouts = 1 + MAX(overdue_ms, 0) / witness->longest_timeout_ms;
    return wakeups > timeouts + timeouts / SLACK_DIVISOR + 1;
}

static void track_worker(struct witness *witness, struct target *target, int64_t now_ms)
{
    struct thread *worker = witness->memo.thread;
    bool blocked = worker->activity == ACTIVITY_BLOCKED;
    bool timed = blocked && worker->wait.expires && !wait_is_io(worker->wait.kind);
    int64_t timeout_ms = timed ? syscall_timeout_ms(target, worker) : NO_TIMEOUT;
    if (timeout_ms != NO_TIMEOUT)
        witness->longest_timeout_ms = MAX(witness->longest_timeout_ms, timeout_ms);
    if (witness->blocked && was_woken(witness, now_ms)) {
        witness->stirs++;
        witness->longest_timeout_ms = 0;
    }
    worker->pool->progress += witness->stirs;
    witness->blocked = blocked;
    witness->wakeups = worker->kernel.wakeups;
    witness->seen_ms = now_ms;
    witness->timeout_ms = timeout_ms;
}

void waits_track(const struct inquiry *inquiry, struct target *target, struct pool *pools)
{
    int64_t now_ms = monotonic_ms();
    for (struct pool *pool = pools; pool; pool = pool->next)
        for (struct thread *worker = pool->workers; worker; worker = worker->next)
            track_worker(inquiry_witness(inquiry, worker), target, now_ms);
}

/* .NET keeps threads in reserve, which take no work until the pool decides to grow. */
static void release_reserve(struct thread *worker)
{
    struct pool *pool = worker->pool;
    DL_DELETE(pool->workers, worker);
    pool->worker_count--;
    worker->pool = NULL;
    worker->activity = ACTIVITY_IDLE;
}

void waits_describe(const struct inquiry *inquiry, struct thread *thread)
{
    const struct testimony *testimony = inquiry_testimony(inquiry, thread);
    if (testimony->stack)
        thread->stack = testimony->stack;
    if (testimony->name)
        thread->name = testimony->name;
    if (thread->pool && testimony->pool_name && thread->wait.kind != WAIT_NONE) {
        if (testimony->in_task && thread->activity == ACTIVITY_IDLE)
            thread->activity = ACTIVITY_BLOCKED;
        else if (!testimony->in_task && thread->activity == ACTIVITY_BLOCKED)
            release_reserve(thread);
    }

    struct wait *wait = &thread->wait;
    if (wait_is_io(wait->kind)) {
        wait->advice = inquiry->runtime->io_advice;
    } else if (wait->kind != WAIT_NONE && testimony->wait != WAIT_NONE) {
        wait->kind = testimony->wait;
        wait->advice = testimony->advice;
        wait->repeats =
            wait->expires && (testimony->never_gives_up || testimony->retries >= RETRIES_OF_A_LOOP);
    }
}

static struct need *traced_need(struct snapshot *snapshot, const struct testimony *testimony)
{
    struct thread *thread = snapshot_thread(snapshot, testimony->awaited_thread);
    if (thread)
        return need_thread(snapshot, thread, testimony->inferred_from);
    for (struct pool *pool = snapshot->pools; testimony->awaited_pool && pool; pool = pool->next)
        if (pool->id == testimony->awaited_pool)
            return need_pool(snapshot, pool, testimony->inferred_from);
    return NULL;
}

/* Whether any of the program's threads will run again without another's help. */
static bool may_anyone_go_on(const struct inquiry *inquiry, const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct wait *wait = &thread->wait;
        bool wakes =
            wait->kind == WAIT_NONE || wait_is_io(wait->kind) || (wait->expires && !wait->repeats);
        const struct testimony *testimony = inquiry_testimony(inquiry, thread);
        bool idle = thread->pool ? thread->activity == ACTIVITY_IDLE
                                 : testimony->pool_name && !testimony->in_task;
        if (wakes && !idle && !inquiry->runtime->is_service(thread->name))
            return true;
    }
    return inquiry->timer_pending;
}

/* With the whole program at a stand, a wait can only be for work that is still queued. */
static struct need *need_queued_work(struct snapshot *snapshot, const struct thread *worker)
{
    enum { MAX_POOLS = 8 };
    const char *reason = "no other thread of the program can go on to end the waits";
    if (worker->pool->queued == QUEUE_UNKNOWN)
        return is_for_result(worker->wait.kind) ? need_pool(snapshot, worker->pool, reason) : NULL;

    struct need *any = need_new(snapshot, NEED_ANY);
    int count = 0;
    for (struct pool *pool = snapshot->pools; pool && count < MAX_POOLS; pool = pool->next) {
        if (pool->queued > 0) {
            need_add_part(any, need_pool(snapshot, pool, reason));
            count++;
        }
    }
    return count > 1 ? any : any->parts;
}

static bool calls_own_server(const struct inquiry *inquiry, struct look_context *look,
                             const struct thread *worker, struct descriptor *socket)
{
    const struct testimony *testimony = inquiry_testimony(inquiry, worker);
    return testimony->serves && testimony_is_fresh(testimony, worker) && worker->wait.fd >= 0 &&
           target_describe_fd(look->target, worker->wait.fd, socket) && socket->own_listener >= 0;
}

/* A request to this process that lies unread shows which port the stalled pool serves. */
static void follow_requests(const struct inquiry *inquiry, struct look_context *look,
                            struct pool *pool)
{
    struct descriptor socket;
    int listener = -1;
    for (const struct thread *worker = pool->workers; worker && listener < 0; worker = worker->next)
        if (calls_own_server(inquiry, look, worker, &socket) && socket.unanswered)
            listener = socket.own_listener;
    for (struct thread *worker = pool->workers; worker && listener >= 0; worker = worker->next) {
        if (!calls_own_server(inquiry, look, worker, &socket) || socket.own_listener != listener)
            continue;
        worker->wait.peer_is_self = true;
        worker->wait.advice = NULL;
        worker->wait.need = need_pool(look->snapshot, pool,
                                      "request handlers call this process, which reads no more");
    }
}

void waits_give_needs(const struct inquiry *inquiry, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next)
        if (pool->queued > 0 && pool_is_all_blocked(pool))
            follow_requests(inquiry, look, pool);
    bool at_a_stand = !may_anyone_go_on(inquiry, snapshot);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct testimony *testimony = inquiry_testimony(inquiry, thread);
        struct wait *wait = &thread->wait;
        if (wait->need || wait->kind != testimony->wait || wait->kind == WAIT_NONE ||
            wait->kind == WAIT_SLEEP || wait_is_io(wait->kind))
            continue;
        if (!wait->repeats && !testimony_is_fresh(testimony, thread))
            continue;
        wait->need = traced_need(snapshot, testimony);
        if (!wait->need && at_a_stand && thread->pool && thread->activity == ACTIVITY_BLOCKED)
            wait->need = need_queued_work(snapshot, thread);
    }
}
