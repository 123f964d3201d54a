#include "capture/runtimes/scripts/facts.h"

#include "base/macros.h"

#include <utlist.h>

/* The threads that take from one queue, or that run one loop whose queue is out of sight. */
struct team {
    int size;
    bool has_moved;                     /* some member, since its answer */
    const struct script_thread *newest; /* of the answers, those that show the queue first */
};

static bool is_newer(const struct script_thread *a, const struct script_thread *b)
{
    bool shows_queue = a->said->queue.id;
    return !b || (shows_queue == (bool)b->said->queue.id ? a->serial > b->serial : shows_queue);
}

/* A loop may take its work in a function of its own, which only the idle workers are in. */
static void assign_pools(const struct id_table *threads)
{
    struct id_table queues = {0}; /* by loop */
    ID_TABLE_FOR_EACH(struct script_thread, kept, threads) {
        if (kept->said && kept->said->queue.id)
            kept->pool_id = *ID_TABLE_GET(&queues, kept->said->loop.id, uint64_t) =
                kept->said->queue.id;
    }
    ID_TABLE_FOR_EACH(struct script_thread, kept, threads) {
        if (!kept->said || kept->said->queue.id)
            continue;
        uint64_t loop = kept->said->loop.id, *queue = id_table_find(&queues, loop);
        if (!loop || queue || !kept->pool_id)
            kept->pool_id = queue ? *queue : kept->said->loop.library ? loop : 0;
    }
    id_table_clear(&queues, NULL);
}

static enum activity activity_of(const struct script_thread *kept, bool any_runs)
{
    struct thread *thread = kept->thread;
    bool wants_interpreter =
        any_runs && thread->wait.object && kept->is_current && !kept->said->wait;
    if (thread->wait.kind == WAIT_NONE || wants_interpreter) {
        thread->why = "it runs, or waits for its turn in the interpreter";
        return ACTIVITY_RUNNING;
    }
    if (!kept->is_current) {
        thread->why = "it has moved since its runtime was last asked";
        return ACTIVITY_UNKNOWN;
    }
    bool is_idle = kept->said->loop.is_idle;
    thread->why = is_idle ? "it waits where its loop takes work" : "it waits inside a task";
    return is_idle ? ACTIVITY_IDLE : ACTIVITY_BLOCKED;
}

static struct pool *add_pool(struct snapshot *snapshot, uint64_t id, const struct team *team)
{
    const struct script_waiter *said = team->newest->said;
    struct pool *pool = snapshot_add_pool(snapshot, id, said->loop.name ?: "threads");
    pool->library = arena_strdup(&snapshot->arena, said->loop.library);
    /* While no worker moves, a queue can only grow. It stays empty while one is idle. */
    bool still_holds = !team->has_moved && (said->queue.length || said->loop.is_idle);
    if (said->queue.id && (team->newest->is_fresh || still_holds))
        pool->queued = said->queue.length;
    return pool;
}

static void add_pools(struct snapshot *snapshot, const struct id_table *threads)
{
    struct id_table teams = {0};
    bool any_runs = false;
    assign_pools(threads);
    ID_TABLE_FOR_EACH(struct script_thread, kept, threads) {
        any_runs |= kept->thread->managed && kept->thread->wait.kind == WAIT_NONE;
        if (!kept->pool_id || kept->thread->pool)
            continue;
        struct team *team = ID_TABLE_GET(&teams, kept->pool_id, struct team);
        team->size++;
        team->has_moved |= !kept->is_current;
        team->newest = is_newer(kept, team->newest) ? kept : team->newest;
    }
    ID_TABLE_FOR_EACH(struct script_thread, kept, threads) {
        const struct team *team = id_table_find(&teams, kept->pool_id);
        /* One thread may just be going through a list of its own. */
        if (!team || kept->thread->pool ||
            (team->size == 1 && !team->newest->said->queue.is_for_threads))
            continue;
        struct pool *pool =
            snapshot_pool(snapshot, kept->pool_id) ?: add_pool(snapshot, kept->pool_id, team);
        pool_add_worker(pool, kept->thread, activity_of(kept, any_runs));
        pool->progress += kept->thread->progress;
    }
    id_table_clear(&teams, NULL);
}

/* A thread or a coroutine, with what was said of it. */
struct party {
    struct thread *thread;
    const struct script_waiter *said;
    struct party *next;
};

static void add_party(struct snapshot *snapshot, struct party **parties, struct thread *thread,
                      const struct script_waiter *said, const struct stack *stack)
{
    struct party *party = ARENA_NEW(&snapshot->arena, struct party);
    *party = (struct party){thread, said, *parties};
    *parties = party;
    if (stack->depth)
        thread->stack = stack;
    if (!said->wait)
        return;
    /* The kernel shows only how the runtime waits: Ruby polls for signals, and wakes to look for
     * deadlocks. */
    bool expires = thread->wait.expires && said->wait != WAIT_LOCK;
    thread->wait = (struct wait){said->wait, said->object, .fd = -1, .expires = expires,
                                 .repeats = expires && thread->polls};
}

static void add_coroutines(struct snapshot *snapshot, struct party **parties,
                           const struct script_thread *kept)
{
    for (const struct script_waiter *said = kept->said->next; said; said = said->next) {
        const struct stack *stack = stack_copy(&snapshot->arena, &said->stack);
        uint64_t place = stack_hash(stack);
        FOR_EACH(number, said->numbers, MIN(said->number_count, kept->coroutine_count)) {
            if (*number >= kept->coroutine_count)
                continue;
            struct thread *coroutine = snapshot_add_coroutine(
                snapshot, THREAD_ASYNC_TASK, kept->coroutines[*number], (pid_t)*number + 1);
            coroutine->name = "async functions";
            coroutine->progress = place;
            add_party(snapshot, parties, coroutine, said, stack);
        }
    }
}

/* Something that is waited on or held. */
struct object {
    struct thread *holder;
    int blocked_workers;
    struct resource *resource;
};

/* A condition that several tasks wait on guards something that they borrow, such as connections. */
static void follow_wait(struct snapshot *snapshot, const struct party *party, struct object *object)
{
    struct wait *wait = &party->thread->wait;
    bool is_shared = wait->kind == WAIT_CONDVAR && party->thread->activity == ACTIVITY_BLOCKED &&
                     (object->blocked_workers > 1 || object->holder);
    if (wait->kind == WAIT_SEMAPHORE || is_shared) {
        if (!object->resource)
            object->resource = snapshot_add_resource(snapshot, party->said->object,
                                                     party->said->object_name ?: "permits");
        wait->resource = object->resource;
    } else if (object->holder && wait->kind != WAIT_CONDVAR) {
        wait->need = need_thread(snapshot, object->holder, NULL);
    }
}

static void follow_waits(struct snapshot *snapshot, const struct party *parties)
{
    struct id_table objects = {0};
    const struct party *party;
    const struct held *held;
    LL_FOREACH(parties, party) {
        ID_TABLE_GET(&objects, party->said->object, struct object)->blocked_workers +=
            party->thread->activity == ACTIVITY_BLOCKED;
        LL_FOREACH(party->said->held, held)
            ID_TABLE_GET(&objects, held->id, struct object)->holder = party->thread;
    }
    LL_FOREACH(parties, party)
        if (party->said->object)
            follow_wait(snapshot, party, id_table_find(&objects, party->said->object));
    LL_FOREACH(parties, party) {
        LL_FOREACH(party->said->held, held) {
            struct resource *resource = ID_TABLE_GET(&objects, held->id, struct object)->resource;
            if (!resource || resource_is_held_by(resource, party->thread))
                continue;
            resource_add_holder(snapshot, resource, party->thread);
            if (party->thread->kind == THREAD_OF_KERNEL)
                resource->inferred_from = "the holders run a block for the object that lends it";
        }
    }
    id_table_clear(&objects, NULL);
}

void script_add_facts(struct snapshot *snapshot, const struct id_table *threads)
{
    struct party *parties = NULL;
    ID_TABLE_FOR_EACH(struct script_thread, kept, threads)
        kept->thread->progress += kept->tasks;
    add_pools(snapshot, threads);
    ID_TABLE_FOR_EACH(struct script_thread, kept, threads) {
        if (kept->is_current)
            add_party(snapshot, &parties, kept->thread, kept->said,
                      stack_copy(&snapshot->arena, &kept->said->stack));
        if (kept->is_current || kept->is_fresh)
            add_coroutines(snapshot, &parties, kept);
    }
    follow_waits(snapshot, parties);
}
