#include "cli/conclusion.h"

#include "base/clock.h"
#include "base/macros.h"
#include "cli/console.h"
#include "cli/page.h"
#include "cli/status.h"
#include "tell/github.h"
#include "tell/html.h"
#include "tell/junit.h"

enum { MOST_OVERVIEWS = 12 };

static enum outcome outcome_of(const struct reporter *reporter)
{
    const struct summary *summary = &reporter->summary;
    if (reporter->outcome_is_saved)
        return summary->outcome;
    if (summary->worst && summary->worst->kind >= summary->fail_on)
        return OUTCOME_FAILED;
    if (summary->outcome == OUTCOME_TIMEOUT)
        return OUTCOME_TIMEOUT;
    /* Where only a hang fails, a command that has ended has passed, whatever was seen of it. */
    if (summary->fail_on == FINDING_DEADLOCK)
        return OUTCOME_PASSED;
    if (summary->findings[FINDING_SUSPECT] && reporter->options->command != COMMAND_CHECK)
        return OUTCOME_SUSPECT;
    if (reporter->is_blind)
        return OUTCOME_BLIND;
    return summary->unsure ? OUTCOME_SUSPECT : OUTCOME_PASSED;
}

static int status_of(const struct reporter *reporter)
{
    static const int statuses[OUTCOMES] = {
        [OUTCOME_PASSED] = STATUS_OK,       [OUTCOME_FAILED] = STATUS_FINDING,
        [OUTCOME_SUSPECT] = STATUS_SUSPECT, [OUTCOME_TIMEOUT] = STATUS_TIMEOUT,
        [OUTCOME_BLIND] = STATUS_TROUBLE,
    };
    return outputs_lost_report(&reporter->outputs) ? STATUS_TROUBLE
                                                   : statuses[reporter->summary.outcome];
}

/* A master counts as large as the pool of its workers. */
static size_t size_of(const struct overview *overview)
{
    size_t size = overview->thread_count;
    for (const struct party *party = overview->parties; party; party = party->next)
        size += party->of_processes ? (size_t)party->workers * overview->thread_count : 0;
    return size;
}

static int busiest_first(const struct kept_overview *a, const struct kept_overview *b)
{
    size_t left = size_of(a->overview), right = size_of(b->overview);
    return (left < right) - (left > right);
}

static void write_files(struct reporter *reporter, pid_t pid, const struct finding *findings)
{
    struct outputs *outputs = &reporter->outputs;
    const struct summary *summary = &reporter->summary;
    const struct kept_overview *overviews = reporter->overviews;
    if (outputs->json.pattern) {
        for (const struct kept_overview *kept = overviews; kept; kept = kept->hh.next)
            reporter_write_json(reporter, kept->pid, json_of_overview(kept->overview));
        reporter_write_json(reporter, pid, json_of_summary(summary));
    }
    if (outputs->html.pattern) {
        DRAFT(html);
        html_write(html.out, findings, overviews ? overviews->overview : NULL, summary);
        output_file_append(&outputs->html, pid, draft_text(&html));
    }
    if (outputs->junit.pattern) {
        DRAFT(junit);
        size_t count = 0;
        SCOPED_FREE const struct overview **all =
            XNEWVEC(const struct overview *, HASH_COUNT(overviews));
        for (const struct kept_overview *kept = overviews; kept; kept = kept->hh.next)
            all[count++] = kept->overview;
        junit_write(junit.out, findings, all, count, summary);
        output_file_append(&outputs->junit, pid, draft_text(&junit));
    }
}

static void print_held_text(struct page *page, const struct finding *findings)
{
    const struct reporter *reporter = page->reporter;
    if (findings)
        text_findings(page->out, findings, page->style);
    for (const struct bug *bug = reporter->found.bugs; bug; bug = bug->hh.next) {
        if (!bug_sightings(bug))
            continue;
        struct recovery recovery = bug->recovery;
        recovery.finding = bug->finding;
        if (recovery.lasted_ms)
            text_recovery(page->out, &recovery, page->style);
        if (reporter->options->print_suppressions)
            suppressions_print_line_for(page->out, bug->finding);
    }
}

static bool has_worker(const struct overview *master, pid_t pid)
{
    for (const struct party *party = master->parties; party; party = party->next)
        for (const struct waiters *each = party->waiters; each && party->of_processes;
             each = each->next)
            FOR_EACH(worker, each->tids, each->count)
                if (*worker == pid)
                    return true;
    return false;
}

static bool has_a_pool(const struct overview *overview)
{
    return overview->parties && overview->parties->is_pool;
}

/* True of a worker that has no pool of its own: its master's table has it. */
static bool says_nothing_new(const struct reporter *reporter, const struct overview *overview)
{
    if (has_a_pool(overview))
        return false;
    for (const struct kept_overview *kept = reporter->overviews; kept; kept = kept->hh.next)
        if (has_worker(kept->overview, overview->pid))
            return true;
    return false;
}

/* Beside a process that has a pool, those that have none are only counted. */
static void print_overviews(struct page *page)
{
    unsigned shown = 0, left = 0;
    bool any_pool = false;
    for (const struct kept_overview *kept = page->reporter->overviews; kept; kept = kept->hh.next)
        any_pool |= has_a_pool(kept->overview);
    for (const struct kept_overview *kept = page->reporter->overviews; kept; kept = kept->hh.next) {
        if (!page->style.all && says_nothing_new(page->reporter, kept->overview))
            continue;
        bool is_worth_a_table = !shown || !any_pool || has_a_pool(kept->overview) ||
                                page->reporter->summary.outcome == OUTCOME_TIMEOUT;
        if (page->style.all || (is_worth_a_table && shown++ < MOST_OVERVIEWS))
            text_overview(page->out, kept->overview, page->style);
        else
            left++;
    }
    if (left)
        fprintf(page->out, "poolwatch: --all shows the other processes (%u)\n", left);
}

static void print_closing_text(struct reporter *reporter, pid_t pid, const struct finding *findings)
{
    const struct options *options = reporter->options;
    PAGE(page, reporter, pid, PAGE_LOG_AND_USER);
    if (reporter->holds_text)
        print_held_text(&page, findings);
    print_overviews(&page);
    for (const struct finding *each = findings; each && options->github; each = each->next)
        github_annotate(page.out, each, each->kind >= reporter->summary.fail_on,
                        getenv("GITHUB_WORKSPACE"));
    suppressions_print_use(page.out, reporter->outputs.suppressions,
                           options->command == COMMAND_CHECK);
    text_summary(page.out, &reporter->summary, page.style);
    if (reporter->summary.outcome == OUTCOME_PASSED && outputs_lost_report(&reporter->outputs))
        fputs("poolwatch: FAILED all the same: a report could not be written\n", page.out);
}

static void add_totals(struct reporter *reporter)
{
    struct summary *summary = &reporter->summary;
    struct watch_totals totals = watcher_totals(reporter->watcher);
    summary->processes = totals.processes;
    summary->pools = totals.pools;
    summary->tasks = totals.tasks;
    summary->elapsed_ms = monotonic_ms() - reporter->began_ms;
    struct watch_settings settings = watch_settings_of(reporter->options);
    if (settings.asked && !settings.stays && !reporter->found.bugs)
        summary->unsure = arena_strdup(&reporter->arena, watcher_unsure(reporter->watcher));
}

int conclude(struct reporter *reporter, pid_t pid)
{
    reporter_settle(reporter);
    if (reporter->watcher)
        add_totals(reporter);
    const struct finding *findings = finding_log_sum_up(&reporter->found, &reporter->summary);
    reporter->summary.outcome = outcome_of(reporter);
    HASH_SORT(reporter->overviews, busiest_first);

    write_files(reporter, pid, findings);
    reporter_finish_outputs(reporter);
    squeeze_conclude(&reporter->squeeze);
    if (reporter->options->command != COMMAND_RUN)
        print_closing_text(reporter, pid, findings);
    return status_of(reporter);
}
