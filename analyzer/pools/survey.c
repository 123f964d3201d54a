#include "pools/survey.h"

#include "base/macros.h"
#include "pools/native/native.h"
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
    bool sources_tried;
};

struct survey *survey_create(struct reader *reader)
{
    (void)reader;
    return xcalloc(1, sizeof(struct survey));
}

void survey_destroy(struct survey *survey)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (survey->states[i])
            sources[i]->close(survey->states[i]);
    if (survey->groups)
        grouped_source.close(survey->groups);
    free(survey);
}

struct glance survey_glance(struct survey *survey, int64_t now_ms)
{
    (void)survey, (void)now_ms;
    return (struct glance){0};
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
    (void)survey, (void)inner_tid;
    return -1;
}

uint64_t survey_headway(const struct survey *survey, pid_t inner_tid)
{
    (void)survey, (void)inner_tid;
    return 0;
}

void survey_pools(struct survey *survey, struct scene *scene)
{
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        native_classify_wait(scene, thread);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (survey->states[i] && scene->snapshot->thread_count)
            sources[i]->look(survey->states[i], scene);
    if (scene->asked) {
        survey->groups = survey->groups ? survey->groups : grouped_source.open(scene);
        grouped_source.look(survey->groups, scene);
    }
}

void survey_waits(struct survey *survey, struct scene *scene)
{
    (void)survey;
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        if (scene->asked || !thread->pool || thread->activity != ACTIVITY_IDLE)
            scene_stack(scene, thread);
    native_follow_waits(scene);
}

struct survey_totals survey_totals(const struct survey *survey)
{
    (void)survey;
    return (struct survey_totals){0};
}
