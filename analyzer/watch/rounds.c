#include "watch/rounds.h"

#include "base/clock.h"
#include "base/fiber.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "judge/judge.h"
#include "judge/parties.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

enum {
    /* In a row, for a report: each takes a wait one process further, or asks a question again. */
    MOST_PASSES = 8,
    MOST_UNREADABLE = 1024,
    MOST_LISTENERS = 1 << 16, /* then they are forgotten, and the next rounds show them again */
    NEWCOMERS = 0,            /* a circle */
};

/* One circle's turn, which may take several passes. */
struct round_task {
    struct rounds *rounds;
    struct process *first;
    struct look_plan least;
    struct fiber *fiber;
    struct process **members;
    size_t count;
    struct outlook outlook; /* of the last pass, without the pointers */
};

static uint64_t recorded_progress(const void *rounds, pid_t pid, pid_t inner_tid)
{
    const struct process *process = rounds_find(rounds, pid);
    return process ? evidence_headway(process->evidence, inner_tid) : 0;
}

void rounds_init(struct rounds *rounds, const struct watch_settings *settings,
                 const struct watch_listener *listener)
{
    *rounds = (struct rounds){settings, listener,
                              .episodes = {listener, recorded_progress, .context = rounds}};
    schedule_init(&rounds->schedule, settings);
    recorder_init(&rounds->recorder, settings->recording);
}

void rounds_deinit(struct rounds *rounds)
{
    struct process *process, *next;
    DL_FOREACH_SAFE(rounds->processes, process, next)
        process_destroy(process);
    id_table_clear(&rounds->by_pid, NULL);
    id_table_clear(&rounds->by_listener, NULL);
    id_table_clear(&rounds->unreadable, NULL);
    clocks_deinit(&rounds->clocks);
    episodes_deinit(&rounds->episodes);
    recorder_deinit(&rounds->recorder);
}

struct process *rounds_find(const struct rounds *rounds, pid_t pid)
{
    struct process **process = id_table_find(&rounds->by_pid, pid);
    return process ? *process : NULL;
}

void rounds_admit(struct rounds *rounds, struct process *process)
{
    /* Those that are adopted before the next round may be the workers of one server. */
    bool is_newcomer = process->target && !process->registered && !process->is_witness;
    process->circle = is_newcomer ? NEWCOMERS : ++rounds->circles;
    DL_APPEND(rounds->processes, process);
    *ID_TABLE_GET(&rounds->by_pid, process->pid, struct process *) = process;
    process->pace.looked_at_ms = schedule_tick(&rounds->schedule);
}

/* Takes in the processes of the circle that no other round has. */
static void gather(struct round_task *task)
{
    task->members = xrealloc(task->members, id_table_count(&task->rounds->by_pid) * sizeof(void *));
    for (struct process *each = task->rounds->processes; each; each = each->next) {
        bool belongs = each == task->first || (each->circle == task->first->circle && !each->gone);
        if (belongs && !each->round) {
            each->round = task;
            task->members[task->count++] = each;
        }
    }
}

/* True if that brings in a process that the task lacks. */
static bool unite(struct round_task *task, const struct process *member, struct process *other)
{
    uint64_t dropped = other->circle, kept = member->circle;
    for (struct process *each = dropped == kept ? NULL : task->rounds->processes; each;
         each = each->next)
        each->circle = each->circle == dropped ? kept : each->circle;
    return !other->round && !other->gone;
}

/* Processes that serve one listener are judged together. */
static bool unite_by_listeners(struct round_task *task, struct process *member,
                               const struct snapshot *facts)
{
    struct rounds *rounds = task->rounds;
    bool lacks = false;
    if (id_table_count(&rounds->by_listener) > MOST_LISTENERS)
        id_table_clear(&rounds->by_listener, NULL);
    for (const struct waiting_clients *each = facts->clients; each; each = each->next) {
        pid_t *server = ID_TABLE_GET(&rounds->by_listener, each->inode, pid_t);
        struct process *other = rounds_find(rounds, *server);
        if (other && !other->gone && !other->is_witness)
            lacks |= !member->is_witness && unite(task, member, other);
        else
            *server = member->pid;
    }
    return lacks;
}

static struct process *call_witness(struct rounds *rounds, pid_t pid)
{
    const struct watch_settings *settings = rounds->settings;
    if (pid == getpid() || id_table_find(&rounds->unreadable, pid))
        return NULL;
    struct process *witness = !settings->keeps_to_tree || pid_is_within(pid, getpid())
                                  ? process_open(pid, settings, rounds->listener, NULL)
                                  : NULL;
    if (witness) {
        witness->is_witness = true;
        rounds_admit(rounds, witness);
    } else if (id_table_count(&rounds->unreadable) < MOST_UNREADABLE) {
        ID_TABLE_GET(&rounds->unreadable, pid, bool);
    } else {
        id_table_clear(&rounds->unreadable, NULL);
    }
    return witness;
}

/* A watcher that nobody has asked reads other programs only once it has something to report. */
static bool follow_ties(struct round_task *task, const struct verdict *verdict)
{
    struct rounds *rounds = task->rounds;
    const struct finding *worst = verdict->scene.findings;
    bool follows = rounds->settings->asked || (worst && worst->kind != FINDING_HAZARD) ||
                   episodes_in(&rounds->episodes, &verdict->scene).any;
    bool lacks = false;
    for (const struct tie *tie = verdict->outlook.ties; tie; tie = tie->next) {
        struct process *other = rounds_find(rounds, tie->to);
        if (!other && (follows || (tie->is_worker && pid_is_within(tie->to, tie->from))))
            other = call_witness(rounds, tie->to);
        if (!other)
            continue;
        other->tied_ms = rounds->schedule.watched_ms;
        lacks |= unite(task, rounds_find(rounds, tie->from), other);
    }
    return lacks;
}

static void capture(struct round_task *task, struct snapshot *snapshots, struct look_plan plan)
{
    struct schedule *schedule = &task->rounds->schedule;
    int64_t now_ms = schedule_tick(schedule);
    for (size_t i = 0; i < task->count; i++) {
        struct process *process = task->members[i];
        struct pace *pace = &process->pace;
        process_await_memory(process, true);
        if (pace->has_record && !pace->has_fresh_glance && !process->gone)
            pace_note_glance(schedule, pace, process_glance(process), pace->glance_us);
        pace->has_fresh_glance = false;
        if (pace_take_source_search(pace, true) || task->least.is_for_report)
            process_seek_sources(process);
        process_look(process, &snapshots[i], plan, now_ms - pace->looked_at_ms);
        pace->looked_at_ms = now_ms;
    }
}

static void tell_overviews(struct round_task *task, struct scene *scene)
{
    const struct watch_listener *listener = task->rounds->listener;
    for (size_t i = 0; i < task->count; i++) {
        const struct host *host = &scene->hosts[i];
        const struct queue *front = host->service ? host->service->front : NULL;
        task->members[i]->had_front |= front && front->host == host;
        task->members[i]->had_loop_in_front |=
            front && host->waiters->pool == front && host->waiters->thread->pool;
        if (listener->overview && !host->facts->is_witness && !host->facts->is_paused)
            listener->overview(listener->context, overview_of(scene, host));
    }
}

static void judge_and_tell(struct round_task *task, struct round *round, struct arena *arena,
                           struct round_result *result)
{
    struct rounds *rounds = task->rounds;
    struct verdict verdict;
    judge_round(&verdict, arena, &rounds->clocks, round);
    result->lacks_company = follow_ties(task, &verdict);
    round->is_complete = result->plan.is_for_report && !result->lacks_company;
    recorder_add(&rounds->recorder, round);
    result->news = episodes_update(&rounds->episodes, &verdict.scene);
    result->episodes = episodes_in(&rounds->episodes, &verdict.scene);
    result->outlook = verdict.outlook;
    tell_overviews(task, &verdict.scene);
    verdict_deinit(&verdict);
}

/* Returns whether another pass is to follow at once. */
static bool take_pass(struct round_task *task)
{
    struct rounds *rounds = task->rounds;
    struct schedule *schedule = &rounds->schedule;
    int64_t began_us = spent_cpu_us();
    gather(task);
    struct round_result result = {task->least, CALM_OUTLOOK, .began_ms = monotonic_ms(),
                                  .processes = task->count};
    FOR_EACH(member, task->members, task->count)
        if (!(*member)->is_witness)
            pace_plan(schedule, &(*member)->pace, &result.plan);

    SCOPED(arena_deinit) struct arena arena;
    arena_init(&arena);
    struct snapshot *snapshots = ARENA_ARRAY(&arena, struct snapshot, task->count);
    struct round round = {.now_ms = schedule_tick(schedule),
                          .unix_ms = unix_ms(),
                          .stall_ms = rounds->settings->stall_ms,
                          .is_asked = rounds->settings->asked || task->least.is_thorough,
                          .snapshots = ARENA_ARRAY(&arena, const struct snapshot *, task->count)};
    capture(task, snapshots, result.plan);
    /* What belongs together is worked out anew from what this pass shows. */
    FOR_EACH(member, task->members, task->count)
        (*member)->circle = ++rounds->circles;
    for (size_t i = 0; i < task->count; i++) {
        round.snapshots[round.count++] = &snapshots[i];
        result.lacks_company |= unite_by_listeners(task, task->members[i], &snapshots[i]);
    }
    /* A worker process says nothing of its pool without its siblings. */
    if (!result.lacks_company || task->first->gone)
        judge_and_tell(task, &round, &arena, &result);

    result.cost_us = spent_cpu_us() - began_us;
    bool again = false;
    FOR_EACH(member, task->members, task->count) {
        pace_note_round(schedule, &(*member)->pace, &result);
        again |= pace_wants_report_now(&(*member)->pace) && result.news != NEWS_NEEDS_SAMPLES;
    }
    FOR_EACH(snapshot, snapshots, task->count)
        snapshot_deinit(snapshot);
    schedule_expect(schedule, monotonic_ms());
    task->outlook = task->first->pace.outlook;
    /* A look that is asked for a report may be the last. */
    bool is_last = task->least.is_for_report || !rounds->settings->stall_ms;
    bool is_open =
        result.lacks_company || (result.outlook.has_doubt && !result.episodes.any_finding);
    return !task->first->gone && (again || (is_last && is_open));
}

static void take_passes(void *argument)
{
    struct round_task *task = argument;
    for (int pass = 1; take_pass(task) && pass < MOST_PASSES; pass++)
        FOR_EACH(member, task->members, task->count)
            if ((*member)->pace.wants_report || (*member)->pace.lacks_company)
                task->first = *member;
}

static struct outlook end_task(struct round_task *task)
{
    struct outlook outlook = task->outlook;
    FOR_EACH(member, task->members, task->count)
        (*member)->round = NULL;
    free(task->members);
    free(task);
    return outlook;
}

static struct round_task *new_task(struct rounds *rounds, struct process *process,
                                   struct look_plan least)
{
    struct round_task *task = xmalloc(sizeof *task);
    *task = (struct round_task){rounds, process, .least = least};
    return task;
}

void round_start(struct rounds *rounds, struct process *process)
{
    struct round_task *task = new_task(rounds, process, (struct look_plan){0});
    task->fiber = fiber_start(take_passes, task);
    if (!task->fiber)
        end_task(task);
}

void round_resume(struct process *process)
{
    struct round_task *task = process->round;
    task->fiber = fiber_resume(task->fiber);
    if (!task->fiber)
        end_task(task);
}

void round_finish(struct process *process)
{
    struct round_task *task = process->round;
    if (task) {
        fiber_finish(task->fiber);
        end_task(task);
    }
}

int round_awaited_fd(const struct process *process)
{
    return fiber_awaited_fd(process->round->fiber);
}

int64_t round_due_ms(const struct process *process)
{
    return fiber_due_ms(process->round->fiber);
}

struct outlook round_take(struct rounds *rounds, struct process *process, struct look_plan plan)
{
    round_finish(process);
    struct round_task *task = new_task(rounds, process, plan);
    take_passes(task);
    return end_task(task);
}

void rounds_drop(struct rounds *rounds, struct process *process)
{
    round_finish(process);
    process->gone = true;
    bool has_hazards = process->registered && process_glance(process).hazards;
    episodes_conclude(&rounds->episodes, process->pid, schedule_tick(&rounds->schedule));
    if (has_hazards) {
        process->circle = ++rounds->circles;
        round_take(rounds, process, (struct look_plan){0});
    }
    clocks_forget(&rounds->clocks, process->pid);
    pace_deinit(&rounds->schedule, &process->pace);
    id_table_remove(&rounds->by_pid, process->pid, NULL);
    DL_DELETE(rounds->processes, process);
}
