#include "capture/evidence.h"

#include "base/macros.h"
#include "capture/hazards/hazards.h"
#include "capture/pools/described/described.h"
#include "capture/pools/described/origins.h"
#include "capture/pools/listener_loop.h"
#include "capture/pools/native/first_signs.h"
#include "capture/pools/native/native.h"
#include "capture/sources.h"
#include "capture/target/clients.h"
#include "capture/threads/children.h"
#include "capture/threads/recorded_waits.h"
#include "capture/waits/awaits.h"
#include "capture/waits/follow.h"
#include "capture/waits/held.h"
#include "capture/waits/io.h"
#include "capture/waits/queued.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

/* For each stage of a look to wait for pollers in all. */
enum { ROUTINE_PATIENCE_US = 3000, THOROUGH_PATIENCE_US = 200000 };

struct evidence {
    struct record_cache records; /* empty if there is no record */
    struct thread_table threads;
    struct dry_run dry;

    struct described described;
    void **states; /* parallel to `pool_sources` */
    bool sources_tried;
    struct native_pools *native;
    struct first_signs signs;
    struct listener_loop listener_loop;
    struct id_table childless;
    size_t most_undescribed; /* pools that one look has shown */

    struct queued_waits queued;
    struct held_waits held;
    struct hazards hazards;
};

struct evidence *evidence_create(struct reader *reader)
{
    struct evidence *evidence = xcalloc(1, sizeof *evidence);
    record_cache_init(&evidence->records, reader);
    evidence->described.records = &evidence->records;
    evidence->dry.threads = &evidence->threads;
    evidence->states = XCNEWVEC(void *, pool_source_count);
    evidence->native = native_pools_create();
    return evidence;
}

static void close_source(struct evidence *evidence, size_t index)
{
    if (evidence->states[index] && pool_sources[index]->close)
        pool_sources[index]->close(evidence->states[index]);
    evidence->states[index] = NULL;
}

static void relearn_sources(struct evidence *evidence, struct look_context *look)
{
    for (size_t i = 0; i < pool_source_count; i++)
        if (evidence->states[i] && pool_sources[i]->relearn)
            pool_sources[i]->relearn(evidence->states[i], look);
        else
            close_source(evidence, i);
    evidence->sources_tried = false;
}

void evidence_destroy(struct evidence *evidence)
{
    hazards_deinit(&evidence->hazards);
    held_waits_deinit(&evidence->held);
    queued_waits_deinit(&evidence->queued);
    id_table_clear(&evidence->childless, NULL);
    listener_loop_deinit(&evidence->listener_loop);
    first_signs_deinit(&evidence->signs);
    native_pools_destroy(evidence->native);
    for (size_t i = 0; i < pool_source_count; i++)
        close_source(evidence, i);
    free(evidence->states);
    described_deinit(&evidence->described);
    dry_run_deinit(&evidence->dry);
    thread_table_deinit(&evidence->threads);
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
    struct glance glance = {.provable = evidence->queued.is_pending};
    if (!records->reader)
        return glance;
    glance.damaged = !record_cache_glance(records, now_ms);
    described_update(&evidence->described);
    if (glance.damaged)
        return glance;
    glance.overflow = overflow_of(reader_header(records->reader));
    glance.new_threads = records->new_threads;
    glance.stalling = described_is_stalling(&evidence->described, false);
    glance.provable |= described_is_stalling(&evidence->described, true);
    glance.hazards = hazards_are_latched(records);
    glance.worth_a_look = first_signs_glance(&evidence->signs, records);
    return glance;
}

/* What a source cannot read leaves the threads and the clients in view. */
static void soften_caveats(struct snapshot *snapshot)
{
    for (struct caveat *caveat = snapshot->caveats; caveat; caveat = caveat->next)
        caveat->threads_seen = true;
}

static bool has_source(const struct evidence *evidence)
{
    for (size_t i = 0; i < pool_source_count; i++)
        if (evidence->states[i])
            return true;
    return false;
}

bool evidence_open_sources(struct evidence *evidence, struct look_context *look)
{
    bool changed = target_refresh_mappings(look->target);
    /* A source keeps what it has learned, such as the types of an assembly that was just loaded. */
    if (target_take_misreading(look->target))
        relearn_sources(evidence, look);
    changed |= !evidence->sources_tried;
    evidence->sources_tried = true;
    for (size_t i = 0; i < pool_source_count; i++)
        if (changed && !evidence->states[i])
            evidence->states[i] = pool_sources[i]->open(look);
    soften_caveats(look->snapshot);
    return has_source(evidence);
}

uint64_t evidence_headway(const struct evidence *evidence, pid_t inner_tid)
{
    const struct thread_record *recorded = record_cache_find(&evidence->records, inner_tid);
    return recorded ? thread_record_progress(recorded) : 0;
}

/* A runtime's threads are left to its source. */
static void show_recorded_waits(const struct evidence *evidence, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(&evidence->records, thread->inner_tid);
        if (recorded && recorded->alive && !thread->pool && !thread->managed)
            thread_record_show_wait(recorded, thread);
    }
}

static void find_native_pools_and_waits(struct evidence *evidence, struct look_context *look)
{
    struct dry_run *dry = &evidence->dry;
    native_pools_add(evidence->native, dry);
    awaits_follow(&evidence->records, look);
    follow_glibc_waits(look);
    describe_io_waits(look, !look->stall_ms);
    queued_waits_follow(&evidence->queued, dry);
    held_waits_follow(&evidence->held, dry);
    follow_outside_waits(look);
    native_pools_add_lookalikes(evidence->native, dry);
    if (look->snapshot->for_report) {
        origins_count(&evidence->records, look);
        native_pools_name_tasks(dry);
    }
}

static void find_pools(struct evidence *evidence, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    look->dry = &evidence->dry;
    dry_run_begin(look->dry, look);
    described_add_pools(&evidence->described, look);
    size_t described = snapshot->pool_count;
    for (size_t i = 0; i < pool_source_count; i++)
        if (evidence->states[i])
            pool_sources[i]->look(evidence->states[i], look);
    show_recorded_waits(evidence, look);
    find_native_pools_and_waits(evidence, look);
    dry_run_end(look->dry);
    first_signs_learn(&evidence->signs, &evidence->records, snapshot);
    links_note_listeners(look);
    listener_loop_add(&evidence->listener_loop, look);
    evidence->most_undescribed = MAX(evidence->most_undescribed, snapshot->pool_count - described);
}

/* Names the threads' stacks and descriptors. */
static void describe_waits(struct evidence *evidence, struct look_context *look)
{
    struct id_table stacks = {0};
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(&evidence->records, thread->inner_tid);
        if (recorded && thread->activity == ACTIVITY_BLOCKED && !thread->managed)
            thread_record_catch_poller(&evidence->records, recorded, look, thread);
        if (look->thorough || !thread->pool || thread->activity != ACTIVITY_IDLE)
            look_stack_among(look, thread, &stacks);
    }
    id_table_clear(&stacks, NULL);
    links_read(look);
    if (look->thorough)
        note_hidden_waits(look);
}

static bool is_stopped(const struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        if (thread->kernel.state == RUN_STOPPED)
            return target_is_live(look->target);
    return false;
}

static void renew_patience(const struct look_context *look)
{
    bool is_awaited = look->thorough || look->snapshot->for_report;
    target_set_patience(look->target, is_awaited ? THOROUGH_PATIENCE_US : ROUTINE_PATIENCE_US);
}

/* A user may expect it to be read as on another processor, so finding nothing is not OK. */
static void note_unported_runtime(struct snapshot *snapshot)
{
    if (snapshot->unread_runtime && !READS_EVERY_RUNTIME)
        snapshot_add_caveat(snapshot,
                            arena_printf(&snapshot->arena,
                                         "%s is not read on " MACHINE_NAME "; only its threads "
                                         "and its waiting clients are watched",
                                         snapshot->unread_runtime),
                            true);
}

static void note_unread_runtime(struct snapshot *snapshot)
{
    if (snapshot->clients && snapshot->unread_runtime && READS_EVERY_RUNTIME)
        snapshot_add_caveat(snapshot,
                            arena_printf(&snapshot->arena,
                                         "%s's own stacks and queues cannot be read; only its "
                                         "threads and its waiting clients are watched",
                                         snapshot->unread_runtime),
                            true);
}

void evidence_look_at_remains(struct evidence *evidence, struct look_context *look)
{
    if (evidence->records.reader)
        hazards_judge(&evidence->hazards, &evidence->records, look);
}

void evidence_look(struct evidence *evidence, struct look_context *look, int64_t elapsed_ms)
{
    struct snapshot *snapshot = look->snapshot;
    if (look->goes_deep && has_source(evidence) && target_may_have_misread(look->target))
        evidence_open_sources(evidence, look);
    renew_patience(look);
    thread_table_update(&evidence->threads, look, &evidence->records, elapsed_ms);
    /* Nothing moves in a stopped process, and that is no fault of its pools. */
    snapshot->is_paused = !snapshot->thread_count || is_stopped(look);
    if (snapshot->is_paused) {
        if (look->thorough && snapshot->thread_count)
            snapshot_add_caveat(snapshot, "it is stopped; continue it and look again", true);
        return;
    }
    renew_patience(look);
    target_read_clients(look->target, snapshot);
    target_read_identity(look->target, snapshot);
    find_pools(evidence, look);
    evidence_look_at_remains(evidence, look);
    children_credit_parents(&evidence->childless, look);
    note_unread_runtime(snapshot);
    soften_caveats(snapshot);
    note_unported_runtime(snapshot);
    renew_patience(look);
    if (look->goes_deep)
        describe_waits(evidence, look);
}

struct evidence_totals evidence_totals(const struct evidence *evidence)
{
    struct reader *reader = evidence->records.reader;
    return (struct evidence_totals){
        .pools = (reader ? reader_header(reader)->pools_made : 0) + evidence->most_undescribed,
        .tasks = evidence->records.tasks,
    };
}
