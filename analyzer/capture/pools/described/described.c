#include "capture/pools/described/described.h"

#include "capture/threads/memory.h"
#include "capture/threads/recorded_waits.h"

#include <utlist.h>

/* A described pool as of the latest glance. */
struct pool_sample {
    uint64_t key;
    uint64_t born; /* 0 if the pool is gone */
    int max_workers;
    int64_t queued;
    int busy, awaiting, resting; /* workers in a task, those of them in an await, and the others */
    uint64_t progress, progress_before;
    uint64_t glance;
    bool is_new;
};

static const struct {
    const char *name, *stopgap;
} LIBRARIES[POOL_LIBRARIES] = {
    [LIBRARY_REFPOOL] = {"refpool", "start more workers in refpool_create()"},
    [LIBRARY_GLIB] = {"GThreadPool", "raise g_thread_pool_set_max_threads()"},
};

static bool read_entry(struct reader *reader, uint32_t number, struct pool_entry *entry)
{
    READ_RECORD(reader, pools[(number - 1) % RECORD_POOLS], entry);
    entry->name[POOL_NAME_BYTES - 1] = '\0';
    return number && entry->key && entry->born;
}

void described_deinit(struct described *described)
{
    id_table_clear(&described->samples, NULL);
}

static struct pool_sample *begin_sample(struct described *described, uint32_t number)
{
    const struct record_cache *records = described->records;
    struct pool_sample *sample = ID_TABLE_GET(&described->samples, number, struct pool_sample);
    if (sample->glance != records->glances) {
        struct pool_entry entry;
        bool has_entry = read_entry(records->reader, number, &entry);
        *sample = (struct pool_sample){
            .key = entry.key,
            .born = has_entry ? entry.born : 0,
            .max_workers = entry.max_workers,
            .queued = pool_entry_backlog(&entry),
            .progress_before = sample->progress,
            .glance = records->glances,
            .is_new = !sample->glance,
        };
    }
    return sample;
}

/* The first thread may lend a hand, but is not there for the next task. */
static bool belongs(const struct thread_record *recorded, const struct pool_sample *sample)
{
    const struct assignment *assignment = &recorded->slot.assignment;
    return sample && sample->born && sample->born == assignment->pool_born &&
           (assignment->nesting || was_created(recorded));
}

void described_update(struct described *described)
{
    const struct thread_record *recorded;
    DL_FOREACH(described->records->threads, recorded) {
        const struct assignment *assignment = &recorded->slot.assignment;
        if (!recorded->alive || !assignment->pool)
            continue;
        struct pool_sample *sample = begin_sample(described, assignment->pool);
        if (!belongs(recorded, sample))
            continue;
        sample->busy += assignment->nesting != 0;
        sample->resting += assignment->nesting == 0;
        sample->awaiting += assignment->nesting && assignment->await.count;
        sample->progress += thread_record_progress(recorded);
    }
    id_table_sweep(&described->samples, NULL);
}

/* Threads move between pools, so one that rests is no spare for a pool that is at its limit. */
static bool is_full(const struct pool_sample *sample)
{
    return sample->max_workers > 0 && sample->busy >= sample->max_workers;
}

bool described_is_stalling(const struct described *described, bool provably)
{
    ID_TABLE_FOR_EACH(const struct pool_sample, sample, &described->samples) {
        bool moved = !sample->is_new && sample->progress != sample->progress_before;
        bool stands = sample->busy && sample->queued && !moved;
        if (stands && (provably ? is_full(sample) && sample->awaiting == sample->busy
                                : is_full(sample) || !sample->resting))
            return true;
    }
    return false;
}

static const char *name_of(struct look_context *look, const struct pool_entry *entry)
{
    const char *name = *entry->name ? entry->name : NULL;
    if (!name && entry->function)
        name = stacks_function_at(look->stacks, entry->function);
    return name ? name : arena_printf(&look->snapshot->arena, "pool %#lx", entry->key);
}

struct pool *described_pool(struct look_context *look, const struct pool_entry *entry)
{
    struct pool *pool = snapshot_pool(look->snapshot, entry->key);
    if (pool)
        return pool;
    /* GTask raises the limit of its pool, ever more slowly, while all the workers are busy. */
    bool is_gtask = entry->library == LIBRARY_GLIB &&
                    memory_is_in(look->target, entry->function, "libgio-2.0.so*");
    pool = snapshot_add_pool(look->snapshot, entry->key, is_gtask ? "GTask" : name_of(look, entry));
    pool->library = LIBRARIES[entry->library % POOL_LIBRARIES].name;
    pool->created_at = stacks_of_call(look->stacks, entry->created_at);
    pool->max_workers = is_gtask ? 0 : MAX(entry->max_workers, 0);
    pool->can_grow = entry->max_workers != WORKERS_UNKNOWN;
    pool->stopgap = pool->max_workers ? LIBRARIES[entry->library % POOL_LIBRARIES].stopgap : NULL;
    pool->queued = pool_entry_backlog(entry);
    pool->tasks_started = pool_entry_started(entry);
    return pool;
}

void described_add_pools(const struct described *described, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(described->records, thread->inner_tid);
        if (!recorded || !recorded->alive)
            continue;
        const struct assignment *assignment = &recorded->slot.assignment;
        const struct pool_sample *sample = id_table_find(&described->samples, assignment->pool);
        if (!belongs(recorded, sample) || (!assignment->nesting && is_full(sample)))
            continue;
        struct pool *pool = snapshot_pool(look->snapshot, sample->key);
        struct pool_entry entry;
        if (!pool && read_entry(described->records->reader, assignment->pool, &entry))
            pool = described_pool(look, &entry);
        if (!pool)
            continue;
        thread_record_enlist(recorded, thread, pool, !assignment->nesting);
        thread->why = assignment->nesting ? "its pool says that it is inside a task"
                                          : "its pool says that it has no task";
    }
}

struct pool *described_pool_numbered(struct reader *reader, struct look_context *look,
                                     uint32_t number)
{
    struct pool_entry entry;
    return number && read_entry(reader, number, &entry) ? snapshot_pool(look->snapshot, entry.key)
                                                        : NULL;
}
