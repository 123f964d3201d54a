#include "record/described.h"

#include "record/latch.h"
#include "record/nested_waits.h"

#include <sys/param.h>

enum { DEEPEST_NESTING = 8, LONGEST_CHAIN = 8, MOST_AWAITED = 64 };

static THREAD_LOCAL struct {
    struct assignment suspended[DEEPEST_NESTING]; /* by tasks that run within others */
    uint32_t nesting;
    uintptr_t child, child_submitted_at; /* the running task's latest, in its own pool */
    uintptr_t hazard_submitted_at;       /* of what is awaited, if that is in its own pool */
    struct await expired;
    /* The latest entries looked up, which as a rule are the next ones wanted. */
    struct pool_entry *pool;
    struct task_entry *task;
    uint16_t pool_number;         /* of `pool`: its index + 1 */
    struct pool_counter *counter; /* the thread's, in `pool` */
} mine;

/* The first entry near the key's place for which `fits`, an expression of `probed`, holds. */
#define PROBE(table, size, wanted, fits)                                \
    ({                                                                  \
        __auto_type in = (wanted) ? (table) : NULL;                     \
        __typeof__(in) found = NULL;                                    \
        for (uint32_t probe = 0; in && probe < TABLE_PROBES; probe++) { \
            __auto_type probed = &in[table_index(wanted, probe, size)]; \
            if (LIKELY(fits)) {                                         \
                found = probed;                                         \
                break;                                                  \
            }                                                           \
        }                                                               \
        found;                                                          \
    })

static struct pool_entry *pools(void)
{
    return record ? record->pools : NULL;
}

static __attribute__((noinline)) struct pool_entry *search_pool(uintptr_t key)
{
    struct pool_entry *pool = mine.pool = PROBE(pools(), RECORD_POOLS, key, probed->key == key);
    mine.pool_number = pool ? pool - record->pools + 1 : 0;
    mine.counter = pool ? &pool->counters[(uintptr_t)self / sizeof *self % POOL_COUNTERS] : NULL;
    return pool;
}

INLINE struct pool_entry *find_pool(uintptr_t key)
{
    return LIKELY(mine.pool && mine.pool->key == key && key) ? mine.pool : search_pool(key);
}

INLINE struct task_entry *find_task(uintptr_t key)
{
    if (!key || (mine.task && mine.task->key == key))
        return key ? mine.task : NULL;
    return mine.task = PROBE(record_tasks(), RECORD_TASKS, key, probed->key == key);
}

/* In the pool that was found last. */
INLINE void count_task(enum task_count which)
{
    uintptr_t slot = (uintptr_t)self;
    struct pool_counter *counter = mine.counter;
    if (LIKELY(slot &&
               (counter->owner == slot || (!counter->owner && CLAIM(counter->owner, 0, slot)))))
        counter->by_owner[which]++;
    else
        INCREMENT(counter->by_others[which]);
}

static const uint64_t *keys_of(const struct await *await)
{
    return await->count == 1 ? &await->tasks : (const uint64_t *)await->tasks;
}

void note_submit(uintptr_t pool, uintptr_t frame)
{
    uintptr_t submitted_at = frame_caller(frame);
    struct pool_entry *entry = find_pool(pool);
    struct slot *slot = self;
    if (!entry)
        return;
    if (mine.nesting && slot && slot->assignment.pool == mine.pool_number) {
        slot->assignment.submitted_at = submitted_at;
        slot->assignment.submits++;
        follow_submit(entry, frame);
    } else if (entry->submitted_at != submitted_at && entry->submitted_at != MANY_PLACES) {
        entry->submitted_at = entry->submitted_at ? MANY_PLACES : submitted_at;
    }
}

void note_pool_created(uintptr_t pool, struct pool_facts facts)
{
    note_pool_destroyed(pool);
    struct pool_entry *entry = PROBE(pools(), RECORD_POOLS, pool, CLAIM(probed->key, 0, pool));
    if (!entry) {
        if (record)
            INCREMENT(record->header.pools_refused);
        return;
    }
    if (facts.library != LIBRARY_GLIB)
        record_provide_tasks();
    *entry = (struct pool_entry){
        .key = pool,
        .born = INCREMENT(record->header.clock),
        .created_at = facts.created_at,
        .function = facts.function,
        .library = facts.library,
        .max_workers = facts.max_workers,
    };
    for (int i = 0; facts.name && facts.name[i] && i < POOL_NAME_BYTES - 1; i++)
        entry->name[i] = facts.name[i];
    INCREMENT(record->header.pools_made);
}

void note_pool_resized(uintptr_t pool, int max_workers)
{
    struct pool_entry *entry = find_pool(pool);
    if (entry)
        entry->max_workers = max_workers;
}

void note_pool_emptied(uintptr_t pool)
{
    struct pool_entry *entry = find_pool(pool);
    if (entry)
        entry->dropped = pool_entry_count(entry, COUNT_QUEUED) - pool_entry_started(entry);
}

void note_pool_destroyed(uintptr_t pool)
{
    struct pool_entry *entry = find_pool(pool);
    if (!entry)
        return;
    entry->born = 0;
    STORE(entry->key, 0);
}

uint64_t pool_birth(uintptr_t pool)
{
    const struct pool_entry *entry = find_pool(pool);
    return entry ? entry->born : 0;
}

bool pool_has_backlog(uintptr_t pool)
{
    const struct pool_entry *entry = find_pool(pool);
    return entry && pool_entry_backlog(entry) > 0;
}

void note_task_created(uintptr_t task, const struct task_facts *facts)
{
    uint16_t pool = find_pool(facts->pool) ? mine.pool_number : 0;
    /* Taken with no atomic step. If two threads take one entry at once, one task goes unknown. */
    struct task_entry *entry = mine.task =
        PROBE(record_tasks(), RECORD_TASKS, task, !probed->key || probed->key == task);
    if (LIKELY(entry)) {
        *entry = (struct task_entry){
            .key = task,
            .submitted_at = facts->submitted_at,
            .function = facts->function,
            .need_count = MIN(facts->needs.count, UINT32_MAX),
            .any = facts->needs.any,
            .pool = pool,
        };
        /* The last, which are the likeliest to be still in a queue. */
        uint64_t count = facts->needs.count;
        for (uint64_t i = 0; UNLIKELY(i < MIN(count, TASK_NEEDS)); i++)
            entry->needs[i] = keys_of(&facts->needs)[count - 1 - i];
    }
    if (UNLIKELY(mine.nesting) && pool && self && self->assignment.pool == pool) {
        mine.child = task;
        mine.child_submitted_at = facts->submitted_at;
    }
}

void note_task_queued(uintptr_t pool, uintptr_t task)
{
    struct pool_entry *queue = find_pool(pool);
    struct task_entry *entry = find_task(task);
    if (queue)
        count_task(COUNT_QUEUED);
    if (entry) {
        entry->pool = mine.pool_number;
        entry->state = TASK_QUEUED;
    }
}

void note_task_withdrawn(uintptr_t pool, uintptr_t task)
{
    struct pool_entry *queue = find_pool(pool);
    if (queue)
        INCREMENT(queue->dropped);
    note_task_done(task);
}

void note_task_started(uintptr_t pool, uintptr_t task)
{
    struct slot *slot = self;
    struct pool_entry *queue = find_pool(pool);
    if (queue)
        count_task(COUNT_STARTED);
    struct task_entry *entry = find_task(task);
    if (entry) {
        entry->runner = slot ? slot->tid : 0;
        entry->state = TASK_RUNNING;
    }
    /* A task that runs others while it waits is in no danger. */
    mine.child = mine.hazard_submitted_at = 0;
    if (!slot)
        return;
    if (UNLIKELY(mine.nesting) && mine.nesting <= DEEPEST_NESTING)
        mine.suspended[mine.nesting - 1] = slot->assignment;
    slot->assignment = (struct assignment){
        .pool = mine.pool_number,
        .nesting = ++mine.nesting,
        .pool_born = queue ? queue->born : 0,
        .task = task,
    };
    if (UNLIKELY(following.is_active || (queue && queue->offer)))
        follow_task_start(queue);
}

void note_task_returned(void)
{
    struct slot *slot = self;
    if (!slot || !mine.nesting)
        return;
    struct assignment *assignment = &slot->assignment;
    mine.child = 0;
    if (UNLIKELY(--mine.nesting) && mine.nesting <= DEEPEST_NESTING)
        *assignment = mine.suspended[mine.nesting - 1];
    else
        assignment->task = assignment->await.count = 0;
    assignment->nesting = mine.nesting;
    slot->tasks_returned++;
    if (UNLIKELY(following.is_active))
        follow_task_end();
}

void note_task_follows(uintptr_t task, uintptr_t leader)
{
    struct task_entry *entry = find_task(task);
    if (entry)
        *entry = (struct task_entry){
            task, entry->submitted_at, entry->function, {leader}, .need_count = 1};
}

void note_task_done(uintptr_t task)
{
    struct task_entry *entry = find_task(task);
    if (entry)
        STORE(entry->key, 0);
}

struct await await_of(const void *const *tasks, size_t count, bool any)
{
    return (struct await){count, count == 1 ? (uintptr_t)tasks[0] : (uintptr_t)tasks, .any = any};
}

/* Where the task was submitted, if it takes a worker of this pool to finish it; else 0. */
static uintptr_t submitted_to(uint32_t pool, uintptr_t task)
{
    if (task && task == mine.child)
        return mine.child_submitted_at;
    const struct task_entry *entry = find_task(task);
    for (int step = 0; entry && entry->pool != pool && step < LONGEST_CHAIN; step++) {
        uintptr_t leader = entry->any && entry->need_count > 1 ? 0 : entry->needs[0];
        entry = find_task(leader);
    }
    return entry && entry->pool == pool ? entry->submitted_at : 0;
}

static uintptr_t hazard_in(uint32_t pool, struct await await)
{
    uintptr_t submitted_at = 0;
    for (uint64_t i = 0; i < MIN(await.count, MOST_AWAITED); i++) {
        uintptr_t own = submitted_to(pool, keys_of(&await)[i]);
        if (!own && await.any)
            return 0;
        submitted_at = submitted_at ? submitted_at : own;
    }
    return submitted_at;
}

void note_await_begin(struct await await)
{
    struct slot *slot = self;
    if (!slot)
        return;
    bool again = await.tasks == mine.expired.tasks && await.count == mine.expired.count;
    await.repeats = again ? mine.expired.repeats + 1 : 0;
    bool in_task = mine.nesting && slot->assignment.pool && !await.drains;
    mine.hazard_submitted_at = in_task ? hazard_in(slot->assignment.pool, await) : 0;
    slot->assignment.await = await;
}

void note_await_end(bool done, uintptr_t frame)
{
    struct slot *slot = self;
    if (!slot)
        return;
    if (done && mine.hazard_submitted_at)
        latch_await(frame, mine.hazard_submitted_at);
    mine.hazard_submitted_at = 0;
    mine.expired = done ? (struct await){0} : slot->assignment.await;
    slot->assignment.await.count = 0;
}
