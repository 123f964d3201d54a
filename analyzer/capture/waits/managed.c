#include "capture/waits/managed.h"

#include "base/hash.h"

/* A timed wait that was found in the same place so often is a loop that will not give up. */
enum { RETRIES_OF_A_LOOP = 2 };

static bool is_blocked(const struct runtime_thread *facts)
{
    const struct thread *thread = facts->thread;
    return facts->role == ROLE_PROGRAM && is_waiting(facts) &&
           (facts->queue ? thread->activity == ACTIVITY_BLOCKED : !thread->pool);
}

/* The program cannot change a call that a dependency makes, only its own call of that. */
static const char *advise(struct arena *arena, const struct runtime_thread *facts)
{
    const struct frame *caller = &facts->stack->frames[managed_caller_index(facts)];
    const struct frame *own = stack_culprit(facts->stack), *called = caller - 1;
    bool is_indirect = !own->library && own > caller && caller->module &&
                       (!called->module || strcmp(called->module, caller->module) != 0);
    if (!is_indirect || facts->call->kind == WAIT_LOCK || !own[-1].function)
        return facts->call->advice;
    return arena_printf(
        arena, "continue from a callback instead of waiting in %s, or call it from another pool",
        own[-1].function);
}

static void name_wait(const struct managed_look *look, const struct runtime_thread *facts)
{
    const struct runtime_reader *reader = look->runtime->reader;
    struct wait *wait = &facts->thread->wait;
    const struct blocking_call *call = facts->call;
    if (wait_is_io(wait->kind)) {
        wait->advice =
            call && wait_is_io(call->kind) && call->advice ? call->advice : reader->io_advice;
    } else if (call) {
        wait->kind = call->kind;
        wait->advice = advise(&look->snapshot->arena, facts);
    }
}

void managed_read_waits(struct managed_look *look)
{
    const struct managed_runtime *runtime = look->runtime;
    bool any = false;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        const struct thread *thread = facts->thread;
        if (!is_blocked(facts))
            continue;
        name_wait(look, facts);
        const struct pool_history *pool =
            thread->pool ? id_table_find(&runtime->pools, thread->pool->id) : NULL;
        facts->wants_wait =
            thread->stack || shows_stacks(look) || (pool && pool->exhausted_since_ms);
        any |= facts->wants_wait;
    }
    if (any)
        runtime->reader->read_waits(runtime->state, &look->view);
}

static void note_retries(const struct thread_history *history, struct wait *wait)
{
    bool retries = wait->expires && !wait->repeats && history->retries >= RETRIES_OF_A_LOOP;
    wait->repeats |= retries;
    /* One sleep says nothing of what the task means to do next. */
    if (wait->kind == WAIT_SLEEP && !wait->repeats)
        wait->need = NULL;
    if (retries && wait->need)
        wait->need->inferred_from =
            wait->kind == WAIT_SLEEP
                ? "each worker sleeps again and again while it waits for the same thing"
                : "each worker tries its wait again whenever it times out";
}

static const struct frame *find_frame(const struct stack *stack, const char *function)
{
    for (size_t i = stack ? stack->depth : 0; i-- > 0;)
        if (stack->frames[i].function && strcmp(stack->frames[i].function, function) == 0)
            return &stack->frames[i];
    return NULL;
}

/* Nothing records who has a semaphore's permits. But code gives a permit back in the function that
 * took it, so whoever is further on in that function has one. */
static void infer_holders(struct managed_look *look, struct resource *resource)
{
    struct id_table sites = {0};
    FOR_EACH_RUNTIME_THREAD(waiter, &look->view) {
        const struct frame *site = stack_culprit(waiter->thread->stack);
        if (waiter->thread->wait.resource != resource || !site || site->library ||
            !site->function || id_table_find(&sites, (uintptr_t)site))
            continue;
        ID_TABLE_GET(&sites, (uintptr_t)site, bool);
        FOR_EACH_RUNTIME_THREAD(other, &look->view) {
            const struct frame *frame = find_frame(other->thread->stack, site->function);
            bool asks_here = frame == stack_culprit(other->thread->stack) &&
                             other->thread->wait.resource == resource;
            if (frame && frame->line > site->line && !asks_here)
                view_add_holder(&look->view, resource, other->thread);
        }
    }
    id_table_clear(&sites, NULL);
    if (resource->holder_count)
        resource->inferred_from = "the holders are further on in the function that takes a permit";
    resource->all_holders_known =
        resource->size && resource->holder_count >= (size_t)resource->size;
}

/* The listener in this process that a worker's request went to, or 0. */
static uint64_t own_listener_of(struct target *target, const struct thread *worker)
{
    struct descriptor socket, listener;
    bool found = worker->activity == ACTIVITY_BLOCKED && worker->wait.fd >= 0 &&
                 !worker->wait.need && target_describe_fd(target, worker->wait.fd, &socket) &&
                 socket.own_listener >= 0 &&
                 target_describe_fd(target, socket.own_listener, &listener);
    return found ? listener.inode : 0;
}

/* Workers that call a port of their own process serve that port too, if it has as many requests
 * read and unanswered as there are such workers, and more clients waiting than those. */
static void follow_own_requests(struct managed_look *look, struct pool *pool)
{
    uint64_t *listeners = ARENA_ARRAY(&look->snapshot->arena, uint64_t, pool->worker_count);
    int count = 0;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        listeners[count++] = own_listener_of(look->view.look->target, worker);
    for (const struct waiting_clients *clients = look->snapshot->clients; clients;
         clients = clients->next) {
        int callers = 0;
        FOR_EACH(listener, listeners, count)
            callers += *listener == clients->inode;
        if (clients->unanswered < callers || clients->unanswered + clients->unread <= callers)
            continue;
        const uint64_t *listener = listeners;
        for (struct thread *worker = pool->workers; worker; worker = worker->next) {
            if (*listener++ != clients->inode)
                continue;
            worker->wait.peer_is_self = true;
            worker->wait.advice = NULL;
            worker->wait.need = need_pool(
                look->snapshot, pool, "request handlers call this process, which answers no more");
        }
    }
}

/* Whether any of the program's threads will run again without another's help. */
static bool may_anyone_go_on(const struct managed_look *look)
{
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        const struct wait *wait = &facts->thread->wait;
        bool wakes = !is_waiting(facts) || wait_is_io(wait->kind) ||
                     (wait->expires && !wait->repeats) ||
                     (wait->need && wait->need->kind == NEED_OUTSIDE);
        bool idle =
            facts->thread->pool ? facts->thread->activity == ACTIVITY_IDLE : facts->queue != NULL;
        if (idle ? facts->queue && (facts->queue->has_later_tasks || facts->queue->is_polled)
                 : wakes && facts->role != ROLE_SERVICE)
            return true;
    }
    return false;
}

/* With the whole program at a stand, a wait can only be for work that is still queued. */
static struct need *need_queued_work(struct snapshot *snapshot, const struct thread *worker)
{
    enum { MAX_POOLS = 8 };
    const char *reason = "no other thread of the program can go on to end the waits";
    enum wait_kind kind = worker->wait.kind;
    if (worker->pool->queued == QUEUE_UNKNOWN)
        return kind == WAIT_RESULT || kind == WAIT_ALL || kind == WAIT_ANY
                   ? need_pool(snapshot, worker->pool, reason)
                   : NULL;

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

static bool waits_for_unknown(const struct runtime_thread *facts)
{
    const struct wait *wait = &facts->thread->wait;
    return is_blocked(facts) && !wait->need && !wait->resource;
}

/* With nothing queued either, the threads may wait for a signal, or for ever. That is a suspect,
 * unless it is only the main thread, which often waits so. */
static void suspect_standstill(struct managed_look *look)
{
    int blocked = 0;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        if ((facts->queue && facts->queue->length > 0) ||
            (is_blocked(facts) && facts->thread->wait.expires))
            return;
        blocked += is_blocked(facts);
    }
    if (blocked < 2)
        return;
    bool in_pool = false;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct pool *pool = facts->thread->pool;
        if (waits_for_unknown(facts) && pool && pool_is_all_blocked(pool)) {
            pool->queued = QUEUE_UNKNOWN;
            pool->tentative = in_pool = true;
        }
    }
    struct pool *group = NULL;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct thread *thread = facts->thread;
        if (in_pool || thread->pool || !waits_for_unknown(facts))
            continue;
        if (!group)
            group =
                snapshot_add_pool(look->snapshot, hash_text(HASH_SEED, look->runtime->reader->name),
                                  thread->name ? thread->name : "threads");
        group->tentative = true;
        group->progress += thread->kernel.wakeups;
        pool_add_worker(group, thread, ACTIVITY_BLOCKED);
    }
}

void managed_infer_waits(struct managed_look *look)
{
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        if (is_blocked(facts))
            note_retries(history_of(look, facts->thread), &facts->thread->wait);
    for (struct resource *resource = look->snapshot->resources; resource; resource = resource->next)
        if (!resource->holder_count && !resource->inferred_from)
            infer_holders(look, resource);
    for (const struct work_queue *queue = look->view.queues; queue; queue = queue->next)
        if (queue->pool && look->snapshot->clients && pool_is_all_blocked(queue->pool))
            follow_own_requests(look, queue->pool);

    if (may_anyone_go_on(look))
        return;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct wait *wait = &facts->thread->wait;
        if (facts->queue && facts->call && is_blocked(facts) && !wait->need && !wait->resource &&
            wait->kind != WAIT_SLEEP)
            wait->need = need_queued_work(look->snapshot, facts->thread);
    }
    if (look->view.look->thorough)
        suspect_standstill(look);
}
