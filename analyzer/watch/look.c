#include "watch/look.h"

#include "base/macros.h"
#include "verdict/verdict.h"

#include <string.h>
#include <utlist.h>

enum { MOST_CAVEATS = 32, FIRST_LOOKS = 2, RECHECK_MS = 5000 };

static const char *program_of(const struct process *process)
{
    if (process->target && target_is_live(process->target))
        return target_program(process->target);
    return process->reader ? reader_header(process->reader)->program
                           : target_program(process->target);
}

void tell_caveat(struct process *process, const char *text, bool blind)
{
    int count = 0;
    struct caveat *caveat;
    DL_FOREACH(process->told, caveat)
        if (strcmp(caveat->text, text) == 0 || ++count == MOST_CAVEATS)
            return;
    caveat = ARENA_NEW(&process->memory, struct caveat);
    caveat->text = arena_strdup(&process->memory, text);
    caveat->blind = blind;
    DL_APPEND(process->told, caveat);
    if (process->listener->caveat)
        process->listener->caveat(process->listener->context, process->pid, program_of(process),
                                  caveat);
}

static struct look_context begin_look(struct process *process, struct snapshot *snapshot,
                                      bool asked)
{
    snapshot_init(snapshot, process->pid, program_of(process));
    return (struct look_context){process->target, process->stacks, snapshot, asked,
                                 process->settings->stall_ms};
}

static void end_look(struct process *process, struct look_context *look)
{
    for (const struct caveat *caveat = look->snapshot->caveats; caveat; caveat = caveat->next)
        tell_caveat(process, caveat->text, caveat->blind);
    if (stacks_trouble(process->stacks))
        tell_caveat(process, stacks_trouble(process->stacks), true);
    snapshot_deinit(look->snapshot);
    stacks_trim(process->stacks);
}

void look_for_sources(struct process *process)
{
    struct snapshot snapshot;
    struct look_context look = begin_look(process, &snapshot, process->settings->asked);
    process->has_sources = evidence_open_sources(process->evidence, &look);
    end_look(process, &look);
}

static bool is_stopped(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->kernel.state == RUN_STOPPED)
            return true;
    return false;
}

/* A stall that has long been the same is looked into only now and then. */
static bool is_due(int64_t stalled_ms, int64_t stall_ms, int64_t elapsed_ms)
{
    return stalled_ms >= stall_ms && (stalled_ms - elapsed_ms < 2 * stall_ms + RECHECK_MS ||
                                      stalled_ms % RECHECK_MS < elapsed_ms);
}

/* Whether some pool has stood still for long enough that the reason matters. */
static bool is_ripe(const struct look_context *look, int64_t elapsed_ms)
{
    for (const struct pool *pool = look->snapshot->pools; pool; pool = pool->next)
        if (pool_is_all_blocked(pool) && is_due(pool->stalled_ms, look->stall_ms, elapsed_ms) &&
            (pool->queued != 0 || pool->must_not_block))
            return true;
    return look->thorough;
}

static bool has_news(const struct process *process, const struct finding *findings)
{
    for (const struct finding *finding = findings; finding; finding = finding->next)
        if (finding->kind != FINDING_HAZARD && episodes_is_news(&process->episodes, finding))
            return true;
    return false;
}

static struct finding *judge(struct process *process, struct look_context *look, int64_t elapsed_ms)
{
    struct criteria criteria = {look->stall_ms, look->thorough};
    if (!is_ripe(look, elapsed_ms)) {
        /* Only a proof can come this early, and it needs stacks only to be shown. */
        struct finding *findings = verdict_findings(look->snapshot, criteria);
        if (!has_news(process, findings))
            return findings;
    }
    evidence_waits(process->evidence, look);
    return verdict_findings(look->snapshot, criteria);
}

static void report(struct process *process, struct look_context *look, struct finding *findings)
{
    episodes_review(&process->episodes, &process->clocks, findings);
    for (struct finding *finding = findings; finding; finding = finding->next) {
        if (!episodes_is_news(&process->episodes, finding))
            continue;
        clocks_add_timeline(&process->clocks, &look->snapshot->arena, finding);
        episodes_report(&process->episodes, finding, look, process->evidence,
                        process->clocks.now_ms);
    }
}

static int64_t youngest_stall_ms(const struct process *process, const struct snapshot *snapshot)
{
    int64_t youngest = -1;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        int64_t age = clocks_stalled_ms(&process->clocks, pool->id);
        /* One look may catch a poller awake. */
        if (age < 0 && process->looks < FIRST_LOOKS && !pool_count(pool, ACTIVITY_IDLE))
            youngest = pool->queued != 0 ? 0 : youngest;
        if (age < 0 || (pool->queued == 0 && !pool->must_not_block) ||
            (process->settings->asked && clocks_keeps_moving(&process->clocks, pool->id)))
            continue;
        if (pool->queued > 0)
            age = pool->starved_ms;
        youngest = youngest < 0 ? age : MIN(youngest, age);
    }
    return youngest;
}

static void examine(struct process *process, struct look_context *look, int64_t elapsed_ms)
{
    struct snapshot *snapshot = look->snapshot;
    pulses_take(&process->pulses, look, process->evidence, elapsed_ms);
    /* Nothing moves in a stopped process, and that is no fault of its pools. */
    if (target_is_live(process->target) && is_stopped(snapshot)) {
        if (look->thorough)
            snapshot_add_caveat(snapshot, "it is stopped; continue it and look again", true);
        process->youngest_stall_ms = -1;
        return;
    }
    evidence_pools(process->evidence, look);
    clocks_advance(&process->clocks, snapshot, &process->pulses, elapsed_ms);
    process->youngest_stall_ms = youngest_stall_ms(process, snapshot);
    report(process, look, judge(process, look, elapsed_ms));
    if (process->listener->overview)
        process->listener->overview(process->listener->context, verdict_overview(snapshot));
}

/* With no threads left to see, only the hazards in the record can be judged. */
static void examine_remains(struct process *process, struct look_context *look)
{
    evidence_pools(process->evidence, look);
    struct criteria criteria = {.stall_ms = look->stall_ms};
    for (struct finding *finding = verdict_findings(look->snapshot, criteria); finding;
         finding = finding->next)
        episodes_report(&process->episodes, finding, look, process->evidence, 0);
}

void look_at(struct process *process, bool asked, int64_t elapsed_ms)
{
    struct snapshot snapshot;
    struct look_context look = begin_look(process, &snapshot, asked && !process->gone);
    struct error error;
    if (process->gone)
        examine_remains(process, &look);
    else if (target_list_threads(process->target, &snapshot, &error))
        examine(process, &look, elapsed_ms);
    else if (!process_has_exited(process))
        snapshot_add_caveat(&snapshot, error.message, true);
    end_look(process, &look);
}
