#include "capture/pools/native/workers.h"

#include "base/hash.h"
#include "base/macros.h"

#include <stdlib.h>

enum { FIRST_QUEUE = 1, SLOWEST_SEARCH_MS = 32000 };
/* A lock that so many copies of memory have shown to be held is no accident of the moment. */
enum { MOST_INCONCLUSIVE_SEARCHES = 3 };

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
        return ACTIVITY_RUNNING;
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
    if (worker->site)
        worker->site->waiters++;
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

struct queue_sample workers_search(struct workers *workers, struct dry_run *dry,
                                   struct worker *worker)
{
    struct wait_site *site = worker->site;
    int64_t now_ms = dry->threads->now_ms;
    bool is_due = site && (site->was_searched ? now_ms >= site->search_due_ms : !site->was_tried);
    struct guest *guest = is_due && dry_run_has_budget(dry) ? guest_of(dry, worker->thread) : NULL;
    if (!guest)
        return (struct queue_sample){0};
    struct queue_sample sample = queue_find(dry, guest, likest_sibling(workers, worker));
    site->was_tried = true;
    if (!sample.dispatch && sample.is_inconclusive &&
        site->inconclusive_searches++ < MOST_INCONCLUSIVE_SEARCHES) {
        snapshot_add_doubt(dry->look->snapshot, "a lock was held while its memory was copied");
        return sample;
    }
    site->was_searched = !dry_run_is_forbidden(dry);
    site->is_opaque = !sample.dispatch && guest->has_lacked_registers;
    site->search_pause_ms =
        MIN(MAX(2 * site->search_pause_ms, MAX(dry->look->stall_ms / 4, 1)), SLOWEST_SEARCH_MS);
    site->search_due_ms = now_ms + site->search_pause_ms;
    loops_learn(&workers->loops, site, &sample);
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
    return !placement.dispatch && site->calls_from_loop && !worker->has_moved;
}

void workers_update(struct workers *workers, struct dry_run *dry)
{
    struct snapshot *snapshot = dry->look->snapshot;
    workers->all = ARENA_ARRAY(&snapshot->arena, struct worker *, snapshot->thread_count);
    workers->count = 0;
    loops_begin_look(&workers->loops);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (thread->pool || thread->managed)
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

/* A running thread cannot be unwound, but the outer part of its stack keeps still. One whose stack
 * cannot even be found might be in any pool. */
static struct task_loop *loop_of_running(struct workers *workers, struct dry_run *dry,
                                         const struct worker *worker, struct task_loop *any)
{
    enum { SCANNED_WORDS = 16384, PAGE_WORDS = PAGE_BYTES / WORD_BYTES };
    struct target *target = dry->look->target;
    uint64_t end = thread_table_stack_end(dry->threads, target, worker->thread);
    if (!end)
        return any;
    struct task_loop *loop = NULL;
    uint64_t words[PAGE_WORDS], at = roundup(end, (uint64_t)PAGE_BYTES);
    const struct mapping *stack = memory_map_find(target_memory_map(target, false), end - 1);
    for (size_t scanned = 0; !loop && scanned < SCANNED_WORDS; scanned += PAGE_WORDS) {
        at -= PAGE_BYTES;
        if ((stack && at < stack->start) || !target_read(target, at, words, sizeof words))
            break;
        loop = loops_find_among(&workers->loops, words, PAGE_WORDS);
    }
    return loop;
}

static void move_to(struct worker *worker, struct placement placement)
{
    if (placement.loop != worker->placement.loop) {
        worker->queue = worker->idle_object = 0;
        worker->was_tested = false;
    }
    worker->placement = placement;
}

static void place_all(struct workers *workers, struct dry_run *dry)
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
            worker->idle_object = wait_object(&worker->thread->wait);
            placement.loop->idles_on_futex |= worker->thread->wait.object != 0;
        }
        if (placement.loop && placement.dispatch && placement.loop->has_had_queue)
            with_queue = placement.loop;
    }
    FOR_EACH(each, workers->all, with_queue ? workers->count : 0) {
        struct worker *worker = *each;
        struct task_loop *loop = worker->placement.loop;
        if (!worker->site && !(loop && loop->has_had_queue) &&
            (loop = loop_of_running(workers, dry, worker, with_queue)))
            move_to(worker, (struct placement){loop, 0});
    }
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static uint64_t loop_id(const struct worker *worker)
{
    return worker->placement.loop ? worker->placement.loop->id : 0;
}

static int by_loop_and_group(const void *left, const void *right)
{
    const struct worker *a = *(struct worker *const *)left, *b = *(struct worker *const *)right;
    int order = compare(loop_id(a), loop_id(b));
    order = order ? order : compare(a->group, b->group);
    return order ? order : compare(a->thread->tid, b->thread->tid);
}

/* Threads that idle on the same object are one pool, and each event loop is a pool of its own. */
static void tell_by_objects(struct task_loop *loop, struct worker **members, size_t count)
{
    struct id_table sharers = {0};
    FOR_EACH(member, members, count)
        ++*ID_TABLE_GET(&sharers, (*member)->idle_object, size_t);
    FOR_EACH(member, members, count) {
        uint64_t object = (*member)->idle_object;
        if ((*member)->queue || !object ||
            (*ID_TABLE_GET(&sharers, object, size_t) < 2 && loop->idles_on_futex))
            continue;
        loop->first_idle_object = loop->first_idle_object ? loop->first_idle_object : object;
        (*member)->queue = object == loop->first_idle_object ? FIRST_QUEUE : object;
    }
    id_table_clear(&sharers, NULL);
}

/* A pool's threads are as a rule started one after another. */
static void guess_by_neighbours(struct worker **members, size_t count)
{
    const struct worker *before = NULL;
    for (size_t i = 0, next = 0; i < count; i++) {
        struct worker *member = members[i];
        for (next = MAX(next, i); next < count && !members[next]->queue;)
            next++;
        const struct worker *after = next < count ? members[next] : NULL;
        pid_t tid = member->thread->tid;
        bool after_is_nearer =
            after && (!before || after->thread->tid - tid < tid - before->thread->tid);
        const struct worker *nearest = after_is_nearer ? after : before;
        member->group = nearest ? nearest->queue : FIRST_QUEUE;
        before = member->queue ? member : before;
    }
}

static size_t run_length(struct worker *const *workers, size_t count, bool by_group)
{
    size_t length = 1;
    while (length < count && workers[length]->placement.loop == workers[0]->placement.loop &&
           (!by_group || workers[length]->group == workers[0]->group))
        length++;
    return length;
}

struct group *workers_group(struct workers *workers, struct dry_run *dry, size_t *count)
{
    struct arena *arena = &dry->look->snapshot->arena;
    struct worker **placed = ARENA_ARRAY(arena, struct worker *, workers->count);
    size_t total = 0;
    place_all(workers, dry);
    FOR_EACH(worker, workers->all, workers->count) {
        (*worker)->group = 0;
        (*worker)->thread->dispatch = (*worker)->placement.dispatch;
        if ((*worker)->placement.loop)
            placed[total++] = *worker;
    }
    qsort(placed, total, sizeof *placed, by_loop_and_group);
    for (size_t first = 0, length; first < total; first += length) {
        length = run_length(&placed[first], total - first, false);
        tell_by_objects(placed[first]->placement.loop, &placed[first], length);
        guess_by_neighbours(&placed[first], length);
    }
    qsort(placed, total, sizeof *placed, by_loop_and_group);

    struct group *groups = ARENA_ARRAY(arena, struct group, total);
    *count = 0;
    for (size_t first = 0, length; first < total; first += length) {
        length = run_length(&placed[first], total - first, true);
        struct task_loop *loop = placed[first]->placement.loop;
        uint64_t id = hash_number(hash_number(HASH_SEED, loop->id), placed[first]->group);
        groups[(*count)++] = (struct group){loop, id, &placed[first], length};
    }
    return groups;
}
