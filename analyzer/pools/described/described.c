#include "pools/described/described.h"

#include "threads/memory.h"
#include "threads/recorded_waits.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

struct crew {
    uint32_t number;
    struct pool_entry entry;
    int busy, awaiting, resting; /* workers in a task, those of them in an await, and the others */
    uint64_t progress, progress_before;
    uint64_t glance;
    bool is_new;
    UT_hash_handle hh;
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

static void drop_absent(struct described *described, uint64_t glance)
{
    struct crew *crew, *next;
    HASH_ITER(hh, described->crews, crew, next) {
        if (crew->glance != glance) {
            HASH_DEL(described->crews, crew);
            free(crew);
        }
    }
}

void described_deinit(struct described *described)
{
    drop_absent(described, 0);
}

static struct crew *find_crew(const struct described *described, uint32_t number)
{
    struct crew *crew;
    HASH_FIND(hh, described->crews, &number, sizeof number, crew);
    return crew;
}

static struct crew *muster(struct described *described, uint32_t number)
{
    struct crew *crew = find_crew(described, number);
    if (!crew) {
        crew = memset(aligned_alloc(_Alignof(struct crew), sizeof *crew), 0, sizeof *crew);
        crew->number = number;
        HASH_ADD(hh, described->crews, number, sizeof number, crew);
    }
    if (crew->glance != described->records->glances) {
        crew->is_new = !crew->glance;
        crew->glance = described->records->glances;
        crew->progress_before = crew->progress;
        crew->busy = crew->awaiting = crew->resting = 0;
        crew->progress = 0;
        read_entry(described->records->reader, number, &crew->entry);
    }
    return crew;
}

/* The first thread may lend a hand, but is not there for the next task. */
static bool belongs(const struct thread_record *recorded, const struct crew *crew)
{
    const struct assignment *assignment = &recorded->slot.assignment;
    return crew && crew->entry.key && crew->entry.born == assignment->pool_born &&
           (assignment->nesting || was_created(recorded));
}

void described_update(struct described *described)
{
    const struct thread_record *recorded;
    DL_FOREACH(described->records->threads, recorded) {
        const struct assignment *assignment = &recorded->slot.assignment;
        if (!recorded->alive || !assignment->pool)
            continue;
        struct crew *crew = muster(described, assignment->pool);
        if (!belongs(recorded, crew))
            continue;
        crew->busy += assignment->nesting != 0;
        crew->resting += assignment->nesting == 0;
        crew->awaiting += assignment->nesting && assignment->await.count;
        crew->progress += thread_record_progress(recorded);
    }
    drop_absent(described, described->records->glances);
}

static int64_t queued_in(const struct pool_entry *entry)
{
    return MAX((int64_t)(entry->queued - entry->started - entry->dropped), 0);
}

/* Threads move between pools, so one that rests is no spare for a pool that is at its limit. */
static bool is_full(const struct crew *crew)
{
    return crew->entry.max_workers > 0 && crew->busy >= crew->entry.max_workers;
}

bool described_is_stalling(const struct described *described, bool provably)
{
    for (const struct crew *crew = described->crews; crew; crew = crew->hh.next) {
        bool moved = !crew->is_new && crew->progress != crew->progress_before;
        bool stands = crew->busy && queued_in(&crew->entry) && !moved;
        if (stands && (provably ? is_full(crew) && crew->awaiting == crew->busy
                                : is_full(crew) || !crew->resting))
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
    pool->queued = queued_in(entry);
    pool->tasks_started = entry->started;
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
        const struct crew *crew = find_crew(described, assignment->pool);
        if (belongs(recorded, crew) && (assignment->nesting || !is_full(crew)))
            thread_record_enlist(recorded, thread, described_pool(look, &crew->entry),
                                 !assignment->nesting);
    }
}

struct pool *described_pool_numbered(struct reader *reader, struct look_context *look,
                                     uint32_t number)
{
    struct pool_entry entry;
    return number && read_entry(reader, number, &entry) ? snapshot_pool(look->snapshot, entry.key)
                                                        : NULL;
}
