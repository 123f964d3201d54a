#include "capture/waits/managed.h"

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
    bool any = look->snapshot->coroutines != NULL;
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

void managed_infer_waits(struct managed_look *look)
{
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        if (is_blocked(facts))
            note_retries(history_of(look, facts->thread), &facts->thread->wait);
}
