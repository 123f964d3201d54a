/* The pool source of each runtime that has a reader: the stages of one look, in order. */
#include "capture/managed_source.h"
#include "base/clock.h"
#include "capture/sources.h"
#include "capture/target/architecture.h"
#include "capture/waits/managed.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

void *managed_source_open(const struct runtime_reader *reader, struct look_context *context)
{
    void *state = reader->open(context);
    if (!state)
        return NULL;
    struct managed_runtime *runtime = xcalloc(1, sizeof *runtime);
    runtime->reader = reader;
    runtime->state = state;
    return runtime;
}

void managed_source_relearn(void *state, struct look_context *context)
{
    struct managed_runtime *runtime = state;
    void *fresh = runtime->reader->open(context);
    if (!fresh)
        return;
    runtime->reader->close(runtime->state);
    runtime->state = fresh;
    runtime->ask_interval_ms = 0;
    ID_TABLE_FOR_EACH(struct thread_history, history, &runtime->threads) {
        history->stack_hash = 0;
        history->was_asked = false;
    }
}

void managed_source_close(void *state)
{
    struct managed_runtime *runtime = state;
    runtime->reader->close(runtime->state);
    managed_release_stacks(runtime);
    struct id_table *const tables[] = {&runtime->threads, &runtime->pools, &runtime->idle_sites,
                                       &runtime->hazards};
    FOR_EACH(table, tables, COUNT_OF(tables))
        id_table_clear(*table, NULL);
    free(runtime);
}

static struct managed_look begin_look(struct managed_runtime *runtime, struct look_context *context,
                                      int64_t now_ms)
{
    struct snapshot *snapshot = context->snapshot;
    struct managed_look look = {
        .runtime = runtime,
        .view = {.look = context,
                 .threads =
                     ARENA_ARRAY(&snapshot->arena, struct runtime_thread, snapshot->thread_count)},
        .snapshot = snapshot,
        .histories = ARENA_ARRAY(&snapshot->arena, struct thread_history *, snapshot->thread_count),
        .now_ms = now_ms,
    };
    for (size_t i = 0; i < snapshot->thread_count; i++) {
        look.view.threads[i].thread = &snapshot->threads[i];
        look.histories[i] =
            ID_TABLE_GET(&runtime->threads, snapshot->threads[i].tid, struct thread_history);
        look.histories[i]->first_seen_ms = look.histories[i]->first_seen_ms ?: now_ms;
    }
    id_table_sweep(&runtime->threads, NULL);
    return look;
}

static void add_caveat(const struct managed_look *look, const char *what, const struct error *error,
                       bool blind)
{
    snapshot_add_caveat(look->snapshot,
                        arena_printf(&look->snapshot->arena, "%s %s cannot be seen: %s",
                                     look->runtime->reader->name, what, error->message),
                        blind);
}

/* A thread that is running cannot be unwound, so it is asked again at the next look. */
static bool runs_code_of_runtime(struct managed_look *look, const struct thread *thread)
{
    struct thread_history *history = history_of(look, thread);
    if (look->view.code && history->code == CODE_UNKNOWN && thread->kernel.sp) {
        const struct stack *stack = stacks_of_thread(look->view.look->stacks, thread);
        for (size_t i = 0; stack && i < stack->depth && history->code != CODE_OF_RUNTIME; i++) {
            const char *module = stack->frames[i].module;
            history->code =
                module && !strcmp(module, look->view.code->path) ? CODE_OF_RUNTIME : CODE_NATIVE;
        }
    }
    return history->code == CODE_OF_RUNTIME;
}

/* Marks the runtime's threads, and leaves the others to the search for native pools. Returns
 * whether the reader knows any of the program's. */
static bool claim_threads(struct managed_look *look, enum reading reading)
{
    bool knows_threads = false;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct thread *thread = facts->thread;
        struct thread_history *history = history_of(look, thread);
        if (reading != look->runtime->reading && history->code == CODE_NATIVE)
            history->code = CODE_UNKNOWN; /* it may have started the runtime since */
        bool is_unlisted = facts->role == ROLE_NATIVE && runs_code_of_runtime(look, thread);
        /* The runtime lists all that run the program, so the rest are its collector's and such. */
        if (is_unlisted && reading == READING_DONE)
            facts->role = ROLE_SERVICE;
        thread->managed |= facts->role != ROLE_NATIVE || is_unlisted ||
                           (reading == READING_FAILED && !look->view.code);
        thread->name = facts->name ?: thread->name;
        thread->is_housekeeping |= facts->role == ROLE_SERVICE;
        knows_threads |= facts->role == ROLE_PROGRAM;
    }
    look->runtime->reading = reading;
    return knows_threads;
}

void managed_source_look(void *state, struct look_context *context, int64_t now_ms)
{
    struct managed_runtime *runtime = state;
    struct managed_look look = begin_look(runtime, context, now_ms);
    struct error error = {0};
    enum reading reading = runtime->reader->read_threads(runtime->state, &look.view, &error);
    bool knows_threads = claim_threads(&look, reading);
    if (reading == READING_LATER)
        return;

    managed_read_stacks(&look);
    managed_find_loops(&look);
    managed_add_pools(&look);
    if (context->goes_deep && runtime->reader->read_coroutines)
        runtime->reader->read_coroutines(runtime->state, &look.view);
    managed_read_waits(&look);
    managed_drop_later_waits(&look);
    managed_track_progress(&look);
    managed_infer_waits(&look);
    managed_find_hazards(&look);

    if (reading == READING_FAILED)
        add_caveat(&look, "queues", &error, !knows_threads);
    if (*runtime->stacks_error.message)
        add_caveat(&look, "stacks", &runtime->stacks_error, reading == READING_FAILED);
}

static void look_now(void *state, struct look_context *context)
{
    managed_source_look(state, context, monotonic_ms());
}

static void leave_unread(void *state, struct look_context *context)
{
    const struct managed_runtime *runtime = state;
    context->snapshot->unread_runtime = runtime->reader->name;
}

#define MANAGED_SOURCE(runtime, is_read)                                              \
    static void *open_##runtime(struct look_context *context)                         \
    {                                                                                 \
        return managed_source_open(&runtime##_reader, context);                       \
    }                                                                                 \
    const struct pool_source runtime##_source = {open_##runtime,                      \
                                                 (is_read) ? look_now : leave_unread, \
                                                 managed_source_close, managed_source_relearn}

MANAGED_SOURCE(jvm, READS_JVM);
MANAGED_SOURCE(dotnet, READS_DOTNET);
MANAGED_SOURCE(python, READS_PYTHON);
