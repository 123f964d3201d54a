#include "capture/pools/native/backlog.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/dryrun/resume.h"

enum {
    /* Workers with queues of their own are counted in turn, so many at a time. */
    WORKERS_A_COUNT = 4,
    MOST_TESTED = 32, /* for sharing a queue; of more workers, that is a sample */
    /* Enough if they all agree, since a pool's threads are as a rule started one after another. */
    FEW_TESTED = 8,
    /* Between counts: saturation is judged by how the queue changes within seconds. */
    SHORTEST_PAUSE_MS = 200,
    LONGEST_BUSY_PAUSE_MS = 800,
    LONGEST_PAUSE_MS = 4000,
    /* Counting may take one part in so many of the time. */
    BACKLOG_SHARE = 20,
    EMPTY_SHARE = 200,
};

struct count {
    struct backlogs *backlogs;
    struct workers *workers;
    struct dry_run *dry;
    const struct group *group;
    struct backlog *backlog;
    size_t blocked, idle;
    bool any_computes;
    int64_t now_ms;
};

void backlogs_begin_look(struct backlogs *backlogs)
{
    backlogs->looks++;
    id_table_sweep(&backlogs->by_pool, NULL);
}

static bool is_blocked(const struct worker *worker)
{
    return worker->site && worker->placement.dispatch;
}

static bool is_all_blocked(const struct count *count)
{
    return count->blocked == count->group->count;
}

/* Beside idle siblings, work waits only for a worker that has a queue of its own, and has been
 * blocked for a while. A lone thread is worth counting only if it looks like a worker. */
static bool is_worth_counting(const struct count *count, const struct worker *worker)
{
    const struct look_context *look = count->dry->look;
    const struct group *group = count->group;
    if (!is_blocked(worker))
        return false;
    if (look->thorough && !count->backlog->was_counted)
        return true;
    if (count->any_computes)
        return false;
    if (group->count == 1 && !group->loop->has_had_queue)
        return worker->site->calls_from_loop && !worker->has_moved;
    return is_all_blocked(count) || count->now_ms - worker->moved_ms >= look->stall_ms / 4;
}

static bool is_due(const struct count *count)
{
    const struct backlog *backlog = count->backlog;
    bool has_work = backlog->queued > 0;
    const struct look_context *look = count->dry->look;
    if (!backlog->was_counted || (look->snapshot->for_report && (has_work || look->thorough)))
        return true;
    int64_t stall_ms = look->stall_ms;
    int64_t age_ms = count->now_ms - (has_work ? backlog->since_ms : backlog->moved_ms);
    if (!has_work && age_ms > 2 * stall_ms && count->now_ms < count->backlogs->recheck_due_ms)
        return false;
    int64_t longest = has_work && backlog->is_stale ? LONGEST_BUSY_PAUSE_MS : LONGEST_PAUSE_MS;
    int64_t shortest = MIN(SHORTEST_PAUSE_MS, stall_ms / 4);
    int64_t pause_ms =
        MAX(MIN(MAX(age_ms / 4, shortest), longest), BACKLOG_SHARE * backlog->cost_ms);
    return count->now_ms - backlog->counted_ms >= pause_ms;
}

/* A test that caught a worker on the move may have split its pool. Both halves idle alike. */
static bool needs_test(const struct worker *other, const struct worker *worker)
{
    if (other == worker || !is_blocked(other) || other->placement.loop != worker->placement.loop)
        return false;
    return !other->was_tested || (other->group != worker->group && other->idle_object &&
                                  other->idle_object == worker->idle_object);
}

struct sharing_test {
    struct worker *others[MOST_TESTED];
    enum sharing answers[MOST_TESTED];
    size_t count, sharers;
};

/* Of `total` workers, so many that are evenly spaced. */
static struct sharing_test test_sample(struct dry_run *dry, struct guest *guest,
                                       const struct queue_sample *sample,
                                       struct worker *const *workers, size_t total, size_t wanted)
{
    struct sharing_test test = {0};
    for (size_t i = 0; i < wanted; i++) {
        struct worker *other = workers[wanted > 1 ? i * (total - 1) / (wanted - 1) : 0];
        struct guest *theirs = guest_of(dry, other->thread);
        if (!theirs)
            continue;
        test.others[test.count] = other;
        test.answers[test.count] = queue_test_sharing(dry, guest, sample, theirs);
        test.sharers += test.answers[test.count++] == SHARING_SAME_QUEUE;
    }
    return test;
}

static struct sharing_test test_untested(const struct count *count, const struct worker *worker,
                                         struct guest *guest, const struct queue_sample *sample)
{
    struct workers *workers = count->workers;
    struct worker **untested =
        ARENA_ARRAY(&count->dry->look->snapshot->arena, struct worker *, workers->count);
    size_t total = 0;
    FOR_EACH(other, workers->all, workers->count)
        if (needs_test(*other, worker))
            untested[total++] = *other;
    if (total <= MOST_TESTED)
        return test_sample(count->dry, guest, sample, untested, total, total);
    /* The rest are grouped with their neighbours. */
    FOR_EACH(other, untested, total)
        (*other)->was_tested = true;
    struct sharing_test test = test_sample(count->dry, guest, sample, untested, total, FEW_TESTED);
    return test.sharers == FEW_TESTED
               ? test
               : test_sample(count->dry, guest, sample, untested, total, MOST_TESTED);
}

static void merge_queues(struct workers *workers, const struct worker *a, const struct worker *b)
{
    uint64_t kept = MIN(a->queue, b->queue), dropped = MAX(a->queue, b->queue);
    FOR_EACH(each, workers->all, workers->count)
        if ((*each)->placement.loop == a->placement.loop && (*each)->queue == dropped)
            (*each)->queue = kept;
}

/* Sorts the loop's blocked workers into those who share the worker's queue, and the rest. */
static bool test_sharing(const struct count *count, struct worker *worker, struct guest *guest,
                         const struct queue_sample *sample)
{
    struct sharing_test test = test_untested(count, worker, guest, sample);
    worker->queue = worker->group;
    if (!worker->placement.loop->first_idle_object)
        worker->placement.loop->first_idle_object = sample->idle_object;
    uint64_t elsewhere = 0;
    bool has_changed = false;
    for (size_t i = 0; i < test.count; i++) {
        struct worker *other = test.others[i];
        if (test.answers[i] == SHARING_SAME_QUEUE) {
            if (other->was_tested && other->queue && other->queue != worker->queue)
                merge_queues(count->workers, worker, other);
            other->queue = worker->queue;
            other->was_tested = worker->was_tested = true;
        } else if (test.answers[i] == SHARING_NONE && other->group == worker->group) {
            elsewhere = elsewhere ? elsewhere : hash_number(worker->queue, other->thread->tid);
            other->queue = elsewhere;
            other->was_tested = false;
        }
        has_changed |= other->queue && other->queue != other->group;
    }
    return has_changed || worker->queue != worker->group;
}

/* Much that is no pool works through a list on one thread. A pipe with one reader is meant to back
 * up, and a main thread that goes on to wait for other threads is not waiting for more work. */
static bool counts_alone(const struct count *count, const struct worker *worker,
                         const struct queue_sample *sample)
{
    bool is_main = worker->thread->tid == count->dry->look->snapshot->pid;
    bool is_event_loop = sample->idle_wait == GUEST_POLL || sample->idle_wait == GUEST_ACCEPT;
    return !sample->needs_sharing && !sample->fed_by_pipe && (!is_main || is_event_loop);
}

static void record_count(struct count *count, const struct queue_sample *sample, int64_t queued)
{
    struct backlog *backlog = count->backlog;
    bool has_run = false;
    FOR_EACH(member, count->group->members, count->group->count)
        has_run |= (*member)->thread->still_ms < count->now_ms - backlog->counted_ms;
    /* A task that a new worker took is not one that has ended. */
    int64_t added = MAX((int64_t)count->group->count - backlog->counted_workers, 0);
    bool has_new_head = !added && sample->first_task != backlog->first_task;
    bool was_taken =
        backlog->queued > 0 && !sample->more && !backlog->more &&
        (queued + added < backlog->queued || (queued == backlog->queued && has_new_head));
    backlog->counted_workers = (int64_t)count->group->count;
    backlog->has_moved |= has_run && was_taken;
    backlog->since_ms = backlog->queued > 0 ? backlog->since_ms : count->now_ms;
    backlog->queued = queued;
    backlog->more = queued && sample->more;
    backlog->first_task = sample->first_task;
    backlog->idle_object = sample->idle_object ?: backlog->idle_object;
    backlog->is_stale = false;
}

/* Each of the functions below returns true if who is in which pool has changed. */
static bool accept_tasks(struct count *count, struct worker *worker, struct guest *guest,
                         const struct queue_sample *sample)
{
    bool has_changed = test_sharing(count, worker, guest, sample);
    bool counts = counts_alone(count, worker, sample);
    FOR_EACH(member, count->group->members, count->group->count)
        counts |= (*member)->was_tested;
    if (counts)
        loops_learn(&count->workers->loops, worker->site, sample);
    record_count(count, sample, counts ? sample->queued : 0);
    return has_changed;
}

/* Its task may itself be the loop of another pool. */
static bool finds_nested_queue(struct count *count, struct worker *worker)
{
    if (worker->has_moved)
        return false;
    struct queue_sample nested = workers_search(count->workers, count->dry, worker);
    return nested.queued && nested.dispatch != worker->placement.dispatch;
}

/* A pool that is over its limit sends a worker elsewhere when its task ends, past a queue that may
 * be full. No worker has moved since tasks were seen there, so those are not gone. */
static bool passes_queue_by(const struct count *count, const struct queue_sample *sample)
{
    uint64_t usual = count->group->loop->idle_call;
    return count->backlog->queued > 0 && !count->backlog->is_stale && !sample->queued &&
           sample->idles && usual && sample->idle_call != usual;
}

static bool count_queue(struct count *count)
{
    const struct group *group = count->group;
    struct backlog *backlog = count->backlog;
    size_t tried = 0;
    for (size_t turn = 0; turn < group->count && tried < WORKERS_A_COUNT; turn++) {
        struct worker *worker = group->members[backlog->next_worker % group->count];
        struct guest *guest =
            is_worth_counting(count, worker) ? guest_of(count->dry, worker->thread) : NULL;
        struct queue_sample sample = {.is_inconclusive = true};
        if (guest)
            sample = queue_count(count->dry, guest, worker->placement.dispatch);
        if (passes_queue_by(count, &sample))
            return false;
        if (sample.queued || !sample.is_inconclusive) {
            tried++;
            backlog->was_counted = true;
            worker->idle_object = sample.idle_object ?: worker->idle_object;
            if (sample.queued)
                return accept_tasks(count, worker, guest, &sample);
            if (finds_nested_queue(count, worker))
                return true;
        }
        backlog->next_worker++;
    }
    if (tried)
        record_count(count, &(struct queue_sample){0}, 0);
    return tried && group->count > 1 && !group->loop->idles_on_futex;
}

/* Workers that wake from timeouts may be polling, or working through short or paced tasks. */
static void judge_wakes(struct count *count)
{
    struct backlog *backlog = count->backlog;
    const struct look_context *look = count->dry->look;
    bool any_woken = false;
    unsigned tried = 0;
    FOR_EACH(member, count->group->members, count->group->count) {
        struct thread *thread = (*member)->thread;
        if (!is_blocked(*member) || !thread->wait.expires || thread->still_ms)
            continue;
        any_woken = true;
        if (count->now_ms < backlog->outlook_due_ms || tried++ >= WORKERS_A_COUNT ||
            !dry_run_has_budget(count->dry))
            break;
        /* The copy of a thread that keeps waking may be torn, and then tells nothing new. */
        struct guest *guest = guest_of(count->dry, thread);
        enum wait_outlook outlook = guest ? wait_outlook(count->dry, guest) : OUTLOOK_UNKNOWN;
        backlog->may_pace = outlook == OUTLOOK_UNKNOWN && !backlog->outlook_due_ms;
        if (outlook == OUTLOOK_UNKNOWN)
            continue;
        backlog->wakes_are_progress = outlook == OUTLOOK_ENDS_SOON || outlook == OUTLOOK_STEPS;
        backlog->outlook_due_ms =
            count->now_ms + MAX(look->stall_ms / 2, (count->now_ms - backlog->since_ms) / 4) + 1;
    }
    backlog->has_moved = any_woken && backlog->wakes_are_progress;
}

/* An idle sibling may have a queue of its own, or be of another pool. But one that has short tasks
 * from this queue may also be caught idle in every look, just before it takes the next. */
static bool idles_at_queue(const struct worker *worker, const struct backlog *backlog)
{
    return worker->was_tested ||
           (worker->idle_object && worker->idle_object == backlog->idle_object);
}

bool backlog_update(struct backlogs *backlogs, struct workers *workers, struct dry_run *dry,
                    const struct group *group)
{
    struct backlog *backlog = ID_TABLE_GET(&backlogs->by_pool, group->id, struct backlog);
    if (backlog->look == backlogs->looks)
        return false;
    bool is_new = !backlog->look;
    backlog->look = backlogs->looks;
    backlog->has_moved = false;
    struct count count = {backlogs, workers, dry, group, backlog, .now_ms = dry->threads->now_ms};
    bool any_has_got_on = false, any_worth_counting = false;
    FOR_EACH(member, group->members, group->count) {
        enum activity activity = worker_activity(*member);
        count.blocked += activity == ACTIVITY_BLOCKED;
        count.idle += activity == ACTIVITY_IDLE;
        count.any_computes |= (*member)->thread->computes;
        any_has_got_on |= (*member)->has_got_on &&
                          (activity != ACTIVITY_IDLE || idles_at_queue(*member, backlog));
    }
    FOR_EACH(member, group->members, group->count)
        any_worth_counting |= is_worth_counting(&count, *member);
    backlog->has_moved = any_has_got_on;
    backlog->is_stale |= any_has_got_on || !count.blocked;
    if (is_new || (backlog->is_stale && !any_worth_counting))
        backlog->queued = count.idle ? 0 : QUEUE_UNKNOWN;

    bool has_changed = false;
    if (any_worth_counting && (is_due(&count) || backlog->queued == QUEUE_UNKNOWN) &&
        dry_run_has_budget(dry)) {
        int64_t spent_us = dry->sandbox.spent_us;
        has_changed = count_queue(&count);
        backlog->counted_ms = count.now_ms;
        backlog->cost_ms = (dry->sandbox.spent_us - spent_us) / 1000;
        if (backlog->queued <= 0)
            backlogs->recheck_due_ms = count.now_ms + EMPTY_SHARE * backlog->cost_ms;
    }
    if (!backlog->has_moved && backlog->queued > 0 && !is_new)
        judge_wakes(&count);
    backlog->progress += backlog->has_moved;
    backlog->moved_ms = backlog->has_moved || is_new ? count.now_ms : backlog->moved_ms;
    return has_changed;
}
