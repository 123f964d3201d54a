/* GThreadPool and GTask in a process with no record, read from memory. Threads move between pools,
 * and only a local variable says which one a thread serves now. */
#include "base/macros.h"
#include "pools/glib/layout.h"
#include "pools/sources.h"
#include "threads/memory.h"

#include <string.h>
#include <utlist.h>

enum { MAX_CANDIDATES = 4 };

struct worker {
    struct thread *thread;
    uint64_t candidates[MAX_CANDIDATES]; /* pools, the likeliest first */
    size_t count;
    bool sure; /* of the first */
    struct worker *prev, *next;
};

static void *open_glib(struct look_context *look)
{
    return target_find_mapping(look->target, GLIB_LIBRARY) ? roster_open(look) : NULL;
}

/* Between tasks it pops from its pool's queue or that of unused threads, and is all inside GLib. */
static bool is_between_tasks(const struct stack *stack)
{
    if (!stack_find(stack, "g_async_queue_") && !stack_find(stack, "g_cond_wait"))
        return false;
    FOR_EACH(frame, stack->frames, stack->depth)
        if (!frame->module ||
            !(strstr(frame->module, "/libc.so") || strstr(frame->module, "/libglib-2.0.so")))
            return false;
    return true;
}

static void add_candidate(struct target *target, struct worker *worker, uint64_t address)
{
    FOR_EACH(known, worker->candidates, worker->count)
        if (*known == address)
            return;
    struct glib_pool pool;
    if (worker->count < MAX_CANDIDATES && glib_read_pool(target, address, &pool))
        worker->candidates[worker->count++] = address;
}

/* The calls that fetched the task saved it too, in frames that a shallow task has not overwritten.
 */
static void add_leftovers(struct target *target, struct worker *worker)
{
    uint64_t words[128], sp = worker->thread->kernel.sp;
    if (sp && target_read(target, sp - sizeof words, words, sizeof words))
        for (size_t i = COUNT_OF(words); i--;)
            add_candidate(target, worker, words[i]);
}

/* The variable is in a register, which some function of the task has saved: the outermost, likely.
 */
static void find_candidates(struct target *target, const struct member *member,
                            struct worker *worker)
{
    enum { MAX_WORDS = 8192 };
    uint64_t words[MAX_WORDS];
    size_t count =
        memory_read_stack(target, worker->thread->kernel.sp, member->birth.self, words, MAX_WORDS);
    for (size_t i = 0; i < count && !worker->count; i++)
        if (words[i] == member->tie)
            add_candidate(target, worker, member->tie);
    worker->sure = worker->count > 0;
    while (!worker->sure && count--)
        add_candidate(target, worker, words[count]);
    if (!worker->count)
        add_leftovers(target, worker);
    add_candidate(target, worker, member->tie);
}

static const char *name_of(struct look_context *look, const struct glib_pool *state,
                           uint64_t address)
{
    const char *function = stacks_function_at(look->stacks, state->function);
    return function ? function : arena_printf(&look->snapshot->arena, "GThreadPool %#lx", address);
}

static struct pool *pool_at(struct roster *roster, struct look_context *look, uint64_t address,
                            const struct glib_pool *state)
{
    struct ledger *ledger = roster_ledger(roster, address);
    if (ledger->pool_look == roster->look)
        return ledger->pool;
    bool is_gtask =
        state->sort_function && memory_is_in(look->target, state->function, "libgio-2.0.so*");
    struct pool *pool = snapshot_add_pool(look->snapshot, address,
                                          is_gtask ? "GTask" : name_of(look, state, address));
    pool->library = "GThreadPool";
    /* GTask raises the limit of its pool, ever more slowly, while all the workers are busy. */
    pool->can_grow = is_gtask || state->max_threads < 0;
    pool->max_workers = pool->can_grow ? 0 : state->max_threads;
    pool->stopgap = pool->can_grow ? NULL : "raise g_thread_pool_set_max_threads()";
    ledger->pool_look = roster->look;
    return ledger->pool = pool;
}

static bool join(struct roster *roster, struct look_context *look, struct thread *thread,
                 uint64_t address)
{
    struct glib_pool state;
    if (!glib_read_pool(look->target, address, &state))
        return false;
    bool idle = is_between_tasks(look_stack(look, thread));
    if (idle && !glib_is_queue_futex(&state, thread->wait.object))
        return false;
    struct pool *pool = pool_at(roster, look, address, &state);
    if (pool->worker_count >= state.threads)
        return false;
    if (idle)
        pool_add_worker(pool, thread, ACTIVITY_IDLE);
    else
        roster_add_busy(roster, look, pool, thread);
    roster_member(roster, thread)->tie = address;
    return true;
}

static void describe(struct roster *roster, struct look_context *look, struct pool *pool)
{
    struct glib_pool state;
    struct backlog backlog;
    if (!glib_read_pool(look->target, pool->id, &state) ||
        !glib_read_queue(look->target, &state, &backlog))
        return;
    pool->tentative = pool->worker_count < state.threads && !pool->can_grow;
    backlog_apply(&backlog, roster, look, pool);
}

static struct worker *find_workers(struct roster *roster, struct look_context *look)
{
    struct worker *workers = NULL;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (thread->pool || !roster_tie(roster, look, thread, glib_recognise_worker))
            continue;
        struct worker *worker = ARENA_NEW(&look->snapshot->arena, struct worker);
        worker->thread = thread;
        find_candidates(look->target, roster_member(roster, thread), worker);
        DL_APPEND(workers, worker);
    }
    return workers;
}

static void look_at_glib(void *state, struct look_context *look)
{
    /* Routine looks are at processes with a record, which describes these pools better. */
    if (!look->thorough)
        return;
    struct roster *roster = state;
    size_t first = look->snapshot->pool_count;
    roster_call(roster, look);

    struct worker *workers = find_workers(roster, look), *worker;
    DL_FOREACH(workers, worker)
        if (worker->sure)
            join(roster, look, worker->thread, worker->candidates[0]);
    DL_FOREACH(workers, worker)
        for (size_t i = 0; i < worker->count && !worker->thread->pool; i++)
            join(roster, look, worker->thread, worker->candidates[i]);

    struct pool *pool;
    DL_FOREACH(look->snapshot->pools, pool)
        if (pool->index >= first)
            describe(roster, look, pool);
}

const struct pool_source glib_source = {open_glib, look_at_glib, roster_close};
