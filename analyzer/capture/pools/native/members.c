#include "capture/pools/native/members.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/dryrun/sharing.h"
#include "capture/pools/native/likeness.h"

#include <stdlib.h>

/* A loop's first pool has this number, so that it keeps its id when others are told from it. */
enum { FIRST_QUEUE = 1 };

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_loop_and_group(const void *left, const void *right)
{
    const struct worker *a = *(struct worker *const *)left, *b = *(struct worker *const *)right;
    return compare(a->placement.loop->id, b->placement.loop->id)
               ?: compare(a->member.group, b->member.group)
               ?: compare(a->thread->tid, b->thread->tid);
}

/* Threads that idle on the same object are one pool, and each event loop is a pool of its own. Some
 * may have been caught in line for the queue's lock, so a later object overrules an earlier one. */
static void tell_by_objects(struct task_loop *loop, struct worker **workers, size_t count)
{
    struct id_table sharers = {0};
    FOR_EACH(worker, workers, count)
        ++*ID_TABLE_GET(&sharers, (*worker)->member.idle_object, size_t);
    FOR_EACH(worker, workers, count) {
        struct membership *member = &(*worker)->member;
        uint64_t object = member->idle_object;
        bool has_moved = member->told_by && member->told_by != object && !member->was_tested;
        if ((member->queue && !has_moved) || !object ||
            (*ID_TABLE_GET(&sharers, object, size_t) < 2 && loop->idles_on_futex))
            continue;
        loop->first_idle_object = loop->first_idle_object ?: object;
        member->queue = object == loop->first_idle_object ? FIRST_QUEUE : object;
        member->told_by = object;
    }
    id_table_clear(&sharers, NULL);
}

struct stack_match {
    struct id_table queues; /* by a pointer that its loop holds; 0 if several pools' do */
    uint64_t queue;
};

static void add_pointers(struct stack_match *match, struct dry_run *dry,
                         const struct worker *worker)
{
    enum { WORDS = 256 };
    struct guest *guest = guest_of(dry, worker->thread);
    if (!guest)
        return;
    size_t frame = guest_find_frame(guest, worker->placement.dispatch) ?: guest->first_own;
    const uint64_t *registers = guest->chain.registers[frame].values;
    uint64_t words[REGISTER_COUNT + WORDS], sp = registers[REGISTER_SP];
    uint64_t size = guest->chain.registers[guest->startup].values[REGISTER_SP] - sp;
    memcpy(words, registers, REGISTER_COUNT * sizeof *words);
    size = target_read_some(dry->look->target, sp, words + REGISTER_COUNT,
                            MIN(size, WORDS * sizeof *words));
    const struct memory_map *map = target_memory_map(dry->look->target, false);
    FOR_EACH(word, words, REGISTER_COUNT + size / sizeof *words) {
        const struct mapping *mapping = memory_map_find(map, *word);
        if (!mapping || mapping->read_only)
            continue;
        bool is_new = !id_table_find(&match->queues, *word);
        uint64_t *queue = ID_TABLE_GET(&match->queues, *word, uint64_t);
        *queue = is_new || *queue == worker->member.queue ? worker->member.queue : 0;
    }
}

/* The outermost match counts, since a task may refer to another pool than its own. */
static bool shows_queue(void *context, const uint64_t *words, size_t count)
{
    struct stack_match *match = context;
    while (count-- && !match->queue) {
        const uint64_t *queue = id_table_find(&match->queues, words[count]);
        match->queue = queue ? *queue : 0;
    }
    return match->queue;
}

/* Sets each worker's group. False if a running one might be in any of several. */
static bool tell_by_stacks(struct dry_run *dry, struct worker **workers, size_t count)
{
    struct id_table models = {0}; /* a worker of each queue */
    FOR_EACH(worker, workers, count) {
        struct worker **model =
            (*worker)->member.queue
                ? ID_TABLE_GET(&models, (*worker)->member.queue, struct worker *)
                : NULL;
        if (model && (!*model || !(*model)->site))
            *model = *worker;
    }
    size_t queues = id_table_count(&models);
    uint64_t usual =
        queues ? (*(struct worker **)id_table_next(&models, NULL))->member.queue : FIRST_QUEUE;
    struct stack_match match = {0};
    bool are_all_placed = true;
    FOR_EACH(worker, workers, count) {
        struct membership *member = &(*worker)->member;
        if (!member->queue && queues > 1 && member->likely_among != queues) {
            if (!id_table_count(&match.queues))
                ID_TABLE_FOR_EACH(struct worker *, model, &models)
                    add_pointers(&match, dry, *model);
            match.queue = 0;
            workers_scan_stack(dry, (*worker)->thread, shows_queue, &match);
            member->likely_queue = match.queue;
            member->likely_among = queues;
        }
        member->group = member->queue ?: queues > 1 ? member->likely_queue : usual;
        are_all_placed &= member->group || !(*worker)->thread->computes;
        member->group = member->group ?: usual;
    }
    id_table_clear(&match.queues, NULL);
    id_table_clear(&models, NULL);
    return are_all_placed;
}

static size_t run_length(struct worker *const *workers, size_t count)
{
    size_t length = 1;
    while (length < count && workers[length]->placement.loop == workers[0]->placement.loop &&
           workers[length]->member.group == workers[0]->member.group)
        length++;
    return length;
}

/* Of the workers of one loop. Returns how many groups it has written. */
static size_t group_loop(struct dry_run *dry, struct worker **workers, size_t count,
                         struct group *groups)
{
    struct task_loop *loop = (*workers)->placement.loop;
    tell_by_objects(loop, workers, count);
    bool may_lack_worker = !tell_by_stacks(dry, workers, count) && loop->idles_on_futex;
    qsort(workers, count, sizeof *workers, by_loop_and_group);
    size_t made = 0;
    for (size_t first = 0, length; first < count; first += length) {
        length = run_length(&workers[first], count - first);
        uint64_t id = hash_number(hash_number(HASH_SEED, loop->id), workers[first]->member.group);
        groups[made++] = (struct group){loop, id, &workers[first], length, may_lack_worker};
    }
    return made;
}

struct group *members_group(struct workers *workers, struct dry_run *dry, size_t *count)
{
    struct arena *arena = &dry->look->snapshot->arena;
    struct worker **placed = ARENA_ARRAY(arena, struct worker *, workers->count);
    size_t total = 0;
    workers_place(workers, dry);
    FOR_EACH(worker, workers->all, workers->count) {
        (*worker)->member.group = 0;
        (*worker)->thread->dispatch = (*worker)->placement.dispatch;
        if ((*worker)->placement.loop)
            placed[total++] = *worker;
    }
    qsort(placed, total, sizeof *placed, by_loop_and_group);
    struct group *groups = ARENA_ARRAY(arena, struct group, total);
    *count = 0;
    for (size_t first = 0, length; first < total; first += length) {
        length = run_length(&placed[first], total - first);
        *count += group_loop(dry, &placed[first], length, &groups[*count]);
    }
    return groups;
}

/* A test that caught a worker on the move may have split its pool. So each new pool is compared
 * once with the others, and always with one that idles on the same object. */
static bool needs_test(const struct worker *worker, const struct worker *other,
                       struct id_table *compared)
{
    const struct membership *ours = &worker->member, *theirs = &other->member;
    if (other == worker || !other->site || !other->placement.dispatch ||
        other->placement.loop != worker->placement.loop)
        return false;
    if (theirs->group == ours->group)
        return !theirs->was_tested;
    return (!ours->was_compared ||
            (ours->idle_object && theirs->idle_object == ours->idle_object)) &&
           !(*ID_TABLE_GET(compared, theirs->group, unsigned))++;
}

static enum sharing test(struct dry_run *dry, const struct worker *worker,
                         const struct queue_sample *sample, const struct worker *other,
                         struct likeness *sharers)
{
    if (likeness_fits(sharers, dry->look->target, other))
        return SHARING_SAME_QUEUE;
    if (why_no_dry_run(dry))
        return SHARING_LATER;
    enum sharing answer = queue_test_sharing(dry, worker->thread, sample, other->thread);
    if (answer == SHARING_SAME_QUEUE)
        likeness_add(sharers, dry->look->target, other);
    return answer;
}

static void join(struct workers *workers, struct worker *worker, struct worker *other)
{
    uint64_t ours = worker->member.queue, theirs = other->member.queue;
    bool speaks_for_all = other->member.was_tested || other->member.told_by;
    FOR_EACH(each, workers->all, speaks_for_all && theirs != ours ? workers->count : 0)
        if ((*each)->placement.loop == worker->placement.loop &&
            (*each)->member.queue == MAX(ours, theirs))
            (*each)->member.queue = MIN(ours, theirs);
    other->member.queue = worker->member.queue;
    other->member.was_tested = worker->member.was_tested = true;
}

struct sorting members_sort(struct workers *workers, struct dry_run *dry, struct worker *worker,
                            const struct queue_sample *sample)
{
    struct membership *ours = &worker->member;
    struct task_loop *loop = worker->placement.loop;
    loop->first_idle_object = loop->first_idle_object ?: sample->idle_object;
    ours->queue = ours->group;
    struct sorting sorting = {0};
    struct id_table compared = {0};
    struct likeness sharers = {0};
    uint64_t elsewhere = 0;
    FOR_EACH(each, workers->all, workers->count) {
        struct membership *theirs = &(*each)->member;
        if (!needs_test(worker, *each, &compared))
            continue;
        enum sharing answer = test(dry, worker, sample, *each, &sharers);
        bool is_member = theirs->group == ours->group;
        if (answer == SHARING_SAME_QUEUE) {
            join(workers, worker, *each);
        } else if (answer == SHARING_NONE && is_member) {
            elsewhere = elsewhere ?: hash_number(ours->queue, (*each)->thread->tid);
            theirs->queue = elsewhere;
            theirs->told_by = 0;
        }
        sorting.is_unfinished |= answer == SHARING_LATER && is_member;
        sorting.has_changed |= theirs->queue && theirs->queue != theirs->group;
        theirs->group = theirs->queue ?: theirs->group;
    }
    id_table_clear(&compared, NULL);
    ours->was_compared = !sorting.is_unfinished;
    sorting.has_changed |= ours->queue != ours->group;
    return sorting;
}
