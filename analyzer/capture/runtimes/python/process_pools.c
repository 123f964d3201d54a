#include "capture/runtimes/python/process_pools.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/python/queues.h"
#include "capture/target/children.h"

#include <string.h>

enum { PATH_STEPS = 4, MOST_WORKERS = 1024 };

struct py_pool_kind {
    const char *library, *stopgap;
    const char *file, *function; /* that runs in the parent for as long as the pool lives */
    /* One of its variables, and the attributes that lead on from that. */
    const char *workers[PATH_STEPS], *jobs[PATH_STEPS], *held_back[PATH_STEPS];
};

// clang-format off
static const struct py_pool_kind KINDS[] = {
    {"multiprocessing.Pool", "raise the pool's processes",
     "/multiprocessing/pool.py", "Pool._handle_tasks", {"pool"}, {"cache"}, {0}},
    {"ProcessPoolExecutor", "raise max_workers",
     "/futures/process.py", "_ExecutorManagerThread.run",
     {"self", "processes"}, {"self", "pending_work_items"}, {0}},
    {"Celery", "raise --concurrency",
     "/celery/worker/worker.py", "WorkController.start",
     {"self", "pool", "_pool", "_pool"}, {"self", "pool", "_pool", "_cache"},
     {"self", "semaphore", "_waiting"}},
};
// clang-format on

static py_ref follow(struct py_heap *heap, const struct py_frame *frame, const char *const *path)
{
    py_ref object = *path ? py_local(heap, frame, *path) : 0;
    for (int step = 1; step < PATH_STEPS && path[step]; step++)
        object = py_attribute(heap, object, path[step]);
    return object;
}

void py_find_process_pool(struct py_heap *heap, const struct py_frame *frames,
                          struct py_process_pool *pool)
{
    *pool = (struct py_process_pool){.last_workers = pool->last_workers};
    for (const struct py_frame *frame = frames; frame && !pool->kind; frame = frame->outer)
        FOR_EACH(kind, KINDS, COUNT_OF(KINDS))
            if (py_frame_runs(frame, kind->file, kind->function)) {
                pool->kind = kind;
                pool->workers = follow(heap, frame, kind->workers);
                pool->jobs = follow(heap, frame, kind->jobs);
                pool->held_back = follow(heap, frame, kind->held_back);
            }
}

/* None if they are threads, or if this is a worker that has its parent's pool from the fork. */
static size_t list_workers(struct py_heap *heap, py_ref container, pid_t *pids)
{
    struct py_items workers = py_is(heap, container, "list") ? py_items(heap, container)
                                                             : py_dict_values(heap, container);
    size_t count = 0;
    for (size_t i = 0; i < workers.count && workers.count <= MOST_WORKERS; i++) {
        py_ref worker = py_item(heap, workers, i);
        if (!worker)
            continue;
        pids[count] =
            py_count(heap, py_attribute(heap, py_attribute(heap, worker, "_popen"), "pid"));
        pid_t parent = py_count(heap, py_attribute(heap, worker, "_parent_pid"));
        if (!pids[count++] || parent != target_inner_pid(heap->target))
            return 0;
    }
    return count;
}

/* A map is one job of many tasks. Some of an imap's may be done and await their turn. */
static int64_t tasks_left(struct py_heap *heap, py_ref job)
{
    int64_t in_map = py_count(heap, py_attribute(heap, job, "_number_left"));
    int64_t in_imap = py_count(heap, py_attribute(heap, job, "_length")) -
                      py_count(heap, py_attribute(heap, job, "_index")) -
                      py_dict_length(heap, py_attribute(heap, job, "_unsorted"));
    return in_map ?: MAX(in_imap, 1);
}

/* The workers have the oldest tasks, so those change whenever one ends. The jobs that come after
 * them count as one task each. */
static int64_t count_tasks(struct py_heap *heap, py_ref jobs, size_t workers, uint64_t *progress)
{
    struct py_items ids = py_items(heap, jobs), values = py_dict_values(heap, jobs);
    int64_t tasks = 0, unread = py_dict_length(heap, jobs);
    for (size_t i = 0, read = 0; i < values.count && read < workers && heap->reads_left > 0; i++) {
        py_ref job = py_item(heap, values, i);
        if (!job)
            continue;
        int64_t left = tasks_left(heap, job);
        *progress = hash_number(py_hash_value(heap, py_item(heap, ids, i), *progress), left);
        tasks += left;
        unread--;
        read++;
    }
    return tasks + MAX(unread, 0);
}

void py_add_process_pool(struct py_heap *heap, struct look_context *look,
                         struct py_process_pool *found)
{
    if (!found->kind || !py_is_instance(heap, found->jobs, "dict"))
        return;
    pid_t pids[MOST_WORKERS];
    uint64_t progress = HASH_SEED;
    size_t count = list_workers(heap, found->workers, pids);
    int64_t queued = count_tasks(heap, found->jobs, count, &progress) +
                     (int64_t)py_queue(heap, found->held_back).length - (int64_t)count;
    /* A pool that replaces its workers all the time is getting on, and they are dear to open. */
    uint64_t workers = hash_bytes(HASH_SEED, pids, count * sizeof *pids);
    bool is_settled = !found->last_workers || found->last_workers == workers;
    found->last_workers = workers;
    if (!count || queued <= 0 || !is_settled || !target_find_descendants(look->target, pids, count))
        return;
    struct pool *pool = snapshot_add_pool(look->snapshot, found->jobs, found->kind->library);
    pool->library = found->kind->library;
    pool->stopgap = found->kind->stopgap;
    pool->of_processes = true;
    pool->processes = ARENA_ARRAY(&look->snapshot->arena, pid_t, count);
    pool->process_count = count;
    memcpy(pool->processes, pids, count * sizeof *pids);
    pool->queued = queued;
    pool->progress = progress;
}
