#include "watch/process.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "judge/diagnosis.h"
#include "watch/look.h"

#include <libiberty/libiberty.h>

enum {
    GLANCE_MS = 50,
    SLOWEST_GLANCE_MS = 400,
    STALL_LOOK_MS = 200,   /* while a stall clock runs */
    ROUTINE_LOOK_MS = 250, /* for pools that only a look can show */
    LAZY_LOOK_MS = 1000,
    SLOWEST_SOURCES_MS = 8000,
    FIRST_LOOKS = 2,  /* it takes two to see that a thread stands still, or that it computes */
    MOST_RETAKES = 4, /* of a look that was inconclusive */
    /* Work is followed by a pause so many times as long, to keep the watcher's CPU use down. */
    CALM_LOOK_PAUSE = 200,
    CALM_PAUSE = 100,
    ROUTINE_PAUSE = 20,
    URGENT_PAUSE = 3,
    /* A glance later than this was held up by a stop or a suspend, which must not count. */
    LATENESS_MS = 250,
};
#define NEVER INT64_MAX

static uint64_t recorded_progress(const void *context, pid_t inner_tid)
{
    const struct process *process = context;
    return evidence_headway(process->evidence, inner_tid);
}

static struct process *create(pid_t pid, int pidfd, const struct watch_settings *settings,
                              const struct watch_listener *listener)
{
    struct process *process = xmalloc(sizeof *process);
    int64_t now = monotonic_ms();
    *process = (struct process){
        .pid = pid,
        .pidfd = pidfd,
        .settings = settings,
        .listener = listener,
        .access = {.mem_fd = -1, .maps_fd = -1},
        .clocks = {.stall_ms = settings->stall_ms},
        .episodes = {listener, recorded_progress, process},
        .watched_since_ms = now,
        .due_ms = now,
        .glanced_ms = now,
        .sources_due_ms = now,
        .sources_pause_ms = ROUTINE_LOOK_MS,
        .outlook = {.youngest_stall_ms = -1},
    };
    arena_init(&process->memory);
    return process;
}

static void set_target(struct process *process, struct target *target)
{
    process->target = target;
    process->stacks = stacks_open(target, process->settings->debug_dirs);
}

struct process *process_register(pid_t pid, int pidfd, struct reader *reader,
                                 struct live_access access, const struct watch_settings *settings,
                                 const struct watch_listener *listener)
{
    struct process *process = create(pid, pidfd, settings, listener);
    process->registered = true;
    process->reader = reader;
    process->access = access;
    process->evidence = evidence_create(reader);
    /* Most processes are over before this, and cost no more than their registration. */
    process->due_ms += GLANCE_MS;
    process->sources_due_ms += ROUTINE_LOOK_MS;
    return process;
}

struct process *process_adopt(struct target *target, int pidfd,
                              const struct watch_settings *settings,
                              const struct watch_listener *listener)
{
    struct process *process = create(target_pid(target), pidfd, settings, listener);
    set_target(process, target);
    process->reader = reader_find(target);
    process->evidence = evidence_create(process->reader);
    return process;
}

static void close_target(struct process *process)
{
    if (process->target) {
        stacks_close(process->stacks);
        target_close(process->target);
    }
    process->target = NULL;
}

void process_destroy(struct process *process)
{
    episodes_deinit(&process->episodes);
    clocks_deinit(&process->clocks);
    listener_loop_deinit(&process->listener_loop);
    acceptor_deinit(&process->acceptor);
    id_table_clear(&process->childless, NULL);
    evidence_destroy(process->evidence);
    reader_close(process->reader);
    close_target(process);
    scoped_close(&process->access.mem_fd);
    scoped_close(&process->access.maps_fd);
    scoped_close(&process->pidfd);
    arena_deinit(&process->memory);
    free(process);
}

static bool open_target(struct process *process)
{
    if (process->target || process->gone)
        return !process->gone;
    struct live_access access = {take_fd(&process->access.mem_fd),
                                 take_fd(&process->access.maps_fd), process->settings->ptrace};
    struct error error;
    struct target *target = target_open_live(process->pid, access, &error);
    if (target)
        set_target(process, target);
    else if (!process_has_exited(process))
        tell_caveat(process, error.message, true);
    process->gone = !target;
    return target != NULL;
}

/* The new program registers by itself if it makes a thread. */
static bool has_executed(struct process *process)
{
    uint64_t magic = 0;
    bool was_mapped = process->record_mapped;
    if (process->registered)
        target_read(process->target, reader_header(process->reader)->address, &magic, sizeof magic);
    process->record_mapped = magic == RECORD_MAGIC;
    return was_mapped && !process->record_mapped;
}

static void seek_sources(struct process *process, bool new_threads, int64_t now)
{
    /* A new thread is the first sign of a pool library that was loaded late. */
    if (new_threads) {
        process->sources_pause_ms = ROUTINE_LOOK_MS;
        process->sources_due_ms = MIN(process->sources_due_ms, now + LAZY_LOOK_MS);
    }
    if (now < process->sources_due_ms)
        return;
    look_for_sources(process);
    process->sources_due_ms = now + process->sources_pause_ms;
    process->sources_pause_ms = MIN(2 * process->sources_pause_ms, SLOWEST_SOURCES_MS);
}

static int64_t look_interval_ms(const struct process *process, struct glance glance)
{
    const struct watch_settings *settings = process->settings;
    const struct outlook *outlook = &process->outlook;
    int64_t urgent = MAX(URGENT_PAUSE * process->look_cost_ms, GLANCE_MS);
    int64_t routine = MIN(ROUTINE_PAUSE * process->look_cost_ms, 4 * LAZY_LOOK_MS);
    int64_t stalled_ms = outlook->youngest_stall_ms;
    bool settled = stalled_ms > 2 * settings->stall_ms + LAZY_LOOK_MS;

    /* The cost of the first looks is that of loading symbols, and is no reason to pause. */
    if (settings->asked && process->looks < FIRST_LOOKS)
        return PROOF_QUIET_MS;
    if (process->depth.wants_report || process->acceptor.wants_report ||
        process->depth.expects_proof || (glance.worth_a_look && !outlook->strained) ||
        (glance.provable && !process->episodes.open && stalled_ms < LAZY_LOOK_MS))
        return urgent;
    if (stalled_ms >= 0 && stalled_ms < settings->stall_ms && !process->episodes.open)
        return MAX(urgent, MIN(STALL_LOOK_MS, settings->stall_ms - stalled_ms));
    /* Looks at a costly process are seconds apart, and two of them must not make a recovery. */
    if (episodes_may_be_ending(&process->episodes))
        return MAX(urgent, STALL_LOOK_MS);
    if (glance.hazards || settings->asked || outlook->undecided || process->acceptor.undecided ||
        (!settled && !process->episodes.open && (glance.stalling || stalled_ms >= 0)))
        return MAX(urgent, MIN(STALL_LOOK_MS, MAX(settings->stall_ms / 4, GLANCE_MS)));
    if (process->has_sources || !process->registered || process->episodes.open)
        return MAX(routine, ROUTINE_LOOK_MS);
    if (glance.stalling || stalled_ms >= 0 || outlook->strained || process->listener->overview)
        return MAX(routine, LAZY_LOOK_MS);
    /* A lock cycle, a slow pool and waiting clients leave no sign in the record. */
    if (process->glanced_ms - process->watched_since_ms < LAZY_LOOK_MS)
        return NEVER;
    return MAX(CALM_LOOK_PAUSE * process->look_cost_ms, LAZY_LOOK_MS);
}

static struct glance take_glance(struct process *process, int64_t now)
{
    int64_t expected_ms = MAX(process->due_ms, process->glanced_ms);
    process->unseen_ms += MIN(now, expected_ms + LATENESS_MS) - process->glanced_ms;
    process->glanced_ms = now;
    struct glance glance = evidence_glance(process->evidence, now);
    if (glance.damaged && process->registered)
        tell_caveat(process, "its record is damaged", true);
    if (glance.overflow)
        tell_caveat(process, glance.overflow, true);
    return glance;
}

static enum news take_one_look(struct process *process, struct look_request request)
{
    int64_t start = monotonic_ms();
    request.elapsed_ms = process->unseen_ms;
    enum news news = look_at(process, request);
    process->unseen_ms = 0;
    process->looks++;
    process->looked_ms = start;
    /* The first looks load symbols, which says nothing about the next. */
    int64_t cost = monotonic_ms() - start;
    process->look_cost_ms = MIN(cost, 2 * process->look_cost_ms + 1);
    return news;
}

/* What a look finds without stacks is looked at again with them, at once. */
static void take_look(struct process *process, struct look_request request)
{
    struct depth *depth = &process->depth;
    request.for_report |= depth->wants_report || process->acceptor.wants_report;
    enum news news = take_one_look(process, request);
    /* A look that is asked for a report may be the last. */
    for (int again = 0;
         request.for_report && process->outlook.is_inconclusive && again < MOST_RETAKES; again++) {
        take_glance(process, monotonic_ms());
        news = take_one_look(process, request);
    }
    if (news == NEWS_NEEDS_STACKS && depth_allows_report(depth, process->clocks.now_ms)) {
        take_glance(process, monotonic_ms());
        request.for_report = depth->wants_report = true;
        news = take_one_look(process, request);
    }
    depth_note_news(depth, news, process->clocks.now_ms);
}

static struct look_request request_of(const struct process *process, bool asked)
{
    return (struct look_request){
        .thorough = asked,
        .suspects = asked,
        .for_report = asked && !process->settings->stall_ms,
    };
}

void process_tend(struct process *process)
{
    int64_t start_us = monotonic_us(), now = start_us / 1000;
    struct glance glance = take_glance(process, now);
    int64_t pause_ms = CALM_PAUSE * (monotonic_us() - start_us) / 1000;
    if (!open_target(process))
        return;
    bool look = now + GLANCE_MS / 2 - process->looked_ms >= look_interval_ms(process, glance) ||
                (!process->looks && !process->registered);
    if ((look || now >= process->sources_due_ms) && has_executed(process)) {
        process->gone = true;
        return;
    }
    /* A runtime must have claimed its threads before anything is inferred from their calls. */
    if (look && !process->looks)
        process->sources_due_ms = now;
    seek_sources(process, glance.new_threads, now);
    if (look)
        take_look(process, request_of(process, process->settings->asked));
    process->due_ms = MAX(now + MIN(MAX(pause_ms, GLANCE_MS), SLOWEST_GLANCE_MS), monotonic_ms());
}

void process_look_now(struct process *process, bool asked)
{
    take_glance(process, monotonic_ms());
    if (!open_target(process))
        return;
    look_for_sources(process);
    struct look_request request = request_of(process, asked);
    request.for_report = asked;
    take_look(process, request);
}

bool process_is_undecided(const struct process *process)
{
    return process->looks < FIRST_LOOKS || process->outlook.undecided ||
           process->depth.wants_report || process->acceptor.undecided;
}

static void open_remains(struct process *process)
{
    SCOPED_FREE char *maps = xcalloc(1, RECORD_MAPS_BYTES + 1);
    reader_copy(process->reader, offsetof(struct record, maps), maps, RECORD_MAPS_BYTES);
    struct target *remains = target_open_remains(process->pid, maps, NULL);
    if (remains)
        set_target(process, remains);
}

void process_conclude(struct process *process)
{
    process->gone = true;
    struct glance glance =
        process->registered ? take_glance(process, monotonic_ms()) : (struct glance){0};
    episodes_conclude(&process->episodes, process->clocks.now_ms + process->unseen_ms);
    if (glance.hazards && !process->target)
        open_remains(process);
    if (glance.hazards && process->target)
        look_at(process, (struct look_request){0});
}
