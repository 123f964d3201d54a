#include "pools/survey.h"

#include "pools/inferred/edges.h"
#include "pools/inferred/hazards.h"
#include "pools/native/native.h"
#include "pools/recorded/awaits.h"
#include "pools/recorded/described.h"
#include "pools/recorded/origins.h"
#include "pools/recorded/workers.h"
#include "pools/sources.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

static const struct pool_source *const sources[] = {
    &dotnet_source, &jvm_source,  &python_source, &libuv_source,
    &rust_source,   &glib_source, &qt_source,     &tbb_source,
};

struct survey {
    void *states[COUNT_OF(sources)];
    void *groups;
    bool sources_tried, has_managed_threads;
    size_t most_outside_pools; /* that one look has shown with no help from the record */

    /* Without a record, the journal stays empty. */
    struct journal journal;
    struct described described;
    struct inference inference;
    struct hazards hazards;
};

struct survey *survey_create(struct reader *reader, bool joined_late)
{
    struct survey *survey = xcalloc(1, sizeof *survey);
    journal_init(&survey->journal, reader, joined_late);
    survey->described.journal = survey->inference.journal = &survey->journal;
    return survey;
}

void survey_destroy(struct survey *survey)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (survey->states[i])
            sources[i]->close(survey->states[i]);
    if (survey->groups)
        grouped_source.close(survey->groups);
    hazards_deinit(&survey->hazards);
    inference_deinit(&survey->inference);
    described_deinit(&survey->described);
    journal_deinit(&survey->journal);
    free(survey);
}

static const char *overflow_of(const struct record_header *header)
{
    if (header->threads_refused)
        return "it has more threads than its record has room for; `poolwatch attach` sees them all";
    return header->pools_refused ? "it has more pools than its record has room for" : NULL;
}

struct glance survey_glance(struct survey *survey, int64_t now_ms)
{
    struct journal *journal = &survey->journal;
    if (!journal->reader)
        return (struct glance){0};
    bool readable = journal_glance(journal, now_ms);
    described_update(&survey->described);
    inference_update(&survey->inference);
    if (!readable)
        return (struct glance){.damaged = true};
    return (struct glance){
        .overflow = overflow_of(reader_header(journal->reader)),
        .new_threads = journal->new_threads,
        .stalling = described_is_stalling(&survey->described, false) ||
                    inference_is_stalling(&survey->inference),
        .provable = described_is_stalling(&survey->described, true),
        .hazards = hazards_are_latched(journal),
    };
}

bool survey_open_sources(struct survey *survey, struct scene *scene)
{
    bool changed = target_refresh_mappings(scene->target) || !survey->sources_tried;
    bool any = false;
    survey->sources_tried = true;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (changed && !survey->states[i])
            survey->states[i] = sources[i]->open(scene);
        any |= survey->states[i] != NULL;
    }
    return any;
}

int64_t survey_waiting_ms(const struct survey *survey, pid_t inner_tid)
{
    const struct history *history = journal_find(&survey->journal, inner_tid);
    return history && history_wait(history) ? survey->journal.now_ms - history->changed_ms : -1;
}

uint64_t survey_headway(const struct survey *survey, pid_t inner_tid)
{
    const struct history *history = journal_find(&survey->journal, inner_tid);
    return history ? history_progress(history) : 0;
}

/* A runtime's threads are left to its source, unless the kernel has had nothing to say. */
static void show_recorded_waits(struct survey *survey, struct scene *scene, bool unknown_only)
{
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count) {
        struct history *history = journal_find(&survey->journal, thread->inner_tid);
        bool unknown = thread->kernel.state == RUN_WAITING && thread->wait.kind == WAIT_NONE;
        if (history && history->alive &&
            (unknown_only ? unknown : !thread->pool && !thread->managed))
            history_show_wait(history, thread);
    }
}

static void ask_sources(struct survey *survey, struct scene *scene)
{
    struct snapshot *snapshot = scene->snapshot;
    size_t first = snapshot->pool_count;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (survey->states[i])
            sources[i]->look(survey->states[i], scene);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct history *history = journal_find(&survey->journal, thread->inner_tid);
        survey->has_managed_threads |= thread->managed;
        if (!history || !thread->pool || thread->pool->index < first)
            continue;
        history->served = thread->pool->id;
        thread->pool->progress += thread->managed ? 0 : history->headway;
    }
}

static void find_pools(struct survey *survey, struct scene *scene)
{
    struct snapshot *snapshot = scene->snapshot;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct history *history = journal_find(&survey->journal, thread->inner_tid);
        if (history && history->alive) {
            thread->routine = history->slot->routine;
            thread->argument = history->slot->argument;
        }
        native_classify_wait(scene, thread);
    }
    show_recorded_waits(survey, scene, true);
    described_add_pools(&survey->described, scene);

    size_t described = snapshot->pool_count;
    ask_sources(survey, scene);
    size_t outside = snapshot->pool_count - described;

    inference_add_pools(&survey->inference, scene);
    show_recorded_waits(survey, scene, false);
    awaits_follow(&survey->journal, scene);

    size_t recorded = snapshot->pool_count;
    if (scene->asked) {
        survey->groups = survey->groups ? survey->groups : grouped_source.open(scene);
        grouped_source.look(survey->groups, scene);
    }
    outside += snapshot->pool_count - recorded;
    survey->most_outside_pools = MAX(survey->most_outside_pools, outside);
}

void survey_pools(struct survey *survey, struct scene *scene)
{
    if (scene->snapshot->thread_count)
        find_pools(survey, scene);
    if (survey->journal.reader)
        hazards_judge(&survey->hazards, &survey->inference, scene);
}

void survey_waits(struct survey *survey, struct scene *scene)
{
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count) {
        const struct history *history = journal_find(&survey->journal, thread->inner_tid);
        if (history && thread->activity == ACTIVITY_BLOCKED && !thread->managed)
            history_catch_poller(&survey->journal, history, scene, thread);
        if (scene->asked || !thread->pool || thread->activity != ACTIVITY_IDLE)
            scene_stack(scene, thread);
    }
    inference_review_pools(&survey->inference, scene);
    edges_note_feeders(&survey->inference, scene);
    native_follow_waits(scene);
    edges_add(&survey->inference, scene);
    origins_count(&survey->journal, scene);
}

struct survey_totals survey_totals(const struct survey *survey)
{
    struct reader *reader = survey->journal.reader;
    /* The queues of a collector or a compiler are not what the user would count. */
    bool is_runtime = survey->has_managed_threads;
    return (struct survey_totals){
        .pools = (reader ? reader_header(reader)->pools_made : 0) + survey->most_outside_pools +
                 (is_runtime ? 0 : survey->inference.pools),
        .tasks = survey->journal.tasks + (is_runtime ? 0 : survey->inference.tasks),
    };
}
