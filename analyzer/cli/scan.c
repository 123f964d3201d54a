#include "cli/attaching.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/interrupts.h"
#include "cli/status.h"
#include "tell/words/terms.h"
#include "watch/survey.h"

enum { TEND_PERIOD_MS = 250 };

static void watch_the_machine(struct reporter *reporter, struct survey *survey)
{
    for (int64_t adopted_ms = 0; !interrupted();) {
        bool has_news = survey_tend(survey);
        struct survey_totals totals = survey_totals(survey);
        if (reporter->outputs.metrics.metrics)
            metrics_note_survey(reporter->outputs.metrics.metrics,
                                id_table_count(&survey->processes), totals.refused);
        reporter_tend(reporter);
        if (has_news)
            adopted_ms = reporter->clock_ms;
        else if (!survey->repeats && !totals.pending &&
                 !attaching_is_in_doubt(reporter, adopted_ms))
            break;
        int64_t limit_ms = survey->repeats ? survey_due_in_ms(survey) : TEND_PERIOD_MS;
        watcher_step(reporter->watcher, -1, has_news ? 0 : limit_ms);
    }
    watcher_finish_looks(reporter->watcher);
}

/* A process that was not looked at has not been found healthy. */
static void account_for_the_rest(struct reporter *reporter, const struct survey *survey)
{
    struct arena *arena = &reporter->arena;
    struct survey_totals rest = survey_totals(survey);
    if (survey->hidden_listeners)
        reporter_note_blindness(reporter, "clients wait at a socket whose process may not be read; "
                                          "run poolwatch with sudo");
    if (rest.refused && !watcher_totals(reporter->watcher).processes)
        reporter_note_blindness(reporter, "no process that may have a pool could be read; "
                                          "run poolwatch with sudo");
    if (!survey->repeats && interrupted() && (rest.pending || watcher_undecided(reporter->watcher)))
        reporter_note_blindness(reporter, "interrupted before every process had been judged");
    const char *text = arena_printf(arena, "%s with no waiting client and no sign of a stuck pool",
                                    say_count(arena, rest.skipped, "other process"));
    if (rest.refused)
        text = arena_printf(arena, "%s, and %zu that may not be read", text, rest.refused);
    if (rest.skipped || rest.refused)
        reporter_name_unwatched(reporter, text);
}

static int scan(const struct options *options)
{
    SCOPED(reporter_deinit) struct reporter reporter;
    if (!reporter_init(&reporter, options))
        return STATUS_TROUBLE;
    if (reporter.outputs.metrics.metrics)
        metrics_speak_for_machine(reporter.outputs.metrics.metrics, options->machine);
    reporter_watch(&reporter);
    reporter.holds_text = !options->follow;
    reporter.keeps_overviews = options->all && !options->follow;
    SCOPED(survey_deinit)
    struct survey survey = {.watcher = reporter.watcher,
                            .listener = reporter_listener(&reporter),
                            .repeats = options->follow};
    catch_interrupts();
    watch_the_machine(&reporter, &survey);
    account_for_the_rest(&reporter, &survey);
    return conclude(&reporter, getpid());
}

const struct command scan_command = {
    .id = COMMAND_SCAN,
    .name = "scan",
    .purpose = "Find what is stuck on this machine, without stopping anything",
    .details = "It surveys every process that it may read, and looks at those that have waiting "
               "clients or may have a stuck pool. With --follow it goes on as services come and "
               "go. The exit status is as for attach.",
    .main = scan,
};
