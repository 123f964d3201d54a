#include "capture/pools/native/workers.h"

#include "base/macros.h"

enum { SLOWEST_SEARCH_MS = 32000 };

void workers_deinit(struct workers *workers)
{
    loops_deinit(&workers->loops);
    id_table_clear(&workers->by_tid, NULL);
}

enum activity worker_activity(const struct worker *worker)
{
    const struct thread *thread = worker->thread;
    bool is_between_polls = thread->polls && !thread->computes;
    if (!worker->site && !is_between_polls)
        return thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : ACTIVITY_UNKNOWN;
    return worker->placement.dispatch ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
}

static void locate(struct workers *workers, struct dry_run *dry, struct worker *worker)
{
    struct thread *thread = worker->thread;
    bool is_new = !worker->moved_ms;
    worker->has_got_on = !is_new && (thread->progress != worker->progress || thread->computes);
    worker->has_moved = is_new || worker->has_got_on;
    worker->progress = thread->progress;
    if (worker->has_moved)
        worker->moved_ms = MAX(dry->threads->now_ms, 1);
    /* The record may tell of a wait one look after the kernel, and leads to a shorter stack. */
    bool is_unchanged = thread->still_ms && thread->hook_frame == worker->hook_frame;
    worker->hook_frame = thread->hook_frame;
    worker->site = is_unchanged ? loops_site(&workers->loops, worker->site_id) : NULL;
    if (!worker->site && thread->wait.kind != WAIT_NONE)
        worker->site = loops_site_of(&workers->loops, dry->look, thread);
    worker->site_id = worker->site ? worker->site->id : thread->polls ? worker->site_id : 0;
    thread->wait_site = worker->site_id;
    if (worker->site) {
        worker->site->waiters++;
        worker->site->has_been_passed |= worker->has_got_on;
    }
}

/* The other thread whose stack stays the same for longest, from its outer end. */
static struct thread *likest_sibling(const struct workers *workers, const struct worker *worker)
{
    const struct wait_site *own = worker->site;
    struct thread *sibling = NULL;
    size_t most = STARTUP_FRAMES;
    FOR_EACH(other, workers->all, workers->count) {
        const struct wait_site *site = *other != worker ? (*other)->site : NULL;
        size_t common = 0;
        while (site && common < MIN(own->depth, site->depth) &&
               own->calls[common].return_address == site->calls[common].return_address)
            common++;
        if (common > most) {
            most = common;
            sibling = (*other)->thread;
        }
    }
    return sibling;
}

/* In some pools one idle worker holds the queue's lock while it waits for work, as with a Rust
 * receiver behind a mutex. That worker has called something else from the loop's function. */
static bool has_idle_holder(const struct workers *workers, const struct queue_sample *sample)
{
    FOR_EACH(other, workers->all, sample->function ? workers->count : 0) {
        const struct wait_site *site = (*other)->site;
        FOR_EACH(call, site ? site->calls : NULL, site ? site->depth : 0)
            if (call->function == sample->function && call->return_address != sample->dispatch &&
                call->return_address != sample->idle_call)
                return true;
    }
    return false;
}

/* Why a search must be made again; NULL if it has given an answer. A failure that has lasted is no
 * accident: any code may want a lock that stays held, and a poller never keeps still. */
static const char *why_unanswered(const struct workers *workers, struct dry_run *dry,
                                  const struct worker *worker, const struct queue_sample *sample,
                                  bool has_lasted)
{
    bool may_be_in_task = worker->site->calls_from_loop;
    if (queue_is_locked(sample) && !sample->queued)
        return has_idle_holder(workers, sample) || (has_lasted && !may_be_in_task) ? NULL
                                                                                   : sample->doubt;
    if (sample->dispatch || sample->doubt)
        return sample->dispatch ? NULL : sample->doubt;
    return may_be_in_task && !has_lasted && thread_has_woken(dry->look->target, worker->thread)
               ? "it moved while its memory was copied"
               : NULL;
}

static struct queue_sample search(struct workers *workers, struct dry_run *dry,
                                  struct worker *worker, struct guest *guest)
{
    struct wait_site *site = worker->site;
    struct queue_sample sample = queue_find(dry, guest, likest_sibling(workers, worker));
    int64_t now_ms = MAX(dry->threads->now_ms, 1), stall_ms = dry->look->stall_ms;
    site->was_tried = true;
    site->first_search_ms = site->first_search_ms ?: now_ms;
    int64_t age_ms = now_ms - site->first_search_ms;
    const char *doubt = why_unanswered(workers, dry, worker, &sample, age_ms > stall_ms / 2);
    /* The longer a stack has shown the same, the less likely it is to show anything new. */
    site->search_due_ms =
        now_ms + MIN(doubt ? age_ms / 4 : MAX(age_ms, stall_ms / 4), SLOWEST_SEARCH_MS);
    site->doubt = site->was_searched ? NULL : doubt;
    if (doubt) {
        if (sample.met_lock && age_ms <= stall_ms / 2)
            snapshot_add_doubt(dry->look->snapshot, "a lock was held while its memory was copied");
        if (sample.is_torn && age_ms <= stall_ms / 2)
            snapshot_add_doubt(dry->look->snapshot, "a queue changed while its memory was copied");
        return (struct queue_sample){0};
    }
    site->was_searched = true;
    site->was_searched_at_rest |= worker->thread->still_ms > 0;
    site->is_opaque = !sample.dispatch && guest->has_lacked_registers;
    sample.queued = sample.has_no_queue ? 0 : sample.queued;
    if (!queue_is_locked(&sample) || sample.queued || site->calls_from_loop)
        loops_learn(&workers->loops, site, &sample);
    return sample;
}

const char *why_no_dry_run(struct dry_run *dry)
{
    if (dry_run_is_forbidden(dry))
        return "the system forbids dry runs";
    if (dry_run_has_budget(dry) && !dry_run_was_cut_short(dry))
        return NULL;
    snapshot_add_doubt(dry->look->snapshot, "its dry run was cut short");
    return "its dry run was cut short";
}

/* Under Yama's scopes 2 and 3, or if the host is not dumpable, only the record tells of a wait. */
static const char *why_no_guest(struct dry_run *dry, const struct thread *thread)
{
    if (thread->kernel.syscall != SYSCALL_UNKNOWN || !thread->hook_frame)
        return why_no_dry_run(dry);
    snapshot_add_caveat(dry->look->snapshot,
                        "native queues cannot be counted, as the kernel hides its system calls; "
                        "that takes CAP_SYS_PTRACE, and a kernel.yama.ptrace_scope below 3",
                        true);
    return "the kernel hides its system calls";
}

/* Threads that used to pass through a wait now stay in it, so tasks may have begun to back up. */
static bool has_come_to_rest(const struct worker *worker)
{
    const struct wait_site *site = worker->site;
    return site->was_searched && !site->was_searched_at_rest && site->has_been_passed &&
           site->waiters > 1 && worker->thread->still_ms;
}

struct queue_sample workers_search(struct workers *workers, struct dry_run *dry,
                                   struct worker *worker)
{
    struct wait_site *site = worker->site;
    struct queue_sample sample = {0};
    if (!site || site->was_tried)
        return sample;
    bool is_urgent = site->doubt ? dry->look->thorough : has_come_to_rest(worker);
    if (dry->threads->now_ms < site->search_due_ms && !is_urgent)
        return sample;
    struct guest *guest = why_no_dry_run(dry) ? NULL : guest_of(dry, worker->thread);
    if (guest)
        sample = search(workers, dry, worker, guest);
    else if (!site->was_searched)
        site->doubt = why_no_guest(dry, worker->thread);
    site->is_opaque |= !guest && !site->doubt && !site->first_search_ms;
    return sample;
}

/* A wait that one thread passes through is not worth a search, unless somebody is asking. */
static bool is_worth_searching(struct workers *workers, const struct look_context *look,
                               const struct worker *worker)
{
    struct wait_site *site = worker->site;
    if (!site || (worker->has_moved && site->waiters < 2 && !look->thorough))
        return false;
    struct placement placement = loops_place(&workers->loops, site);
    if (placement.loop && placement.loop->has_had_queue)
        return false;
    if (!site->was_searched)
        return !placement.loop;
    if (has_come_to_rest(worker))
        return true;
    return !placement.dispatch && site->calls_from_loop &&
           (!worker->has_moved || site->waiters > 1);
}

void workers_update(struct workers *workers, struct dry_run *dry)
{
    struct snapshot *snapshot = dry->look->snapshot;
    workers->all = ARENA_ARRAY(&snapshot->arena, struct worker *, snapshot->thread_count);
    workers->count = 0;
    loops_begin_look(&workers->loops);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (thread->pool || thread->managed || thread->runs_scripts)
            continue;
        struct worker *worker = ID_TABLE_GET(&workers->by_tid, thread->tid, struct worker);
        worker->thread = thread;
        locate(workers, dry, worker);
        workers->all[workers->count++] = worker;
    }
    id_table_sweep(&workers->by_tid, NULL);
    /* The first thread is the least likely to be a worker. */
    for (size_t i = workers->count; i--;)
        if (is_worth_searching(workers, dry->look, workers->all[i]))
            workers_search(workers, dry, workers->all[i]);
}

bool workers_scan_stack(struct dry_run *dry, const struct thread *thread, stack_visitor *visit,
                        void *context)
{
    enum { SCANNED_BYTES = 128 << 10, PAGE_WORDS = PAGE_BYTES / WORD_BYTES };
    struct target *target = dry->look->target;
    uint64_t end = thread_table_stack_end(dry->threads, target, thread);
    const struct mapping *stack = memory_map_find(target_memory_map(target, false), end - 1);
    uint64_t words[PAGE_WORDS], top = roundup(end, (uint64_t)PAGE_BYTES);
    for (uint64_t at = top - PAGE_BYTES; end && top - at <= SCANNED_BYTES; at -= PAGE_BYTES)
        if ((stack && at < stack->start) || !target_read(target, at, words, sizeof words) ||
            visit(context, words, PAGE_WORDS))
            break;
    return end;
}

struct loop_search {
    const struct loops *loops;
    struct task_loop *found;
};

static bool shows_loop(void *context, const uint64_t *words, size_t count)
{
    struct loop_search *search = context;
    return (search->found = loops_find_among(search->loops, words, count));
}

/* A thread whose stack cannot be found has as a rule only just started, or has just ended. But one
 * that has long been computing may be the worker that keeps `any` going. */
static struct task_loop *loop_of_running(struct workers *workers, struct dry_run *dry,
                                         const struct thread *thread, struct task_loop *any)
{
    struct loop_search search = {&workers->loops, NULL};
    bool has_stack = workers_scan_stack(dry, thread, shows_loop, &search);
    return !has_stack && thread->computes ? any : search.found;
}

static void move_to(struct worker *worker, struct placement placement)
{
    if (placement.loop != worker->placement.loop)
        worker->member = (struct membership){0};
    worker->placement = placement;
}

void workers_place(struct workers *workers, struct dry_run *dry)
{
    struct task_loop *with_queue = NULL;
    FOR_EACH(each, workers->all, workers->count) {
        struct worker *worker = *each;
        if (!worker->site)
            continue;
        struct placement placement = loops_place(&workers->loops, worker->site);
        /* It may only be passing through a wait that has not been searched. */
        if (!placement.loop && !worker->site->was_searched && worker->placement.loop) {
            worker->site = NULL;
            continue;
        }
        move_to(worker, placement);
        if (placement.loop && !placement.dispatch) {
            /* A worker that has been woken is in line for a CPU or for the queue's lock. */
            if (worker->thread->kernel.state == RUN_WAITING &&
                !thread_table_progress(dry->threads, worker->thread)->passes_lock)
                worker->member.idle_object = wait_object(&worker->thread->wait);
            placement.loop->idles_on_futex |= worker->thread->wait.object != 0;
        }
        if (placement.loop && placement.dispatch && placement.loop->has_had_queue)
            with_queue = placement.loop;
    }
    FOR_EACH(each, workers->all, with_queue ? workers->count : 0) {
        struct worker *worker = *each;
        struct task_loop *loop = worker->placement.loop;
        if (!worker->site && !(loop && loop->has_had_queue) &&
            (loop = loop_of_running(workers, dry, worker->thread, with_queue)))
            move_to(worker, (struct placement){loop, 0});
    }
}
