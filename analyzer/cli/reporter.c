#include "cli/reporter.h"

#include "base/clock.h"
#include "base/macros.h"
#include "cli/console.h"
#include "cli/page.h"
#include "cli/repeats.h"
#include "tell/saved.h"

#include <utlist.h>

enum { LONGEST_TICK_MS = 1000, MOST_UNWATCHED = 100 };

void reporter_write_json(struct reporter *reporter, pid_t pid, json_t *object)
{
    SCOPED_FREE char *line = json_take_line(object);
    output_file_append(&reporter->outputs.json, pid, line);
}

static void tell_troubles(struct reporter *reporter, pid_t pid)
{
    for (const char *trouble; (trouble = outputs_take_trouble(&reporter->outputs));) {
        if (reporter->options->command == COMMAND_WATCH) {
            PAGE(page, reporter, pid, PAGE_LOG_OR_USER);
            fprintf(page.out, "poolwatch: %s\n", trouble);
        } else {
            complain("%s", trouble);
        }
    }
}

static void announce(struct reporter *reporter, const struct finding *finding)
{
    if (!reporter->holds_text) {
        PAGE(page, reporter, finding->pid, PAGE_LOG_OR_USER);
        text_finding(page.out, finding, page.style);
        if (reporter->options->print_suppressions)
            suppressions_print_line_for(page.out, finding);
    }
    if (reporter->outputs.hook.in_use) {
        SCOPED_FREE char *line = json_take_line(json_of_finding(finding));
        hook_run(&reporter->outputs.hook, line);
    }
}

static void end_episode(struct reporter *reporter, struct logged_episode *episode)
{
    repeats_count(episode, reporter->clock_ms);
    finding_log_end(&reporter->found, episode);
}

static void on_finding(void *context, const struct finding *finding)
{
    struct reporter *reporter = context;
    struct outputs *outputs = &reporter->outputs;
    if (finding_log_is_old_news(&reporter->found, finding))
        return;
    if (suppressions_match(outputs->suppressions, finding)) {
        reporter->summary.suppressed++;
        return;
    }
    if (outputs->metrics.metrics)
        metrics_note_finding(outputs->metrics.metrics, finding);
    outputs->metrics.due_ms = 0;
    if (outputs->json.pattern)
        reporter_write_json(reporter, finding->pid, json_of_finding(finding));

    struct logged_episode *episode =
        finding_log_enter(&reporter->found, finding, reporter->clock_ms);
    if (repeats_admit(episode, finding, reporter->clock_ms))
        announce(reporter, finding);
    if (finding->kind == FINDING_HAZARD)
        end_episode(reporter, episode);
    tell_troubles(reporter, finding->pid);
}

static void on_recovery(void *context, const struct recovery *recovery)
{
    struct reporter *reporter = context;
    struct outputs *outputs = &reporter->outputs;
    pid_t pid = recovery->finding->pid;
    struct logged_episode *episode = finding_log_episode(&reporter->found, recovery->finding);
    if (!episode)
        return; /* it was suppressed */
    if (outputs->metrics.metrics)
        metrics_note_recovery(outputs->metrics.metrics, recovery);
    if (outputs->json.pattern)
        reporter_write_json(reporter, pid, json_of_recovery(recovery));
    if (episode->shown && !reporter->holds_text) {
        PAGE(page, reporter, pid, PAGE_LOG_OR_USER);
        text_recovery(page.out, recovery, page.style);
    }
    finding_log_correct(episode, recovery);
    end_episode(reporter, episode);
}

static void on_episode_lasts(void *context, const struct finding *finding, enum finding_kind now,
                             int64_t stalled_ms)
{
    struct reporter *reporter = context;
    struct logged_episode *episode = finding_log_episode(&reporter->found, finding);
    if (episode)
        finding_log_update(episode, now, stalled_ms, reporter->clock_ms);
}

void reporter_name_unwatched(struct reporter *reporter, const char *why)
{
    int count;
    struct caveat *caveat;
    DL_COUNT(reporter->summary.unwatched, caveat, count);
    if (count > MOST_UNWATCHED)
        return;
    caveat = ARENA_NEW(&reporter->arena, struct caveat);
    caveat->text = count < MOST_UNWATCHED ? arena_strdup(&reporter->arena, why) : "and more";
    caveat->blind = true;
    DL_APPEND(reporter->summary.unwatched, caveat);
}

void reporter_note_blindness(struct reporter *reporter, const char *why)
{
    reporter->is_blind = true;
    reporter_name_unwatched(reporter, why);
}

static void on_caveat(void *context, pid_t pid, const char *program, const struct caveat *caveat)
{
    struct reporter *reporter = context;
    if (caveat->blind) {
        SCOPED_FREE char *why = xasprintf("%s (pid %d): %s", program ?: "?", pid, caveat->text);
        /* Where only its runtime cannot be read, trouble would still show as a suspect. */
        if (caveat->threads_seen)
            reporter_name_unwatched(reporter, why);
        else
            reporter_note_blindness(reporter, why);
    }
    /* The summary will say it. */
    if (caveat->blind && (reporter->holds_text || reporter->options->command == COMMAND_CHECK))
        return;
    PAGE(page, reporter, pid, PAGE_LOG_OR_USER);
    text_caveat(page.out, pid, program, caveat, page.style);
}

static void on_overview(void *context, const struct overview *overview)
{
    struct reporter *reporter = context;
    if (reporter->outputs.metrics.metrics)
        metrics_note_overview(reporter->outputs.metrics.metrics, overview);
    tell_troubles(reporter, overview->pid);
    if (!reporter->keeps_overviews)
        return;

    struct kept_overview *kept;
    HASH_FIND_INT(reporter->overviews, &overview->pid, kept);
    if (kept) {
        arena_deinit(&kept->arena);
    } else {
        kept = ARENA_NEW(&reporter->arena, struct kept_overview);
        kept->pid = overview->pid;
        HASH_ADD_INT(reporter->overviews, pid, kept);
    }
    arena_init(&kept->arena);
    kept->overview = keep_overview(&kept->arena, overview);
}

static void on_host_facts(void *context, pid_t pid, bool was_squeezed)
{
    struct reporter *reporter = context;
    squeeze_note_process(&reporter->squeeze, pid, was_squeezed);
}

static void on_departure(void *context, pid_t pid)
{
    struct reporter *reporter = context;
    if (reporter->outputs.metrics.metrics)
        metrics_note_departure(reporter->outputs.metrics.metrics, pid);
    struct logged_episode *episode, *next;
    HASH_ITER(hh, reporter->found.episodes, episode, next)
        if (episode->pid == pid)
            end_episode(reporter, episode);
}

struct watch_listener reporter_listener(struct reporter *reporter)
{
    /* A watcher looks at a calm process only if somebody listens. */
    const struct options *options = reporter->options;
    bool wants_overviews =
        options->metrics || options->timeout_ms || watch_settings_of(options).asked;
    return (struct watch_listener){
        .context = reporter,
        .finding = on_finding,
        .recovery = on_recovery,
        .episode_lasts = on_episode_lasts,
        .caveat = on_caveat,
        .overview = wants_overviews ? on_overview : NULL,
        .host_facts = on_host_facts,
        .departure = on_departure,
    };
}

static void tell_repeats(struct reporter *reporter, bool last)
{
    for (struct bug *bug = reporter->found.bugs; bug; bug = bug->hh.next) {
        int64_t period_ms;
        uint64_t count = repeats_take(bug, reporter->clock_ms, last, &period_ms);
        if (count && !reporter->holds_text) {
            PAGE(page, reporter, bug->finding->pid, PAGE_LOG_OR_USER);
            text_repeats(page.out, bug->finding, count, period_ms, page.style);
        }
    }
}

void reporter_tend(struct reporter *reporter)
{
    int64_t now_ms = monotonic_ms();
    reporter->clock_ms += MIN(now_ms - reporter->tended_ms, LONGEST_TICK_MS);
    reporter->tended_ms = now_ms;

    for (struct logged_episode *episode = reporter->found.episodes; episode;
         episode = episode->hh.next) {
        const struct finding *lasting = repeats_release(episode, reporter->clock_ms);
        if (lasting)
            announce(reporter, lasting);
    }
    tell_repeats(reporter, false);
    outputs_tend(&reporter->outputs, now_ms);
}

int64_t reporter_until_certain(const struct reporter *reporter)
{
    return finding_log_until_certain(&reporter->found, reporter->options->confirm_ms,
                                     reporter->clock_ms);
}

void reporter_settle(struct reporter *reporter)
{
    while (reporter->found.episodes)
        end_episode(reporter, reporter->found.episodes);
    tell_repeats(reporter, true);
}

void reporter_finish_outputs(struct reporter *reporter)
{
    outputs_finish(&reporter->outputs);
    tell_troubles(reporter, 0);
}

struct watch_settings watch_settings_of(const struct options *options)
{
    return (struct watch_settings){
        .stall_ms = options->stall_ms,
        .debug_dirs = options->debug_dirs,
        .ptrace = options->ptrace,
        .asked = !(options->command & (COMMAND_RUN | COMMAND_CHECK | COMMAND_WATCH)),
        .stays = options->command & (COMMAND_RUN | COMMAND_WATCH) || options->follow,
        .keeps_to_tree = options->command == COMMAND_CHECK,
        .recording = secure_getenv("POOLWATCH_RECORDING"),
    };
}

void reporter_watch(struct reporter *reporter)
{
    struct watch_settings settings = watch_settings_of(reporter->options);
    struct watch_listener listener = reporter_listener(reporter);
    reporter->watcher = watcher_create(&settings, &listener);
}

bool reporter_init(struct reporter *reporter, const struct options *options)
{
    int64_t now_ms = monotonic_ms();
    *reporter = (struct reporter){
        .options = options,
        .summary.fail_on =
            options->command == COMMAND_CHECK ? options->fail_on : FINDING_SATURATION,
        .began_ms = now_ms,
        .tended_ms = now_ms,
    };
    arena_init(&reporter->arena);
    return outputs_open(&reporter->outputs, options);
}

void reporter_deinit(struct reporter *reporter)
{
    if (reporter->watcher)
        watcher_destroy(reporter->watcher);
    reporter->watcher = NULL;
    outputs_close(&reporter->outputs);
    tell_troubles(reporter, 0);
    squeeze_deinit(&reporter->squeeze);
    finding_log_deinit(&reporter->found);
    for (struct kept_overview *kept = reporter->overviews; kept; kept = kept->hh.next)
        arena_deinit(&kept->arena);
    HASH_CLEAR(hh, reporter->overviews);
    arena_deinit(&reporter->arena);
}
