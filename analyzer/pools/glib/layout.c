#include "pools/glib/layout.h"

#include "base/hash.h"
#include "threads/memory.h"

struct async_queue {
    uint64_t mutex, condition[2];
    uint64_t head, tail;
    uint32_t length;
    uint64_t free_item;
    uint32_t waiting_threads, references;
};

struct link {
    uint64_t data, next, previous;
};

static bool is_code(struct target *target, uint64_t address)
{
    const struct mapping *mapping = memory_mapping_at(target, address);
    return mapping && mapping->executable;
}

/* GLib's other threads of its own are started with no data. */
uint64_t glib_recognise_worker(struct target *target, const struct member *member, uint64_t root)
{
    (void)member;
    struct {
        uint64_t function, data;
    } thread;
    bool is_worker =
        target_read(target, root, &thread, sizeof thread) && is_code(target, thread.function) &&
        memory_is_in(target, thread.function, GLIB_LIBRARY) && memory_may_be_pointer(thread.data);
    return is_worker ? thread.data : 0;
}

static bool read_queue(struct target *target, uint64_t address, struct async_queue *queue)
{
    return memory_may_be_pointer(address) && target_read(target, address, queue, sizeof *queue) &&
           queue->references == 1 && !queue->head == !queue->length &&
           !queue->tail == !queue->length;
}

bool glib_read_pool(struct target *target, uint64_t address, struct glib_pool *pool)
{
    struct async_queue queue;
    return memory_may_be_pointer(address) && target_read(target, address, pool, sizeof *pool) &&
           is_code(target, pool->function) && pool->max_threads >= -1 && pool->threads > 0 &&
           pool->running <= 1 && read_queue(target, pool->queue, &queue) &&
           queue.waiting_threads <= (uint32_t)pool->threads;
}

bool glib_is_queue_futex(const struct glib_pool *pool, uint64_t futex)
{
    return futex - pool->queue < offsetof(struct async_queue, head);
}

/* Tasks are pushed at the head and taken from the tail. */
bool glib_read_queue(struct target *target, const struct glib_pool *pool, struct backlog *backlog)
{
    struct async_queue queue;
    if (!read_queue(target, pool->queue, &queue))
        return false;
    *backlog = (struct backlog){.count = queue.length};
    struct link link = {.previous = queue.tail};
    for (int i = 0; i < SAMPLED_TASKS && link.previous; i++) {
        if (!target_read(target, link.previous, &link, sizeof link))
            break;
        if (i == 0)
            backlog->head = hash_number(queue.tail, link.data);
        if (memory_may_be_pointer(link.data))
            backlog_sample(backlog, link.data);
    }
    return true;
}
