/* The threadpool crate. An idle worker has no frame of the crate's, so a pool is seen only while
 * all its workers are inside jobs. Each has the pool's shared data in its outermost frames. */
#include "base/macros.h"
#include "pools/rust/crew.h"

/* The counts come last, after fields whose size depends a little on the compiler. */
enum { FIRST_PLACE = 11, SHARED_WORDS = 17, JOBS_LIMIT = 1 << 30, THREADS_LIMIT = 1 << 16 };

/* These follow each other in the shared data. */
struct counts {
    uint64_t queued, active, size, panics;
};

static bool read_full_pool(struct scene *scene, uint64_t shared, struct counts *counts)
{
    uint64_t references = arc_count(scene->target, shared);
    struct words words =
        words_read(scene->target, &scene->snapshot->arena, shared, references ? SHARED_WORDS : 0);
    for (size_t i = FIRST_PLACE; i + sizeof *counts / sizeof *words.at <= words.count; i++) {
        memcpy(counts, &words.at[i], sizeof *counts);
        if (counts->size && counts->size <= references && counts->active == counts->size &&
            counts->size < THREADS_LIMIT && counts->queued < JOBS_LIMIT && !counts->panics)
            return true;
    }
    return false;
}

static bool threadpool_recognise(struct scene *scene, struct rust_thread *thread,
                                 struct words locals)
{
    (void)locals;
    struct words stack = rust_stack_words(scene, thread);
    struct counts counts;
    for (size_t i = stack.count; i-- > 0;) {
        if (!is_pointer(stack.at[i]) || !read_full_pool(scene, stack.at[i], &counts))
            continue;
        if (!stack_find(stacks_of_thread(scene->stacks, thread->memo.thread), "threadpool::FnBox"))
            return false;
        thread->owner = stack.at[i];
        thread->size = (int)counts.size;
        return true;
    }
    return false;
}

static void threadpool_add_pools(struct scene *scene, struct rust_crew crew)
{
    struct counts counts;
    if (!read_full_pool(scene, crew.members[0]->owner, &counts) || counts.size != crew.count)
        return;
    struct pool *pool = rust_add_pool(scene, crew.members[0], "threadpool", "threadpool");
    pool->stopgap = "give ThreadPool::new() more threads";
    pool->max_workers = (int)counts.size;
    pool->queued = (int64_t)counts.queued;
    FOR_EACH(member, crew.members, crew.count) {
        struct thread *worker = (*member)->memo.thread;
        bool waits = worker->wait.kind != WAIT_NONE;
        rust_add_worker(pool, *member, waits ? ACTIVITY_BLOCKED : ACTIVITY_RUNNING);
        if (waits && pool->queued && (scene->asked || !(*member)->memo.woke))
            rust_explain_wait(scene, worker);
    }
}

const struct rust_library threadpool_library = {threadpool_recognise, threadpool_add_pools,
                                                .reassigns = false};
