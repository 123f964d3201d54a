#include "pools/rust/tokio_memory.h"

#include "base/macros.h"

enum { HANDLE_WORDS = 192, POOL_WORDS = 48, TASKS_LIMIT = 1 << 30 };

/* These four follow each other in the pool, after the queue, whose length is the same as `queued`.
 */
struct pool_counts {
    uint64_t limit, threads, idle, queued;
};

static struct tokio_backlog find_counts(struct words pool, size_t fewest, size_t most)
{
    struct pool_counts counts;
    for (size_t i = 0; i + sizeof counts / sizeof *pool.at <= pool.count; i++) {
        memcpy(&counts, &pool.at[i], sizeof counts);
        if (counts.threads == counts.limit && counts.threads >= fewest && counts.threads <= most &&
            counts.idle == 0 && counts.queued > 0 && counts.queued < TASKS_LIMIT &&
            words_hold((struct words){pool.at, i}, counts.queued))
            return (struct tokio_backlog){counts.threads, (int64_t)counts.queued};
    }
    return (struct tokio_backlog){0};
}

struct tokio_backlog tokio_read_backlog(struct look_context *look, uint64_t handle,
                                        size_t fewest_threads, size_t most_threads)
{
    struct arena *arena = &look->snapshot->arena;
    struct words fields = words_read(look->target, arena, handle, HANDLE_WORDS);
    FOR_EACH(field, fields.at, fields.count) {
        if (!arc_count(look->target, *field))
            continue;
        struct tokio_backlog backlog = find_counts(
            words_read(look->target, arena, *field, POOL_WORDS), fewest_threads, most_threads);
        if (backlog.queued)
            return backlog;
    }
    return (struct tokio_backlog){0};
}

/* The header of a task, which is repr(C). A JoinHandle is a pointer to it. */
struct task_header {
    uint64_t state, queue_next, functions, owner_id;
};

static bool is_awaited_and_ready(uint64_t state)
{
    enum { NOTIFIED = 4, JOIN_INTEREST = 8, JOIN_WAKER = 16, FLAG_BITS = 6, REFERENCES_LIMIT = 16 };
    uint64_t references = state >> FLAG_BITS;
    return (state & ((1 << FLAG_BITS) - 1)) == (NOTIFIED | JOIN_INTEREST | JOIN_WAKER) &&
           references > 0 && references < REFERENCES_LIMIT;
}

static bool polls_a_task(struct look_context *look, uint64_t functions)
{
    enum { FUNCTIONS = 7 };
    struct words table = words_read(look->target, &look->snapshot->arena, functions, FUNCTIONS);
    FOR_EACH(function, table.at, table.count) {
        const char *name = stacks_function_at(look->stacks, *function);
        if (name && strstr(name, "runtime::task::raw"))
            return true;
    }
    return false;
}

enum tokio_task tokio_awaited_task(struct look_context *look, struct words stack)
{
    FOR_EACH(word, stack.at, stack.count) {
        struct task_header task;
        if (memory_may_be_pointer(*word) && target_read(look->target, *word, &task, sizeof task) &&
            is_awaited_and_ready(task.state) && polls_a_task(look, task.functions))
            return task.owner_id ? TOKIO_ASYNC_TASK : TOKIO_BLOCKING_TASK;
    }
    return TOKIO_NO_TASK;
}
