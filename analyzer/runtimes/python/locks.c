#include "runtimes/python/locks.h"

#include "base/macros.h"

#include <utlist.h>

enum { LOCK_WORD = 16, RLOCK_OWNER = 24, MUTEX_HELD_AND_WANTED = 3 };

bool py_is_lock(struct py_heap *heap, py_ref object)
{
    return py_is(heap, object, "_thread.lock") || py_is(heap, object, "_thread.RLock");
}

/* A frame's stack holds the object of a call or a `with` block, or else a method bound to it. */
static py_ref subject_in(struct py_heap *heap, struct py_items slots, size_t index)
{
    py_ref object = py_slot_item(heap, slots, index);
    py_ref bound = py_bound_to(heap, object);
    return bound ? bound : object;
}

/* Older locks point to a semaphore. Newer ones are one byte, and their waiters sleep elsewhere. */
static bool is_contended(struct py_heap *heap, py_ref lock, const struct thread *waiter)
{
    uint64_t word = py_field(heap, lock, LOCK_WORD);
    return (word && word == waiter->wait.object) || (uint8_t)word == MUTEX_HELD_AND_WANTED;
}

py_ref py_called_primitive(struct py_inquiry *inquiry, const struct py_thread *waiter)
{
    struct py_heap *heap = inquiry->heap;
    struct py_items operands = py_slots(inquiry->reader, waiter->frames, PY_OPERANDS);
    for (size_t i = 0; i < operands.count; i++) {
        py_ref subject = subject_in(heap, operands, i);
        if (py_is_instance(heap, subject, "_queue.SimpleQueue") ||
            (py_is_lock(heap, subject) && is_contended(heap, subject, waiter->memo.thread)))
            return subject;
    }
    return 0;
}

static void claim_locks(struct py_inquiry *inquiry, struct py_thread *thread)
{
    struct py_heap *heap = inquiry->heap;
    py_ref let_go = 0;
    const struct py_frame *frame;
    LL_FOREACH2(thread->frames, frame, outer) {
        if (py_frame_runs(frame, "/threading.py", "Condition.wait"))
            let_go = py_attribute(heap, py_local(heap, frame, "self"), "_lock");
        struct py_items blocks = py_slots(inquiry->reader, frame, PY_OPEN_BLOCKS);
        for (size_t i = 0; i < blocks.count; i++) {
            py_ref subject = subject_in(heap, blocks, i);
            if (py_is(heap, subject, "Condition"))
                subject = py_attribute(heap, subject, "_lock");
            if (subject != let_go && py_is_lock(heap, subject))
                py_claim(inquiry, &inquiry->holders, subject, thread);
        }
    }
}

struct need *py_lock_need(struct py_inquiry *inquiry, const struct py_thread *waiter, py_ref lock)
{
    struct snapshot *snapshot = inquiry->look->snapshot;
    if (py_is(inquiry->heap, lock, "_thread.RLock")) {
        uint64_t ident = py_field(inquiry->heap, lock, RLOCK_OWNER);
        struct py_thread *owner = py_claimant(inquiry->idents, ident);
        return owner && owner != waiter ? need_thread(snapshot, owner->memo.thread, NULL) : NULL;
    }
    if (!inquiry->holders_found)
        FOR_EACH(thread, inquiry->census->threads, inquiry->census->memos.count)
            claim_locks(inquiry, thread);
    inquiry->holders_found = true;
    /* A plain Lock has no owner: any thread may release it. */
    struct py_thread *holder = py_claimant(inquiry->holders, lock);
    return holder ? need_thread(snapshot, holder->memo.thread,
                                "the lock's holder is the thread inside its `with` block")
                  : NULL;
}
