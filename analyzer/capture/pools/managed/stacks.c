/* Which stacks are worth reading, and how long each one holds. */
#include "capture/pools/managed/managed.h"

/* Asking a runtime that must pause costs its host some milliseconds. The interval doubles from the
 * first to the last while nothing new happens, and so bounds that cost. */
enum { FIRST_ASK_INTERVAL_MS = 1000, LAST_ASK_INTERVAL_MS = 64000 };
/* So many workers of pools that are in no trouble are read in each look, to find hazards. */
enum { SAMPLED_WORKERS = 4 };

struct kept_stack {
    struct arena arena;
    struct stack stack;
    const struct blocking_call *call;
};

static void release_stack(void *entry)
{
    arena_deinit(&((struct kept_stack *)entry)->arena);
}

void managed_release_stacks(struct managed_runtime *runtime)
{
    id_table_clear(&runtime->stacks, release_stack);
}

size_t managed_caller_index(const struct runtime_thread *facts)
{
    const struct stack *stack = facts->stack;
    size_t caller = 0;
    for (size_t i = 0; i < stack->depth && stack->frames[i].library; i++)
        if (matches(stack->frames[i].function, facts->call->pattern))
            caller = i + 1;
    return caller;
}

static uint64_t keep(struct managed_runtime *runtime, const struct stack *stack)
{
    uint64_t hash = stack_hash(stack);
    struct kept_stack *kept = ID_TABLE_GET(&runtime->stacks, hash, struct kept_stack);
    if (kept->stack.depth)
        return hash;
    arena_init(&kept->arena);
    struct frame *frames = ARENA_ARRAY(&kept->arena, struct frame, stack->depth);
    for (size_t i = 0; i < stack->depth; i++) {
        frames[i] = stack->frames[i];
        frames[i].function = arena_strdup(&kept->arena, frames[i].function);
        frames[i].file = arena_strdup(&kept->arena, frames[i].file);
        frames[i].module = arena_strdup(&kept->arena, frames[i].module);
        frames[i].build_id = arena_strdup(&kept->arena, frames[i].build_id);
    }
    kept->stack = (struct stack){frames, stack->depth};
    kept->call = blocking_call_in(runtime->reader->calls, &kept->stack);
    return hash;
}

static const struct kept_stack *use_kept(struct managed_runtime *runtime, uint64_t hash)
{
    return id_table_find(&runtime->stacks, hash)
               ? ID_TABLE_GET(&runtime->stacks, hash, struct kept_stack)
               : NULL;
}

const struct stack *managed_kept_stack(struct managed_runtime *runtime, uint64_t hash)
{
    const struct kept_stack *kept = use_kept(runtime, hash);
    return kept ? &kept->stack : NULL;
}

static bool has_not_run_since(const struct thread *thread, uint64_t wakeups)
{
    return thread->kernel.wakeups == wakeups && thread->kernel.state != RUN_RUNNING;
}

static bool is_current(const struct thread_history *history, const struct thread *thread)
{
    return history->stack_hash && has_not_run_since(thread, history->stack_wakeups);
}

/* A thread that has run, but waits just as deep in its stack, has almost certainly come the same
 * way. That is good enough between two questions to a runtime that must pause. */
static bool is_in_same_place(const struct thread_history *history,
                             const struct runtime_thread *facts)
{
    uint64_t sp = facts->thread->kernel.sp;
    return history->stack_hash && is_waiting(facts) && sp && sp == history->stack_pointer;
}

static bool lacks_stack(const struct managed_look *look, const struct runtime_thread *facts)
{
    return facts->role == ROLE_PROGRAM &&
           !is_current(history_of(look, facts->thread), facts->thread);
}

static struct pool_history *pool_history_of(const struct managed_look *look,
                                            const struct thread *thread)
{
    return id_table_find(&look->runtime->pools, history_of(look, thread)->pool_id);
}

/* A thread that keeps waking and serves no loop is read again whenever its age has doubled. */
static bool is_due(const struct managed_look *look, const struct thread_history *history)
{
    return look->now_ms - history->asked_ms >= history->asked_ms - history->first_seen_ms;
}

/* A stack that is only read from memory costs the host nothing, but the analyzer some time. */
static bool want_free_stacks(struct managed_look *look)
{
    bool any = false;
    int sampled = 0;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        if (!lacks_stack(look, facts))
            continue;
        const struct thread_history *history = history_of(look, facts->thread);
        const struct pool_history *pool = pool_history_of(look, facts->thread);
        if (shows_stacks(look) || facts->polls_for_lock)
            facts->wants_stack = true;
        else if (!is_waiting(facts) || facts->task_state == TASK_NONE)
            continue;
        else if (facts->queue)
            facts->wants_stack = facts->thread->still_ms || !pool || pool->exhausted_since_ms ||
                                 sampled++ < SAMPLED_WORKERS;
        else
            facts->wants_stack = facts->thread->still_ms || pool || is_due(look, history);
        any |= facts->wants_stack;
    }
    return any;
}

static bool is_worth_a_pause(const struct managed_look *look, const struct runtime_thread *facts)
{
    const struct thread *thread = facts->thread;
    const struct thread_history *history = history_of(look, thread);
    if (!is_waiting(facts) || !lacks_stack(look, facts) ||
        (history->was_asked && has_not_run_since(thread, history->asked_wakeups)))
        return false;
    if (shows_stacks(look))
        return true;
    /* Only its stack can tell whether it serves a loop, or waits for a lock or a permit. */
    bool may_hang = !thread->wait.expires && thread->still_ms >= look->view.look->stall_ms / 2;
    return may_hang && facts->task_state != TASK_NONE && !is_in_same_place(history, facts);
}

static bool want_costly_stacks(struct managed_look *look)
{
    struct managed_runtime *runtime = look->runtime;
    bool worth = false;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        worth |= is_worth_a_pause(look, facts);
    bool may_ask = look->now_ms - runtime->asked_ms >= runtime->ask_interval_ms;
    if (!worth || !(may_ask || look->snapshot->for_report))
        return false;
    runtime->asked_ms = look->now_ms;
    if (may_ask)
        runtime->ask_interval_ms =
            MIN(MAX(2 * runtime->ask_interval_ms, FIRST_ASK_INTERVAL_MS), LAST_ASK_INTERVAL_MS);
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        facts->wants_stack = facts->role == ROLE_PROGRAM;
    return true;
}

static void ask(struct managed_look *look)
{
    struct managed_runtime *runtime = look->runtime;
    struct error error = {0};
    enum reading reading = runtime->reader->read_stacks(runtime->state, &look->view, &error);
    if (reading == READING_LATER)
        return;
    runtime->stacks_error = reading == READING_FAILED ? error : (struct error){0};
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        const struct kernel_state *kernel = &facts->thread->kernel;
        struct thread_history *history = history_of(look, facts->thread);
        /* One that was running may go to sleep elsewhere without another wakeup. */
        bool was_running = kernel->state == RUN_RUNNING;
        if (facts->wants_stack) {
            history->asked_ms = look->now_ms;
            history->was_asked = !was_running;
            history->asked_wakeups = kernel->wakeups;
        }
        if (facts->stack && facts->stack->depth) {
            history->stack_hash = keep(runtime, facts->stack);
            history->stack_wakeups = was_running ? UINT64_MAX : kernel->wakeups;
            history->stack_pointer = kernel->sp;
        }
    }
}

static void give_stack(struct managed_look *look, struct runtime_thread *facts)
{
    struct managed_runtime *runtime = look->runtime;
    const struct thread_history *history = history_of(look, facts->thread);
    bool holds = (facts->stack && facts->stack->depth) || is_current(history, facts->thread) ||
                 (runtime->reader->stacks_pause_host && is_in_same_place(history, facts));
    const struct kept_stack *kept = use_kept(runtime, history->stack_hash);
    facts->stack = kept ? &kept->stack : NULL;
    if (kept && holds) {
        facts->thread->stack = facts->stack;
        facts->call = is_waiting(facts) ? kept->call : NULL;
    }
}

void managed_read_stacks(struct managed_look *look)
{
    struct managed_runtime *runtime = look->runtime;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        const struct thread_history *history = history_of(look, facts->thread);
        use_kept(runtime, history->stack_hash);
        use_kept(runtime, history->own_pool_wait);
    }
    id_table_sweep(&runtime->stacks, release_stack);

    if (runtime->reader->stacks_pause_host ? want_costly_stacks(look) : want_free_stacks(look))
        ask(look);
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        give_stack(look, facts);
}

/* A worker that leaves a barrier during the look shows its next wait, but with the stack and the
 * age of the last. That would be a proof, and at the wrong line. Only a report pays for the check.
 */
void managed_drop_later_waits(struct managed_look *look)
{
    if (!look->snapshot->for_report)
        return;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct thread *thread = facts->thread, now = {.tid = thread->tid};
        if (facts->wants_wait && thread->wait.need && thread->still_ms && !thread->wait.expires &&
            target_time_thread(look->view.look->target, &now) &&
            now.kernel.wakeups != thread->kernel.wakeups)
            thread->wait.need = NULL;
    }
}
