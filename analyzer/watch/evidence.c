#include "watch/evidence.h"

#include "base/macros.h"
#include "pools/described/described.h"
#include "pools/described/origins.h"
#include "pools/sources.h"
#include "threads/recorded_waits.h"
#include "threads/syscalls.h"
#include "waits/awaits.h"
#include "waits/follow.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

static const struct pool_source *const sources[] = {&dotnet_source, &jvm_source, &python_source};

struct evidence {
    void *states[COUNT_OF(sources)];
    bool sources_tried, has_managed_threads;
    size_t most_outside_pools; /* that one look has shown with no help from the record */

    /* Without a record, the records stays empty. */
    struct record_cache records;
    struct described described;
};

struct evidence *evidence_create(struct reader *reader, bool joined_late)
{
    struct evidence *evidence = xcalloc(1, sizeof *evidence);
    (void)joined_late;
    record_cache_init(&evidence->records, reader);
    evidence->described.records = &evidence->records;
    return evidence;
}

void evidence_destroy(struct evidence *evidence)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (evidence->states[i])
            sources[i]->close(evidence->states[i]);
    described_deinit(&evidence->described);
    record_cache_deinit(&evidence->records);
    free(evidence);
}

static const char *overflow_of(const struct record_header *header)
{
    if (header->threads_refused)
        return "it has more threads than its record has room for; `poolwatch attach` sees them all";
    return header->pools_refused ? "it has more pools than its record has room for" : NULL;
}

struct glance evidence_glance(struct evidence *evidence, int64_t now_ms)
{
    struct record_cache *records = &evidence->records;
    if (!records->reader)
        return (struct glance){0};
    bool readable = record_cache_glance(records, now_ms);
    described_update(&evidence->described);
    if (!readable)
        return (struct glance){.damaged = true};
    return (struct glance){
        .overflow = overflow_of(reader_header(records->reader)),
        .new_threads = records->new_threads,
        .stalling = described_is_stalling(&evidence->described, false),
        .provable = described_is_stalling(&evidence->described, true),
    };
}

bool evidence_open_sources(struct evidence *evidence, struct look_context *look)
{
    bool changed = target_refresh_mappings(look->target) || !evidence->sources_tried;
    bool any = false;
    evidence->sources_tried = true;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (changed && !evidence->states[i])
            evidence->states[i] = sources[i]->open(look);
        any |= evidence->states[i] != NULL;
    }
    return any;
}

int64_t evidence_waiting_ms(const struct evidence *evidence, pid_t inner_tid)
{
    const struct thread_record *recorded = record_cache_find(&evidence->records, inner_tid);
    return recorded && thread_record_is_waiting(recorded)
               ? evidence->records.now_ms - recorded->changed_ms
               : -1;
}

uint64_t evidence_headway(const struct evidence *evidence, pid_t inner_tid)
{
    const struct thread_record *recorded = record_cache_find(&evidence->records, inner_tid);
    return recorded ? thread_record_progress(recorded) : 0;
}

/* A runtime's threads are left to its source, unless the kernel has had nothing to say. */
static void show_recorded_waits(struct evidence *evidence, struct look_context *look,
                                bool unknown_only)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(&evidence->records, thread->inner_tid);
        bool unknown = thread->kernel.state == RUN_WAITING && thread->wait.kind == WAIT_NONE;
        if (recorded && recorded->alive &&
            (unknown_only ? unknown : !thread->pool && !thread->managed))
            thread_record_show_wait(recorded, thread);
    }
}

static void ask_sources(struct evidence *evidence, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    size_t first = snapshot->pool_count;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (evidence->states[i])
            sources[i]->look(evidence->states[i], look);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(&evidence->records, thread->inner_tid);
        evidence->has_managed_threads |= thread->managed;
        if (!recorded || !thread->pool || thread->pool->index < first)
            continue;
        thread->pool->progress += thread->managed ? 0 : thread_record_progress(recorded);
    }
}

static void find_pools(struct evidence *evidence, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(&evidence->records, thread->inner_tid);
        if (recorded && recorded->alive) {
            thread->routine = recorded->slot.routine;
            thread->argument = recorded->slot.argument;
        }
        native_classify_wait(look, thread);
    }
    show_recorded_waits(evidence, look, true);
    described_add_pools(&evidence->described, look);

    size_t described = snapshot->pool_count;
    ask_sources(evidence, look);
    size_t outside = snapshot->pool_count - described;

    show_recorded_waits(evidence, look, false);
    awaits_follow(&evidence->records, look);

    size_t recorded = snapshot->pool_count;
    outside += snapshot->pool_count - recorded;
    evidence->most_outside_pools = MAX(evidence->most_outside_pools, outside);
}

void evidence_pools(struct evidence *evidence, struct look_context *look)
{
    if (look->snapshot->thread_count)
        find_pools(evidence, look);
}

void evidence_waits(struct evidence *evidence, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(&evidence->records, thread->inner_tid);
        if (recorded && thread->activity == ACTIVITY_BLOCKED && !thread->managed)
            thread_record_catch_poller(&evidence->records, recorded, look, thread);
        if (look->thorough || !thread->pool || thread->activity != ACTIVITY_IDLE)
            look_stack(look, thread);
    }
    native_follow_waits(look);
    origins_count(&evidence->records, look);
}

struct evidence_totals evidence_totals(const struct evidence *evidence)
{
    struct reader *reader = evidence->records.reader;
    return (struct evidence_totals){
        .pools = (reader ? reader_header(reader)->pools_made : 0) + evidence->most_outside_pools,
        .tasks = evidence->records.tasks,
    };
}
