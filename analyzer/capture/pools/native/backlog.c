#include "capture/pools/native/backlog.h"

#include "base/macros.h"
#include "capture/pools/native/likeness.h"

enum {
    /* Workers with queues of their own are counted in turn, so many at a time. */
    WORKERS_A_COUNT = 4,
    /* Saturation is judged by how a queue changes within the stall time. */
    COUNTS_A_STALL = 10,
};

struct count {
    struct workers *workers;
    struct dry_run *dry;
    const struct group *group;
    struct backlog *backlog;
    int64_t now_ms;
    size_t blocked, idle;
    size_t apart; /* idle, while tasks wait that they do not take */
    bool any_computes;
    bool any_has_run,
        any_may_be_served; /* since the last count; the second in a wait for a futex */
    bool has_moved;        /* the pool, in this look */
    bool has_changed;      /* who is in which pool */
};

void backlogs_begin_look(struct id_table *backlogs)
{
    id_table_sweep(backlogs, NULL);
    ID_TABLE_FOR_EACH(struct backlog, backlog, backlogs)
        backlog->was_updated = false;
}

/* Beside idle siblings, work waits only for a worker that has a queue of its own, and has been
 * blocked for a while. A lone thread is worth counting only if it looks like a worker. */
static bool is_worth_counting(const struct count *count, const struct worker *worker)
{
    const struct look_context *look = count->dry->look;
    const struct group *group = count->group;
    if (!worker->site || !worker->placement.dispatch || group->loop->has_no_queue)
        return false;
    if (look->thorough && !count->backlog->was_counted)
        return true;
    if (count->any_computes)
        return false;
    if (group->count == 1 && !group->loop->has_had_queue)
        return worker->site->calls_from_loop && !worker->has_moved;
    return count->blocked + count->apart == group->count ||
           count->now_ms - worker->moved_ms >= look->stall_ms / 4;
}

/* Tasks come and go without the workers too, so no count is kept for ever. But the longer a pool
 * has stood still, the less it matters just how many there are. */
static bool is_due(const struct count *count)
{
    const struct backlog *backlog = count->backlog;
    const struct look_context *look = count->dry->look;
    if (!backlog->was_counted || backlog->is_unfinished ||
        (backlog->queued == QUEUE_UNKNOWN && !backlog->doubt))
        return true;
    /* A long queue would use up the budget that the proof of its deadlock needs. */
    if (backlog->queued >= FEW_TAKES && !backlog->is_stale && !count->any_has_run &&
        (!look->snapshot->for_report || (backlog->more && backlog->queued > FEW_TAKES)))
        return false;
    if (look->snapshot->for_report && (backlog->queued || look->thorough))
        return true;
    int64_t age_ms =
        count->now_ms - MAX(backlog->moved_ms, backlog->queued > 0 ? backlog->since_ms : 0);
    return count->now_ms - backlog->counted_ms >=
           MIN(MAX(age_ms / 4, look->stall_ms / COUNTS_A_STALL), 2 * look->stall_ms);
}

/* Tasks that wait alike leave the same stack, and then only the queue shows that they end. */
static bool was_task_taken(const struct count *count, const struct queue_sample *sample,
                           int64_t queued)
{
    const struct backlog *backlog = count->backlog;
    /* A task that a new worker took is not one that has ended. */
    int64_t added = MAX((int64_t)count->group->count - backlog->counted_workers, 0);
    bool is_exact = !sample->more && !backlog->more;
    /* In a stack of tasks, each arrival is a new head too. */
    bool has_new_head = !added && sample->first_task != backlog->first_task &&
                        (count->any_may_be_served || (is_exact && queued == backlog->queued));
    return count->any_has_run && backlog->queued > 0 &&
           (has_new_head || (is_exact && queued + added < backlog->queued));
}

static void record_count(struct count *count, const struct queue_sample *sample, int64_t queued)
{
    struct backlog *backlog = count->backlog;
    count->has_moved |= was_task_taken(count, sample, queued);
    backlog->counted_workers = (int64_t)count->group->count;
    backlog->since_ms = backlog->queued > 0 ? backlog->since_ms : count->now_ms;
    backlog->queued = queued;
    backlog->has_had_work = queued;
    backlog->more = queued && (sample->more || sample->doubt);
    backlog->is_batched = queued && !sample->queued;
    backlog->first_task = sample->first_task;
    backlog->idle_object = sample->idle_object ?: backlog->idle_object;
    backlog->is_stale = false;
    backlog->doubt = NULL;
    backlog->known_ms = count->now_ms;
}

/* Tasks that were seen are still there if no worker has moved, and an idle worker has found none.
 * A failure that may pass is asked again at once, until it has lasted for the stall time. */
static void record_failure(struct count *count, const char *doubt, bool may_pass)
{
    struct backlog *backlog = count->backlog;
    const struct look_context *look = count->dry->look;
    if (backlog->queued > 0 && !backlog->is_stale)
        return;
    backlog->queued = count->idle ? 0 : QUEUE_UNKNOWN;
    backlog->doubt = count->idle ? NULL : doubt;
    if (may_pass && !count->idle && count->now_ms - backlog->known_ms <= look->stall_ms) {
        backlog->is_unfinished = true;
        snapshot_add_doubt(look->snapshot, arena_printf(&look->snapshot->arena,
                                                        "a queue was not counted: %s", doubt));
    }
}

/* Much that is no pool works through a list on one thread. A pipe with one reader is meant to back
 * up, and a main thread that goes on to wait for other threads is not waiting for more work. */
static bool counts_alone(const struct count *count, const struct worker *worker,
                         const struct queue_sample *sample)
{
    bool is_main = worker->thread->tid == count->dry->look->snapshot->pid;
    bool is_event_loop = sample->idle_wait == GUEST_POLL || sample->idle_wait == GUEST_ACCEPT;
    return !sample->fed_by_pipe && (!is_main || is_event_loop);
}

static bool sort_members(struct count *count, struct worker *worker,
                         const struct queue_sample *sample)
{
    struct sorting sorting = members_sort(count->workers, count->dry, worker, sample);
    count->has_changed |= sorting.has_changed;
    return !sorting.is_unfinished;
}

/* The members are sorted first, since a long queue may use up the budget. */
static void accept_tasks(struct count *count, struct worker *worker, struct queue_sample sample)
{
    bool is_sorted = sample.is_over_limit || sort_members(count, worker, &sample);
    if (sample.is_brief) {
        struct queue_sample full = queue_count(count->dry, worker->thread, COUNT_FULLY);
        sample = full.queued ? full : sample;
        is_sorted = is_sorted || sort_members(count, worker, &sample);
    }
    bool is_alone = counts_alone(count, worker, &sample);
    bool counts = is_alone && !sample.needs_sharing;
    FOR_EACH(member, count->group->members, count->group->count)
        counts |= (*member)->member.was_tested;
    if (counts)
        loops_learn(&count->workers->loops, worker->site, &sample);
    if (is_sorted) {
        record_count(count, &sample, counts || (is_alone && sample.more) ? sample.queued : 0);
    } else {
        count->backlog->is_stale = count->backlog->has_had_work = true;
        count->idle = 0;
        record_failure(count, "its workers are not all known yet", true);
    }
}

/* The queue has seemed empty. But the worker's task may itself be the loop of another pool, and a
 * pool that is over its limit sends a worker away without a look at its queue. */
static bool finds_hidden_tasks(struct count *count, struct worker *worker, bool is_first)
{
    const struct backlog *backlog = count->backlog;
    bool may_be_over_limit = count->group->loop->was_over_limit ||
                             (backlog->queued > 0 && !backlog->is_stale) ||
                             (count->dry->look->thorough && !backlog->was_counted);
    if (is_first && may_be_over_limit && count->blocked == count->group->count) {
        struct queue_sample sample = queue_count(count->dry, worker->thread, COUNT_OVER_LIMIT);
        if (sample.queued) {
            accept_tasks(count, worker, sample);
            return true;
        }
    }
    if (worker->has_moved)
        return false;
    struct queue_sample nested = workers_search(count->workers, count->dry, worker);
    count->has_changed |= nested.queued && nested.dispatch != worker->placement.dispatch;
    return count->has_changed;
}

/* Each worker is asked once, since any of them may belong to another pool of the same class. After
 * that a few are enough. `unneeded` is of those that have found no task. */
static bool is_to_be_asked(const struct count *count, struct worker *worker, size_t asked,
                           const struct likeness *unneeded)
{
    struct membership *member = &worker->member;
    if (!is_worth_counting(count, worker) || !worker->thread->kernel.pc)
        return false;
    if (asked < WORKERS_A_COUNT)
        return true;
    member->was_counted = member->was_counted || member->queue ||
                          likeness_fits(unneeded, count->dry->look->target, worker);
    return !member->was_counted;
}

static struct queue_sample ask(const struct count *count, struct worker *worker)
{
    struct membership *member = &worker->member;
    struct queue_sample sample = queue_count(count->dry, worker->thread, COUNT_BRIEFLY);
    if (sample.met_lock && sample.idle_object == member->idle_object)
        sample.doubt = NULL; /* it is known to idle there */
    if (sample.idle_object && (sample.queued || !sample.doubt))
        member->idle_object = sample.idle_object;
    count->group->loop->has_no_queue |= sample.has_no_queue;
    sample.queued = sample.has_no_queue ? 0 : sample.queued;
    return sample;
}

static void count_queue(struct count *count)
{
    const struct group *group = count->group;
    struct backlog *backlog = count->backlog;
    struct queue_sample answer = {.doubt = "a worker's stack could not be read"};
    struct likeness unneeded = {0};
    size_t asked = 0, first = backlog->next_worker;
    backlog->next_worker += WORKERS_A_COUNT;
    for (size_t turn = first; turn < first + group->count; turn++) {
        struct worker *worker = group->members[turn % group->count];
        if (!is_to_be_asked(count, worker, asked, &unneeded))
            continue;
        asked++;
        struct queue_sample sample = ask(count, worker);
        if (sample.queued) {
            backlog->next_worker = turn;
            accept_tasks(count, worker, sample);
            return;
        }
        if (queue_is_locked(&sample) || (sample.doubt && why_no_dry_run(count->dry))) {
            record_failure(count, why_no_dry_run(count->dry) ?: sample.doubt, true);
            return;
        }
        worker->member.was_counted = true;
        likeness_add(&unneeded, count->dry->look->target, worker);
        if (!sample.doubt && finds_hidden_tasks(count, worker, answer.doubt))
            return;
        if (answer.doubt || (!sample.doubt && sample.batched > answer.batched))
            answer = sample;
    }
    if (answer.doubt) {
        record_failure(count, answer.doubt, false);
        return;
    }
    record_count(count, &answer, group->count > 1 ? answer.batched : 0);
    count->has_changed |= group->count > 1;
}

/* Workers that wake from timeouts may be polling, or working through short or paced tasks. Only a
 * dry run of the wait tells which, and what it shows of one holds for all that wait alike. */
static void ask_outlook(const struct count *count, struct worker *worker)
{
    struct wait_site *site = worker->site;
    struct thread *thread = worker->thread;
    if (!site || !worker->placement.dispatch)
        return;
    bool is_wanted = site->outlook == OUTLOOK_UNKNOWN ? !worker->has_got_on : !thread->still_ms;
    if (thread->wait.expires && is_wanted && count->now_ms >= site->outlook_due_ms &&
        dry_run_has_budget(count->dry)) {
        /* The copy of a thread that keeps waking may be torn, and then tells nothing new. */
        struct guest *guest = guest_of(count->dry, thread);
        enum wait_outlook outlook = guest ? wait_outlook(count->dry, guest) : OUTLOOK_UNKNOWN;
        if (outlook != OUTLOOK_UNKNOWN && !dry_run_was_cut_short(count->dry))
            site->outlook = outlook;
        int64_t pause_ms =
            MAX(count->dry->look->stall_ms / 2, (count->now_ms - count->backlog->since_ms) / 4);
        site->outlook_due_ms =
            count->now_ms + !!guest + (outlook == OUTLOOK_UNKNOWN ? 0 : pause_ms);
    }
    if (site->outlook != OUTLOOK_UNKNOWN || worker->has_got_on)
        worker->outlook = site->outlook;
}

/* An idle sibling may have a queue of its own, or be of another pool. But one that has short tasks
 * from this queue may also be caught idle in every look, just before it takes the next. */
static bool idles_at_queue(const struct membership *member, const struct backlog *backlog)
{
    return member->was_tested ||
           (member->idle_object && member->idle_object == backlog->idle_object);
}

static void tally(struct count *count, const struct worker *worker)
{
    const struct thread *thread = worker->thread;
    enum activity activity = worker_activity(worker);
    bool has_run = thread->still_ms < count->now_ms - count->backlog->counted_ms;
    count->blocked += activity == ACTIVITY_BLOCKED;
    bool is_elsewhere =
        activity == ACTIVITY_IDLE && !idles_at_queue(&worker->member, count->backlog);
    bool is_apart = is_elsewhere && count->backlog->has_had_work;
    count->idle += activity == ACTIVITY_IDLE && !is_apart;
    count->apart += is_apart;
    count->any_computes |= thread->computes;
    count->any_has_run |= has_run;
    count->any_may_be_served |= has_run && thread->wait.object;
    count->has_moved |= worker->has_got_on && !is_elsewhere;
}

bool backlog_update(struct id_table *backlogs, struct workers *workers, struct dry_run *dry,
                    const struct group *group)
{
    bool is_new = !id_table_find(backlogs, group->id);
    struct backlog *backlog = ID_TABLE_GET(backlogs, group->id, struct backlog);
    if (backlog->was_updated)
        return false;
    backlog->was_updated = true;
    struct count count = {workers, dry, group, backlog, .now_ms = dry->threads->now_ms};
    FOR_EACH(member, group->members, group->count)
        tally(&count, *member);
    bool any_worth_counting = false;
    FOR_EACH(member, group->members, group->count)
        any_worth_counting |= is_worth_counting(&count, *member);
    backlog->is_stale |= count.has_moved || !count.blocked;
    if (is_new || (backlog->is_stale && !any_worth_counting)) {
        backlog->queued = count.idle || count.apart ? 0 : QUEUE_UNKNOWN;
        backlog->has_had_work &= backlog->queued != 0;
        backlog->doubt = NULL;
        backlog->known_ms = count.now_ms;
    }
    if (any_worth_counting && is_due(&count)) {
        backlog->is_unfinished = false;
        count_queue(&count);
        backlog->was_counted = true;
        backlog->counted_ms = count.now_ms;
    }
    FOR_EACH(member, group->members, backlog->queued > 0 ? group->count : 0)
        ask_outlook(&count, *member);
    backlog->progress += count.has_moved;
    backlog->moved_ms = count.has_moved || is_new ? count.now_ms : backlog->moved_ms;
    return count.has_changed;
}
