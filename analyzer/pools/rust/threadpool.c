/* The threadpool crate. Its workers have no mark of their own, so a pool is seen only once each has
 * been found waiting. They have the pool's shared data in their outermost frames. */
#include "base/macros.h"
#include "pools/rust/crew.h"

enum { JOBS_LIMIT = 1 << 30, UNBOUNDED_CHANNEL = 1 };

/* Arc<ThreadPoolSharedData>. The fields of any other layout would not pass for these. */
struct shared {
    uint64_t references, weak;
    uint64_t has_stack_size, stack_size, name[3];
    uint64_t receiver_lock, channel_kind, channel;
    uint64_t empty_signal, join_generation;
    uint64_t queued, active, size, panics;
};

static bool read_pool(struct target *target, uint64_t address, struct shared *pool)
{
    return memory_may_be_pointer(address) && target_read(target, address, pool, sizeof *pool) &&
           pool->weak == 1 && pool->has_stack_size <= 1 &&
           pool->channel_kind == UNBOUNDED_CHANNEL && arc_count(target, address) &&
           memory_may_be_pointer(pool->channel) && pool->size && pool->size <= pool->references &&
           pool->active <= pool->size && pool->queued < JOBS_LIMIT;
}

static bool threadpool_recognise(struct look_context *look, struct rust_thread *thread,
                                 struct words locals)
{
    (void)locals;
    struct words stack = rust_stack_words(look, thread);
    struct shared shared;
    for (size_t i = stack.count; i-- > 0;) {
        if (read_pool(look->target, stack.at[i], &shared)) {
            thread->owner = stack.at[i];
            return true;
        }
    }
    return false;
}

static void threadpool_add_pools(struct look_context *look, struct rust_crew crew)
{
    struct shared shared;
    if (!read_pool(look->target, crew.members[0]->owner, &shared) || shared.size != crew.count)
        return;
    struct pool *pool = rust_add_pool(look, crew.members[0], "threadpool", "threadpool");
    pool->stopgap = "give ThreadPool::new() more threads";
    pool->max_workers = (int)shared.size;
    pool->queued = (int64_t)shared.queued;
    /* Memory tells how many are in jobs, but not which. */
    enum activity waiting = shared.active == shared.size ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
    FOR_EACH(member, crew.members, crew.count) {
        struct thread *worker = (*member)->memo.thread;
        rust_add_worker(pool, *member, worker->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : waiting);
        if (worker->activity == ACTIVITY_BLOCKED && pool->queued &&
            (look->thorough || !(*member)->memo.woke))
            rust_explain_wait(look, worker);
    }
}

const struct rust_library threadpool_library = {threadpool_recognise, threadpool_add_pools,
                                                .reassigns = false};
