/* The frames, pools and waits of Node, Ruby and PHP.
 *
 * Nothing here knows how a runtime lays out its frames. The copy of a blocked thread calls the
 * runtime's public functions in the sandbox, and so runs a script of ours that describes it. This
 * file decides which threads to ask, and for how long an answer holds. */
#include "capture/threads/source.h"
#include "base/macros.h"
#include "capture/runtimes/scripts/facts.h"
#include "capture/runtimes/scripts/language.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

/* The first whose symbol is exported counts. */
static const struct language *const LANGUAGES[] = {
    &node_language,
    &ruby_language,
    &php_language,
    &(const struct language){"Ruby", .export = "rb_eval_string_protect"},
    &(const struct language){"Erlang", .export = "enif_make_atom"},
};

struct scripts {
    const struct language *language;
    struct calls calls;
    struct id_table threads; /* of script_thread, by tid */
    uint64_t turns;
};

static void *open_scripts(struct look_context *look)
{
    FOR_EACH(language, LANGUAGES, COUNT_OF(LANGUAGES)) {
        if (stacks_find_export(look->stacks, (*language)->export)) {
            struct scripts *scripts = XCNEW(struct scripts);
            scripts->language = *language;
            return scripts;
        }
    }
    return NULL;
}

static void forget_answer(void *entry)
{
    struct script_thread *kept = entry;
    if (kept->said)
        arena_deinit(&kept->arena);
}

static void close_scripts(void *state)
{
    struct scripts *scripts = state;
    id_table_clear(&scripts->threads, forget_answer);
    calls_deinit(&scripts->calls);
    free(scripts);
}

char *question_read_text(struct question *question, uint64_t address, uint64_t size)
{
    if (size >= LONGEST_ANSWER)
        return NULL;
    char *text = arena_alloc(question->arena, size + 1, 1);
    caller_read(&question->caller, address, text, size);
    return text;
}

static bool is_at_rest(const struct thread *thread)
{
    return thread->wait.kind != WAIT_NONE && thread->kernel.sp;
}

static bool has_not_run(const struct thread *thread, const struct kernel_state *since)
{
    return is_at_rest(thread) && thread->kernel.wakeups == since->wakeups;
}

/* Memory is copied as it is needed, so the frames are true only of a thread that stayed put. One
 * that polls never does, but is soon back in the same call. */
static bool has_stayed(struct look_context *look, const struct thread *thread)
{
    struct thread now = *thread;
    return target_inspect_thread(look->target, NULL, &now) &&
           (now.kernel.wakeups == thread->kernel.wakeups ||
            (target_await_rest(look->target, &now, &thread->kernel) &&
             kernel_is_in_same_call(&now.kernel, &thread->kernel)));
}

static void keep_answer(struct script_thread *kept, const struct question *question, char *text)
{
    struct script_waiter *said = answer_parse(question->arena, text), *before = kept->said;
    kept->tasks += before && before->loop.task &&
                   (said->loop.task != before->loop.task ||
                    (said->queue.id && said->queue.length < before->queue.length));
    forget_answer(kept);
    kept->arena = *question->arena;
    kept->said = said;
    kept->serial = kept->turn;
    kept->coroutines = question->coroutines;
    kept->coroutine_count = question->coroutine_count;
    kept->caveat = question->caveat;
    /* The first thread may only have been asked before its runtime had started. */
    kept->is_native =
        question->is_native && kept->thread->tid != question->caller.dry->look->snapshot->pid;
    kept->asked = kept->thread->kernel;
    kept->asked_progress = kept->thread->progress;
    kept->is_fresh = true;
    kept->failures = 0;
}

static bool ask(struct scripts *scripts, struct look_context *look, struct script_thread *kept)
{
    struct arena arena;
    arena_init(&arena);
    struct question question = {caller_on(look->dry, &scripts->calls, kept->thread), &arena,
                                .failures = kept->failures};
    char *text = scripts->language->ask(&question);
    kept->turn = ++scripts->turns;
    if (!text || question.caller.has_failed) {
        arena_deinit(&arena);
        caller_copy_afresh(&question.caller);
        kept->failures++;
        return false;
    }
    keep_answer(kept, &question, text);
    kept->is_current = has_stayed(look, kept->thread);
    return true;
}

/* Its stack stays as it is while it does not run, but its queue may grow. */
static bool needs_asking(const struct scripts *scripts, const struct script_thread *kept)
{
    if (!is_at_rest(kept->thread))
        return false;
    if (!kept->is_current || !has_not_run(kept->thread, &kept->asked))
        return true;
    if (!kept->said->queue.id || kept->said->loop.is_idle)
        return false;
    ID_TABLE_FOR_EACH(struct script_thread, other, &scripts->threads)
        if (other->is_fresh && other->said->queue.id == kept->said->queue.id)
            return false;
    return true;
}

/* The one that has waited longest for its turn, so that a small budget still gets round to all. */
static struct script_thread *next_to_ask(const struct scripts *scripts, uint64_t first_turn)
{
    struct script_thread *next = NULL;
    ID_TABLE_FOR_EACH(struct script_thread, kept, &scripts->threads)
        if (kept->turn < first_turn && (!next || kept->turn < next->turn) &&
            needs_asking(scripts, kept))
            next = kept;
    return next;
}

static void ask_threads(struct scripts *scripts, struct look_context *look)
{
    /* A copy fails if another thread was changing the interpreter's state. The next may not. */
    enum { TRIES = 4 };
    uint64_t first_turn = scripts->turns + 1;
    struct script_thread *kept;
    while (dry_run_has_budget(look->dry) && (kept = next_to_ask(scripts, first_turn))) {
        int tries = 0;
        while (!ask(scripts, look, kept) && ++tries < TRIES && dry_run_has_budget(look->dry))
            continue;
    }
    calls_end_look(&scripts->calls, look->dry);
}

/* Whether a question might show waiters, or work that waits. Any thread may be a pool's. */
static bool hides_work(const struct language *language, const struct script_thread *kept)
{
    const struct pool *pool = kept->thread->pool;
    if (!kept->is_current && !kept->is_fresh)
        return true;
    if (language->has_coroutines)
        return kept->caveat || kept->said->stack.depth;
    return kept->said->queue.id && pool && pool->queued == QUEUE_UNKNOWN;
}

static bool had_waiting_coroutines(const struct script_thread *kept)
{
    for (const struct script_waiter *said = kept->said; said; said = said->next)
        if (said != kept->said && said->wait == WAIT_SEMAPHORE)
            return true;
    return false;
}

/* A thread that keeps moving needs no answer, unless clients or its coroutines may be waiting. */
static bool lacks_answer(const struct script_thread *kept, const struct look_context *look)
{
    bool any_wait = had_waiting_coroutines(kept);
    for (const struct waiting_clients *each = look->snapshot->clients; each; each = each->next)
        any_wait |= each->unanswered > 1 && each->longest_unanswered_ms >= look->stall_ms / 2;
    return look->goes_deep && (kept->thread->still_ms || (kept->failures && any_wait));
}

static void note_unknowns(const struct scripts *scripts, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    ID_TABLE_FOR_EACH(struct script_thread, kept, &scripts->threads) {
        if (kept->is_native)
            continue;
        bool is_known = kept->is_current || kept->is_fresh;
        if (snapshot->thread_count > 1)
            snapshot->has_unread_coroutines |= hides_work(scripts->language, kept);
        if (is_known && kept->caveat)
            snapshot_add_caveat(snapshot, kept->caveat, false);
        else if (!is_known && lacks_answer(kept, look))
            snapshot_add_doubt(snapshot,
                               arena_printf(&snapshot->arena, "%s gave no answer for a thread",
                                            scripts->language->name));
    }
}

static void recall(struct scripts *scripts, struct thread *thread)
{
    struct script_thread *kept = ID_TABLE_GET(&scripts->threads, thread->tid, struct script_thread);
    bool only_polls =
        is_at_rest(thread) && thread->wait.expires && thread->progress == kept->asked_progress &&
        kernel_is_in_same_call(&thread->kernel, &kept->asked) && !scripts->language->has_coroutines;
    kept->thread = thread;
    kept->is_fresh = false;
    kept->is_current &= has_not_run(thread, &kept->asked) || only_polls;
}

static void look_at_scripts(void *state, struct look_context *look)
{
    struct scripts *scripts = state;
    const struct language *language = scripts->language;
    bool is_read = READS_SCRIPTS && language->ask;
    if (!is_read || dry_run_is_forbidden(look->dry)) {
        if (!is_read || language->hides_native_pools)
            look->snapshot->unread_runtime = language->name;
        return;
    }
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        recall(scripts, thread);
    id_table_sweep(&scripts->threads, forget_answer);
    if (look->goes_deep)
        ask_threads(scripts, look);
    ID_TABLE_FOR_EACH(struct script_thread, kept, &scripts->threads) {
        struct thread *thread = kept->thread;
        thread->managed |= language->hides_native_pools && !kept->is_native;
        thread->runs_scripts =
            !kept->is_native && (kept->said || thread->tid == look->snapshot->pid);
    }
    script_add_facts(look->snapshot, &scripts->threads);
    note_unknowns(scripts, look);
}

const struct pool_source script_source = {open_scripts, look_at_scripts, .close = close_scripts};
