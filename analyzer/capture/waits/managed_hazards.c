/* A runtime tells nobody when a task waits, so a hazard is seen only if some look falls within the
 * wait. Seeing it costs the host nothing. */
#include "capture/waits/managed.h"

#include "base/hash.h"

#include <stdio.h>
#include <utlist.h>

/* The part of a need that is a task of this pool, queued or running; NULL if it can do without. */
static const struct need *task_of_pool(const struct need *need, const struct pool *pool)
{
    if (need->kind == NEED_POOL || need->kind == NEED_THREAD)
        return (need->pool ? need->pool : need->thread->pool) == pool ? need : NULL;
    const struct need *found = NULL;
    for (const struct need *part = need->parts; part; part = part->next) {
        const struct need *task = task_of_pool(part, pool);
        if (!task && need->kind == NEED_ANY)
            return NULL;
        found = found ? found : task;
    }
    return found;
}

static const struct need *own_task_awaited(const struct runtime_thread *facts)
{
    const struct thread *worker = facts->thread;
    const struct wait *wait = &worker->wait;
    bool for_result = wait->kind == WAIT_RESULT || wait->kind == WAIT_ALL || wait->kind == WAIT_ANY;
    return for_result && wait->need && worker->stack && !facts->queue->waits_are_safe
               ? task_of_pool(wait->need, worker->pool)
               : NULL;
}

static void add_hazard(struct managed_look *look, const struct thread *worker)
{
    const struct thread_history *history = history_of(look, worker);
    const struct stack *stack = managed_kept_stack(look->runtime, history->own_pool_wait);
    const struct frame *site = stack_culprit(stack);
    if (!site)
        return;
    bool *reported =
        ID_TABLE_GET(&look->runtime->hazards,
                     hash_number(hash_text(HASH_SEED, site->function), site->line), bool);
    if (*reported)
        return;
    *reported = true;
    struct hazard *hazard = ARENA_NEW(&look->snapshot->arena, struct hazard);
    *hazard =
        (struct hazard){.pool = worker->pool,
                        .workers = worker->pool->worker_count,
                        .tid = worker->tid,
                        .wait = history->own_pool_wait_kind,
                        .advice = *history->own_pool_advice ? arena_strdup(&look->snapshot->arena,
                                                                           history->own_pool_advice)
                                                            : NULL,
                        .stack = stack,
                        .inferred_from = history->own_pool_wait_is_proven
                                             ? NULL
                                             : "the awaited task was on another worker's stack"};
    DL_APPEND(look->snapshot->hazards, hazard);
}

static bool has_stalled(const struct managed_look *look, const struct pool *pool)
{
    const struct pool_history *history = id_table_find(&look->runtime->pools, pool->id);
    return history->exhausted_since_ms &&
           look->now_ms - history->exhausted_since_ms >= look->view.look->stall_ms;
}

void managed_find_hazards(struct managed_look *look)
{
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        const struct thread *worker = facts->thread;
        struct thread_history *history = history_of(look, worker);
        if (!history->pool_id)
            continue;
        if (history->own_pool_wait && history->step == STEP_ADVANCED)
            add_hazard(look, worker);
        /* A wait that stalls the pool is a stronger finding, and needs no second report. */
        bool stalled = has_stalled(look, worker->pool);
        if (history->step >= STEP_TIMED_OUT || stalled)
            history->own_pool_wait = 0;
        const struct need *task = stalled ? NULL : own_task_awaited(facts);
        /* The stack of a thread on the move may lead to an object that is only being made. */
        if (task && (!task->inferred_from || worker->still_ms)) {
            history->own_pool_wait = history->stack_hash;
            history->own_pool_wait_kind = worker->wait.kind;
            snprintf(history->own_pool_advice, sizeof history->own_pool_advice, "%s",
                     worker->wait.advice ? worker->wait.advice : "");
            history->own_pool_wait_is_proven = !task->inferred_from;
        }
    }
}
