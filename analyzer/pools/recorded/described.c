#include "pools/recorded/described.h"

#include "pools/native/memory.h"
#include "pools/recorded/workers.h"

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
    if (crew->glance != described->journal->glances) {
        crew->is_new = !crew->glance;
        crew->glance = described->journal->glances;
        crew->progress_before = crew->progress;
        crew->busy = crew->awaiting = crew->resting = 0;
        crew->progress = 0;
        read_entry(described->journal->reader, number, &crew->entry);
    }
    return crew;
}

/* The first thread may lend a hand, but is not there for the next task. */
static bool belongs(const struct history *history, const struct crew *crew)
{
    const struct assignment *assignment = &history->slot->assignment;
    return crew && crew->entry.key && crew->entry.born == assignment->pool_born &&
           (assignment->nesting || was_created(history));
}

void described_update(struct described *described)
{
    const struct history *history;
    DL_FOREACH(described->journal->threads, history) {
        const struct assignment *assignment = &history->slot->assignment;
        if (!history->alive || !assignment->pool)
            continue;
        struct crew *crew = muster(described, assignment->pool);
        if (!belongs(history, crew))
            continue;
        crew->busy += assignment->nesting != 0;
        crew->resting += assignment->nesting == 0;
        crew->awaiting += assignment->nesting && assignment->await.count;
        crew->progress += history_progress(history);
    }
    drop_absent(described, described->journal->glances);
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

static const char *name_of(struct scene *scene, const struct pool_entry *entry)
{
    const char *name = *entry->name ? entry->name : NULL;
    if (!name && entry->function)
        name = stacks_function_at(scene->stacks, entry->function);
    return name ? name : arena_printf(&scene->snapshot->arena, "pool %#lx", entry->key);
}

struct pool *described_pool(struct scene *scene, const struct pool_entry *entry)
{
    struct pool *pool = snapshot_pool(scene->snapshot, entry->key);
    if (pool)
        return pool;
    /* GTask raises the limit of its pool, ever more slowly, while all the workers are busy. */
    bool is_gtask = entry->library == LIBRARY_GLIB &&
                    memory_is_in(scene->target, entry->function, "libgio-2.0.so*");
    pool =
        snapshot_add_pool(scene->snapshot, entry->key, is_gtask ? "GTask" : name_of(scene, entry));
    pool->library = LIBRARIES[entry->library % POOL_LIBRARIES].name;
    pool->created_at = stacks_of_call(scene->stacks, entry->created_at);
    pool->max_workers = is_gtask ? 0 : MAX(entry->max_workers, 0);
    pool->can_grow = entry->max_workers != WORKERS_UNKNOWN;
    pool->stopgap = pool->max_workers ? LIBRARIES[entry->library % POOL_LIBRARIES].stopgap : NULL;
    pool->queued = queued_in(entry);
    pool->tasks_started = entry->started;
    return pool;
}

void described_add_pools(const struct described *described, struct scene *scene)
{
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count) {
        const struct history *history = journal_find(described->journal, thread->inner_tid);
        if (!history || !history->alive)
            continue;
        const struct assignment *assignment = &history->slot->assignment;
        const struct crew *crew = find_crew(described, assignment->pool);
        if (belongs(history, crew) && (assignment->nesting || !is_full(crew)))
            history_enlist(history, thread, described_pool(scene, &crew->entry),
                           !assignment->nesting);
    }
}

struct pool *described_pool_numbered(struct reader *reader, struct scene *scene, uint32_t number)
{
    struct pool_entry entry;
    return number && read_entry(reader, number, &entry) ? snapshot_pool(scene->snapshot, entry.key)
                                                        : NULL;
}
