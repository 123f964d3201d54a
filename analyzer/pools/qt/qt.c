/* QThreadPool, and with it QtConcurrent: found from its threads and read from memory. A pool's id
 * is the address of the QThreadPool, which is also what the preloaded library notes at a submit. */
#include "base/macros.h"
#include "pools/qt/layout.h"
#include "pools/sources.h"
#include "threads/memory.h"

#include <libiberty/libiberty.h>
#include <string.h>
#include <utlist.h>

struct qt {
    struct roster *roster;
    struct qt_layout layout;
    unsigned failed_looks; /* in a row, at pools whose layout is not known yet */
};

static void *open_qt(struct look_context *look)
{
    int major = target_find_mapping(look->target, "libQt6Core*.so*")   ? 6
                : target_find_mapping(look->target, "libQt5Core*.so*") ? 5
                                                                       : 0;
    if (!major)
        return NULL;
    struct qt *qt = xcalloc(1, sizeof *qt);
    qt->roster = roster_open(look);
    qt->layout.major = major;
    return qt;
}

static void close_qt(void *state)
{
    roster_close(((struct qt *)state)->roster);
    free(state);
}

/* Qt's own pools are those that its zero-initialised data points at. */
static bool is_global(struct target *target, const struct mapping *library, uint64_t handle)
{
    enum { MAX_DATA_SIZE = 128 << 10, PAGE = 4096 };
    size_t count;
    const struct mapping *mappings = target_mappings(target, &count), *last = library;
    while (last + 1 < mappings + count && strcmp(last[1].path, library->path) == 0)
        last++;
    uint64_t page[PAGE / sizeof handle], end = last->end + MAX_DATA_SIZE;
    if (last + 1 < mappings + count)
        end = *last[1].path || last[1].start != last->end ? last->end : MIN(end, last[1].end);
    for (uint64_t at = last->end - sizeof page; at < end; at += sizeof page)
        if (target_read(target, at, page, sizeof page) &&
            memmem(page, sizeof page, &handle, sizeof handle))
            return true;
    return false;
}

/* Qt 6 names a pool's threads after its objectName. */
static const char *name_of(struct look_context *look, const struct thread *worker,
                           struct ledger *ledger)
{
    if (worker->name && strcmp(worker->name, "Thread (pooled)") != 0)
        return worker->name;
    if (!ledger->role) {
        const struct mapping *library = target_find_mapping(look->target, "libQt[56]Core*.so*");
        ledger->role = library && is_global(look->target, library, ledger->id) ? "global" : "";
    }
    return *ledger->role ? ledger->role
                         : arena_printf(&look->snapshot->arena, "QThreadPool %#lx", ledger->id);
}

static struct pool *pool_of(struct qt *qt, struct look_context *look, const struct thread *thread,
                            uint64_t manager)
{
    uint64_t handle = memory_word(look->target, manager + sizeof(uint64_t));
    if (!handle)
        return NULL;
    struct ledger *ledger = roster_ledger(qt->roster, handle);
    if (ledger->pool_look != qt->roster->look) {
        ledger->pool_look = qt->roster->look;
        ledger->pool = snapshot_add_pool(look->snapshot, handle, name_of(look, thread, ledger));
        ledger->pool->library = "QThreadPool";
        ledger->pool->stopgap = "raise QThreadPool::setMaxThreadCount()";
    }
    return ledger->pool;
}

static void enlist(struct qt *qt, struct look_context *look, struct thread *thread)
{
    enum { WAIT_CONDITION_SIZE = 96 };
    uint64_t object = roster_tie(qt->roster, look, thread, qt_recognise_worker);
    struct qt_worker worker;
    if (!object || !qt_read_worker(look->target, object, &worker))
        return;
    struct pool *pool = pool_of(qt, look, thread, worker.manager);
    if (!pool)
        return;
    if (thread->wait.object - worker.ready < WAIT_CONDITION_SIZE)
        pool_add_worker(pool, thread, ACTIVITY_IDLE);
    else
        roster_add_busy(qt->roster, look, pool, thread);
}

static bool describe(struct qt *qt, struct look_context *look, struct pool *pool)
{
    struct qt_pool state;
    uint64_t manager = memory_word(look->target, pool->id + sizeof(uint64_t));
    if (!qt_read_pool(look->target, &qt->layout, manager, &state))
        return false;
    /* A worker that has called releaseThread() has lent its place to another. */
    pool->max_workers = (int)MIN(MAX((int64_t)state.maximum - state.reserved, 1), INT32_MAX);
    pool->tentative = state.active > pool->worker_count;
    backlog_apply(&state.backlog, qt->roster, look, pool);
    return true;
}

static void look_at_qt(void *state, struct look_context *look)
{
    enum { PATIENCE_LOOKS = 3 };
    struct qt *qt = state;
    size_t first = look->snapshot->pool_count;
    roster_check_layout(qt->roster, look, "QThreadPool");
    roster_call(qt->roster, look);
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        if (!thread->pool)
            enlist(qt, look, thread);

    bool failed = false;
    struct pool *pool;
    DL_FOREACH(look->snapshot->pools, pool)
        if (pool->index >= first && !describe(qt, look, pool))
            failed |= !qt->layout.threads && pool_is_all_blocked(pool);
    qt->failed_looks = failed ? qt->failed_looks + 1 : 0;
    if (failed && (look->thorough || qt->failed_looks >= PATIENCE_LOOKS))
        snapshot_add_caveat(look->snapshot,
                            "this release of Qt keeps its thread pools in an unknown way, so their "
                            "queues cannot be read",
                            !look->thorough);
}

const struct pool_source qt_source = {open_qt, look_at_qt, close_qt};
