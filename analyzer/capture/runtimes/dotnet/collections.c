#include "capture/runtimes/dotnet/collections.h"

#include "base/macros.h"

enum { MAX_SEGMENTS = 1024, MAX_ITEM_BYTES = 64, WORD = sizeof(uint64_t) };

bool is_collection(struct object object)
{
    return object_is(object, "@(BlockingCollection|ConcurrentQueue|Queue|LinkedList)`1");
}

/* The items of an array that is used as a ring. */
static void walk_ring(struct queue_walk *walk, struct object array, uint32_t first, uint32_t count)
{
    struct heap *heap = &walk->clr->heap;
    const struct contract *contract = &walk->clr->contract;
    int64_t wanted = MIN(walk->limit - walk->count, count);
    walk->count += count;
    if (wanted <= 0 || !array.type)
        return;
    uint64_t length = heap_number(heap, array.address + contract->array_length, sizeof(uint32_t));
    uint64_t size =
        heap_number(heap, array.type->address + contract->table_flags, sizeof(uint16_t));
    for (int64_t i = 0; length && i < wanted; i++) {
        uint64_t item = array.address + contract->array_items + (first + i) % length * size;
        for (uint64_t at = 0; at < MIN(size, MAX_ITEM_BYTES); at += WORD) {
            struct object object = object_behind(heap, item + at);
            if (object.type)
                walk->visit(walk->context, object);
        }
    }
}

static void walk_segment(struct queue_walk *walk, struct object segment)
{
    struct heap *heap = segment.heap;
    uint64_t ends = object_field_address(segment, "_headAndTail");
    uint32_t tail = heap_number(heap, ends + walk->tail_at, sizeof tail);
    uint32_t head = heap_number(heap, ends + walk->head_at, sizeof head);
    uint32_t size = (uint32_t)object_number(segment, "_slotsMask") + 1, count = tail - head;
    /* A segment that was full once has its tail moved on by twice its size. */
    if (count > size)
        count -= 2 * size;
    if (count <= size)
        walk_ring(walk, object_get(segment, "_slots"), head, count);
}

static void walk_list(struct queue_walk *walk, struct object list)
{
    int64_t count = object_number(list, "count");
    struct object node = object_get(list, "head");
    for (int64_t i = 0; node.type && i < MIN(walk->limit - walk->count, count); i++) {
        walk->visit(walk->context, object_get(node, "item"));
        node = object_get(node, "next");
    }
    walk->count += MAX(count, 0);
}

/* Each segment is a ring, whose two indices have padding before, between and after them. */
static void walk_single_reader_queue(struct queue_walk *walk, struct object segment)
{
    enum {
        BASE_SIZE_AT = 4,
        OTHER_BYTES = 4 * WORD + 5 * sizeof(int32_t),
        PADDINGS = 3,
        LAST_AT = 12
    };
    struct heap *heap = segment.heap;
    for (int i = 0; segment.type && i < MAX_SEGMENTS; i++, segment = object_get(segment, "_next")) {
        uint64_t size = heap_number(heap, segment.type->address + BASE_SIZE_AT, sizeof(uint32_t));
        uint64_t padding = (size - OTHER_BYTES) / PADDINGS,
                 at = object_field_address(segment, "_state") + padding;
        uint32_t first = heap_number(heap, at, sizeof first);
        uint32_t last = heap_number(heap, at + padding + LAST_AT, sizeof last);
        struct object array = object_get(segment, "_array");
        walk_ring(walk, array, first,
                  (last - first) &
                      (heap_number(heap, array.address + heap->length_at, sizeof last) - 1));
    }
}

void walk_collection(struct queue_walk *walk, struct object collection)
{
    if (object_is(collection, "BlockingCollection`1"))
        collection = object_get(collection, "_collection");
    if (object_is(collection, "LinkedList`1")) {
        walk_list(walk, collection);
    } else if (object_is(collection, "SingleProducerSingleConsumerQueue`1")) {
        walk_single_reader_queue(walk, object_get(collection, "_head"));
    } else if (object_is(collection, "@(Queue|Deque)`1")) {
        walk_ring(walk, object_get(collection, "_array"), object_number(collection, "_head"),
                  object_number(collection, "_size"));
    } else {
        struct object segment = object_get(collection, "_head");
        for (int i = 0; segment.type && i < MAX_SEGMENTS; i++) {
            walk_segment(walk, segment);
            segment = object_get(segment, "_nextSegment");
        }
    }
}

void walk_local_queue(struct queue_walk *walk, struct object queue)
{
    /* A worker leaves a hole where it takes an item to run inline. In a long queue, few matter. */
    enum { SHORT_QUEUE = 256 };
    uint32_t head = object_number(queue, "m_headIndex");
    int32_t count = (int32_t)((uint32_t)object_number(queue, "m_tailIndex") - head);
    if (count <= 0)
        return;
    struct object items = object_get(queue, "m_array");
    uint32_t mask = object_number(queue, "m_mask");
    walk_ring(walk, items, head, count);
    for (int32_t i = 0; count <= SHORT_QUEUE && i < count; i++)
        walk->count -= !object_element(items, (head + i) & mask).type;
}
