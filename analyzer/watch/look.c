#include "watch/look.h"

#include "base/clock.h"
#include "base/macros.h"
#include "capture/target/clients.h"
#include "capture/threads/children.h"
#include "judge/verdict.h"

#include <string.h>
#include <utlist.h>

enum { MOST_CAVEATS = 32 };
enum { ROUTINE_BUDGET_US = 150000, THOROUGH_BUDGET_US = 3000000 };
/* For each stage of a look to wait for pollers in all. */
enum { ROUTINE_PATIENCE_US = 3000, THOROUGH_PATIENCE_US = 200000 };

static const char *program_of(const struct process *process)
{
    if (process->target && target_is_live(process->target))
        return target_program(process->target);
    return process->reader ? reader_header(process->reader)->program
                           : target_program(process->target);
}

static void tell(struct process *process, const char *text, bool blind, bool threads_seen)
{
    int count = 0;
    struct caveat *caveat;
    DL_FOREACH(process->told, caveat)
        if (strcmp(caveat->text, text) == 0 || ++count == MOST_CAVEATS)
            return;
    caveat = ARENA_NEW(&process->memory, struct caveat);
    caveat->text = arena_strdup(&process->memory, text);
    caveat->blind = blind;
    caveat->threads_seen = threads_seen;
    DL_APPEND(process->told, caveat);
    if (process->listener->caveat)
        process->listener->caveat(process->listener->context, process->pid, program_of(process),
                                  caveat);
}

void tell_caveat(struct process *process, const char *text, bool blind)
{
    tell(process, text, blind, false);
}

static struct look_context begin_look(struct process *process, struct snapshot *snapshot,
                                      bool thorough)
{
    snapshot_init(snapshot, process->pid, program_of(process));
    return (struct look_context){process->target,
                                 process->stacks,
                                 snapshot,
                                 thorough,
                                 .goes_deep = thorough,
                                 .budget_us = thorough ? THOROUGH_BUDGET_US : ROUTINE_BUDGET_US,
                                 .stall_ms = process->settings->stall_ms};
}

static void end_look(struct process *process, struct look_context *look)
{
    for (const struct caveat *caveat = look->snapshot->caveats; caveat; caveat = caveat->next)
        tell(process, caveat->text, caveat->blind, caveat->threads_seen);
    if (stacks_trouble(process->stacks))
        tell_caveat(process, stacks_trouble(process->stacks), true);
    snapshot_deinit(look->snapshot);
    stacks_trim(process->stacks);
}

/* What a source cannot read leaves the threads and the clients in view. */
static void soften_caveats(struct snapshot *snapshot)
{
    for (struct caveat *caveat = snapshot->caveats; caveat; caveat = caveat->next)
        caveat->threads_seen = true;
}

void look_for_sources(struct process *process)
{
    struct snapshot snapshot;
    struct look_context look = begin_look(process, &snapshot, process->settings->asked);
    process->has_sources = evidence_open_sources(process->evidence, &look);
    soften_caveats(&snapshot);
    end_look(process, &look);
}

static bool is_stopped(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->kernel.state == RUN_STOPPED)
            return true;
    return false;
}

static void note_unread_runtime(struct snapshot *snapshot)
{
    if (snapshot->clients && snapshot->unread_runtime)
        snapshot_add_caveat(snapshot,
                            arena_printf(&snapshot->arena,
                                         "%s's own stacks and queues cannot be read; only its "
                                         "threads and its waiting clients are watched",
                                         snapshot->unread_runtime),
                            true);
}

static void gather(struct process *process, struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    target_read_clients(process->target, snapshot);
    evidence_pools(process->evidence, look);
    note_unread_runtime(snapshot);
    listener_loop_add(&process->listener_loop, look);
    children_credit_parents(&process->childless, look);
    soften_caveats(snapshot);
}

/* Its clients wait for all the processes that share its listener, and are judged with those. */
static struct finding *drop_shared(const struct acceptor *acceptor, struct finding *findings)
{
    struct finding *finding, *next;
    DL_FOREACH_SAFE(findings, finding, next)
        if (acceptor->is_covered ? finding->kind != FINDING_HAZARD
                                 : finding->cause == CAUSE_CLIENTS)
            DL_DELETE(findings, finding);
    return findings;
}

static void tell_overview(const struct process *process, struct snapshot *snapshot)
{
    if (!process->listener->overview)
        return;
    struct overview *overview = verdict_overview(snapshot);
    if (process->acceptor.pool) {
        struct party *party = ARENA_NEW(&snapshot->arena, struct party);
        *party = *process->acceptor.pool;
        DL_PREPEND(overview->parties, party);
    }
    process->listener->overview(process->listener->context, overview);
}

static void renew_patience(const struct look_context *look)
{
    bool is_awaited = look->thorough || look->snapshot->for_report;
    target_set_patience(look->target, is_awaited ? THOROUGH_PATIENCE_US : ROUTINE_PATIENCE_US);
}

static enum news examine(struct process *process, struct look_context *look,
                         struct look_request request)
{
    struct snapshot *snapshot = look->snapshot;
    snapshot->for_report = request.for_report;
    look->goes_deep |= request.for_report;
    renew_patience(look);
    evidence_threads(process->evidence, look, request.elapsed_ms);
    /* Nothing moves in a stopped process, and that is no fault of its pools. */
    if (target_is_live(process->target) && is_stopped(snapshot)) {
        if (look->thorough)
            snapshot_add_caveat(snapshot, "it is stopped; continue it and look again", true);
        process->outlook = (struct outlook){.youngest_stall_ms = -1};
        process->depth.expects_proof = process->acceptor.present = false;
        process->clocks.now_ms += request.elapsed_ms;
        return NEWS_NONE;
    }
    renew_patience(look);
    gather(process, look);
    clocks_advance(&process->clocks, snapshot, request.elapsed_ms);
    enum depth_choice depth = depth_choose(&process->depth, look, request.elapsed_ms);
    renew_patience(look);
    if (depth != DEPTH_POOLS)
        evidence_waits(process->evidence, look);
    acceptor_note(&process->acceptor, look);

    struct finding *findings =
        verdict_findings(snapshot, (struct criteria){look->stall_ms, request.suspects});
    if (process->acceptor.is_pooled)
        findings = drop_shared(&process->acceptor, findings);
    enum news news =
        episodes_update(&process->episodes, &process->clocks, snapshot, findings, unix_ms());
    process->outlook = outlook_of(&process->clocks, &process->episodes, snapshot, request.suspects);
    process->outlook.undecided |= news == NEWS_NEEDS_STACKS;
    tell_overview(process, snapshot);
    return depth == DEPTH_STACKS && news == NEWS_NONE ? NEWS_NEEDS_STACKS : news;
}

/* With no threads left to see, only the hazards in the record can be judged. */
static void examine_remains(struct process *process, struct look_context *look)
{
    evidence_pools(process->evidence, look);
    struct finding *hazards =
        verdict_findings(look->snapshot, (struct criteria){look->stall_ms, false});
    struct episodes none_open = {.listener = process->listener};
    episodes_update(&none_open, &process->clocks, look->snapshot, hazards, unix_ms());
}

enum news look_at(struct process *process, struct look_request request)
{
    struct snapshot snapshot;
    struct look_context look = begin_look(process, &snapshot, request.thorough && !process->gone);
    struct error error;
    enum news news = NEWS_NONE;
    if (process->gone)
        examine_remains(process, &look);
    else if (target_list_threads(process->target, &snapshot, &error))
        news = examine(process, &look, request);
    else if (!process_has_exited(process))
        snapshot_add_caveat(&snapshot, error.message, true);
    end_look(process, &look);
    return news;
}
