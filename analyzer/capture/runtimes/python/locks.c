#include "capture/runtimes/python/locks.h"

#include <string.h>
#include <utlist.h>

enum { LOCK_WORD = 16, RLOCK_OWNER = 24, MUTEX_HELD_AND_WANTED = 3 };

bool py_is_lock(struct py_heap *heap, py_ref object)
{
    return py_is(heap, object, "_thread.lock") || py_is(heap, object, "_thread.RLock");
}

/* Older locks point to a semaphore. Newer ones are one byte, and their waiters sleep elsewhere. */
static bool is_contended(struct py_heap *heap, py_ref lock, const struct thread *waiter)
{
    uint64_t word = py_field(heap, lock, LOCK_WORD);
    return (word && word == waiter->wait.object) || (uint8_t)word == MUTEX_HELD_AND_WANTED;
}

py_ref py_called_primitive(struct py_heap *heap, const struct py_thread *waiter)
{
    struct py_items operands = py_slots(heap, waiter->frames, PY_OPERANDS);
    for (size_t i = 0; i < operands.count; i++) {
        py_ref subject = py_slot_subject(heap, operands, i);
        if (py_is_instance(heap, subject, "_queue.SimpleQueue") ||
            py_is(heap, subject, "_multiprocessing.SemLock") ||
            (py_is_lock(heap, subject) && is_contended(heap, subject, waiter->facts->thread)))
            return subject;
    }
    return 0;
}

static void enter_block(struct py_search *search, struct py_thread *thread, py_ref object)
{
    const py_ref keys[] = {object, py_type(search->heap, object)};
    FOR_EACH(key, keys, COUNT_OF(keys)) {
        struct py_block **blocks = ID_TABLE_GET(&search->blocks, *key, struct py_block *);
        struct py_block *block = ARENA_NEW(&search->snapshot->arena, struct py_block);
        *block = (struct py_block){thread, object, NULL};
        LL_PREPEND(*blocks, block);
    }
}

static void find_blocks(struct py_search *search, struct py_thread *thread)
{
    struct py_heap *heap = search->heap;
    py_ref let_go = 0;
    const struct py_frame *frame;
    LL_FOREACH2(py_thread_frames(search->process, thread), frame, outer) {
        if (py_frame_runs(frame, "/threading.py", "Condition.wait"))
            let_go = py_attribute(heap, py_local(heap, frame, "self"), "_lock");
        struct py_items blocks = py_slots(heap, frame, PY_OPEN_BLOCKS);
        for (size_t i = 0; i < blocks.count; i++) {
            py_ref subject = py_slot_subject(heap, blocks, i);
            if (py_is(heap, subject, "Condition"))
                subject = py_attribute(heap, subject, "_lock");
            if (subject && subject != let_go)
                enter_block(search, thread, subject);
        }
    }
}

const struct py_block *py_blocks_on(struct py_search *search, py_ref object)
{
    if (!search->blocks_found)
        ID_TABLE_FOR_EACH(struct py_thread, thread, &search->process->threads)
            find_blocks(search, thread);
    search->blocks_found = true;
    struct py_block **blocks = id_table_find(&search->blocks, object);
    return blocks ? *blocks : NULL;
}

static struct need *need_owner(struct py_search *search, uint64_t ident)
{
    struct py_thread *owner = ident ? py_thread_with_ident(search->process, ident) : NULL;
    return owner ? need_thread(search->snapshot, owner->facts->thread, NULL) : NULL;
}

static struct need *need_holder(struct py_search *search, const struct py_block *block)
{
    return need_thread(search->snapshot, block->thread->facts->thread,
                       "the lock's holder is the thread inside its `with` block");
}

struct need *py_lock_need(struct py_search *search, const struct py_thread *waiter, py_ref lock)
{
    if (py_is(search->heap, lock, "_thread.RLock")) {
        uint64_t ident = py_field(search->heap, lock, RLOCK_OWNER);
        return ident != waiter->ident ? need_owner(search, ident) : NULL;
    }
    /* Any other lock has no owner: any thread may release it. */
    const struct py_block *first = py_blocks_on(search, lock), *block;
    LL_FOREACH(first, block)
        if (block->thread != first->thread)
            return NULL;
    return first ? need_holder(search, first) : NULL;
}

/* Its first text: the path of its file, or its key. */
static const char *lock_name(struct py_search *search, py_ref lock)
{
    enum { ATTRIBUTES_SEARCHED = 8 };
    struct py_items values = py_attributes(search->heap, lock).values;
    const char *name = NULL;
    for (size_t i = 0; !name && i < MIN(values.count, ATTRIBUTES_SEARCHED); i++)
        name = py_string(search->heap, &search->snapshot->arena, py_item(search->heap, values, i));
    return name;
}

struct need *py_named_lock_need(struct py_search *search, py_ref lock)
{
    const char *name = lock_name(search, lock);
    const struct py_block *block;
    LL_FOREACH(py_blocks_on(search, py_type(search->heap, lock)), block)
        if (block->object == lock ||
            (name && strcmp(name, lock_name(search, block->object) ?: "") == 0))
            return need_holder(search, block);
    return NULL;
}

struct need *py_import_need(struct py_search *search, py_ref module_lock)
{
    return need_owner(search,
                      py_address(search->heap, py_attribute(search->heap, module_lock, "owner")));
}
