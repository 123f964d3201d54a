#include "runtimes/python/inquiry.h"

#include "base/macros.h"
#include "runtimes/python/waits.h"

void py_claim(struct py_inquiry *inquiry, struct py_claim **claims, uint64_t key,
              struct py_thread *thread)
{
    struct py_claim *claim;
    HASH_FIND(hh, *claims, &key, sizeof key, claim);
    if (claim) {
        claim->thread = claim->thread == thread ? thread : NULL;
    } else if (key) {
        claim = ARENA_NEW(inquiry->reader->arena, struct py_claim);
        *claim = (struct py_claim){.key = key, .thread = thread};
        HASH_ADD(hh, *claims, key, sizeof key, claim);
    }
}

struct py_thread *py_claimant(struct py_claim *claims, uint64_t key)
{
    struct py_claim *claim;
    HASH_FIND(hh, claims, &key, sizeof key, claim);
    return claim ? claim->thread : NULL;
}

static void read_thread(struct py_inquiry *inquiry, struct py_thread *thread)
{
    thread->frames = thread->state ? py_read_frames(inquiry->reader, thread->state) : NULL;
    if (!thread->frames)
        return;
    thread->memo.thread->stack = py_stack(inquiry->reader, thread->frames);
    py_claim(inquiry, &inquiry->runners, thread->future, thread);
    py_claim(inquiry, &inquiry->idents, thread->ident, thread);
}

void py_inquire(struct py_census *census, struct py_reader *reader, struct look_context *look)
{
    struct py_inquiry inquiry = {
        .look = look, .heap = reader->heap, .reader = reader, .census = census};
    py_census_find_states(census, reader->heap, look->snapshot);
    FOR_EACH(thread, census->threads, census->memos.count)
        read_thread(&inquiry, thread);
    /* After the frames: an item that is still queued now was not done when its waiter was seen. */
    for (struct py_executor *executor = census->executors; executor; executor = executor->hh.next) {
        py_backlog_update(&executor->backlog, reader->heap, executor->queue);
        executor->pool->queued = executor->backlog.count;
    }
    FOR_EACH(thread, census->threads, census->memos.count)
        if (thread->frames && (!thread->executor || thread->in_task))
            py_explain_wait(&inquiry, thread);

    HASH_CLEAR(hh, inquiry.runners);
    HASH_CLEAR(hh, inquiry.holders);
    HASH_CLEAR(hh, inquiry.idents);
}
