#include "pools/native/groups/containers.h"

#include "base/macros.h"
#include "threads/memory.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), OBJECT_WORDS = MAX_OBJECT_BYTES / WORD };
enum { FUNCTION_BYTES = 32, LARGEST_TASK = 128, NODE_WORDS = 8, MAX_LINKS = 1024 };

enum content { NO_CONTAINER, EMPTY, OTHER_THINGS, TASKS };

/* What is left of an object from one of its members on. */
struct member_view {
    struct target *target;
    uint64_t address;
    const uint64_t *words;
    size_t count;
};

static bool is_code(struct target *target, uint64_t word)
{
    const struct mapping *mapping = memory_mapping_at(target, word);
    return mapping && mapping->executable;
}

static bool points_at_code(struct target *target, uint64_t address)
{
    return is_code(target, memory_word(target, address));
}

/* Gives the payload of an element, or 0 if it is no task of this kind. */
typedef uint64_t task_kind(struct target *target, uint64_t address, size_t size);

/* A std::function, alone or in a structure: what it has captured, and then two functions. */
static uint64_t as_function(struct target *target, uint64_t address, size_t size)
{
    enum { CAPTURED_WORDS = 2 };
    uint64_t words[LARGEST_TASK / WORD];
    if (!target_read(target, address, words, size))
        return 0;
    for (size_t i = CAPTURED_WORDS; i + 1 < size / WORD; i++)
        if (is_code(target, words[i]) && is_code(target, words[i + 1]))
            return address + (i - CAPTURED_WORDS) * WORD;
    return 0;
}

static uint64_t as_callback(struct target *target, uint64_t address, size_t size)
{
    (void)size;
    return points_at_code(target, address) ? address : 0;
}

static uint64_t as_task_pointer(struct target *target, uint64_t address, size_t size)
{
    (void)size;
    enum { ONCE_FLAG = 24 };
    uint64_t task = memory_word(target, address);
    /* A future shares the state of its packaged_task, and keeps it after the task has started. */
    if (memory_has_type(target, task, "NSt13__future_base11_Task_state*"))
        return (uint32_t)memory_word(target, task + ONCE_FLAG) ? 0 : address;
    if (memory_has_type(target, task, "*@([Tt]ask|[Jj]ob|[Ff]unc|Runnable|[Cc]allable)*"))
        return memory_has_type(target, task, "*@(_Sp_counted|[Ww]orker)*") ? 0 : task + WORD;
    return as_function(target, task, FUNCTION_BYTES);
}

/* A run of smaller elements can pass for a larger one only of a kind that comes later. */
static const struct element {
    size_t size;
    task_kind *payload;
} ELEMENTS[] = {
    {FUNCTION_BYTES, as_function}, {8, as_task_pointer}, {16, as_task_pointer}, {16, as_callback}};

struct deque {
    uint64_t map, map_size;
    struct cursor {
        uint64_t at, block, block_end, slot;
    } first, end;
};

static bool is_cursor(struct target *target, const struct deque *deque, const struct cursor *cursor)
{
    return cursor->slot >= deque->map && (cursor->slot - deque->map) / WORD < deque->map_size &&
           cursor->at >= cursor->block && cursor->at < cursor->block_end &&
           memory_word(target, cursor->slot) == cursor->block;
}

static bool holds(struct target *target, const struct deque *deque, struct element element,
                  struct backlog *backlog)
{
    enum { LARGEST_BLOCK = 512 };
    const struct cursor *first = &deque->first, *end = &deque->end;
    uint64_t block = LARGEST_BLOCK - LARGEST_BLOCK % element.size;
    uint64_t from = first->at - first->block;
    uint64_t to = (end->slot - first->slot) / WORD * block + (end->at - end->block);
    if (first->block_end - first->block != block || from % element.size || to % element.size ||
        to - from > INT32_MAX)
        return false;
    *backlog = (struct backlog){(int64_t)((to - from) / element.size), .head = first->at};
    for (uint64_t at = from; at < to && backlog->payload_count < SAMPLED_TASKS;
         at += element.size) {
        uint64_t address = memory_word(target, first->slot + at / block * WORD) + at % block;
        uint64_t payload = element.payload(target, address, element.size);
        if (!payload)
            return false;
        backlog_sample(backlog, payload);
    }
    return true;
}

static enum content read_deque(struct member_view view, struct backlog *backlog)
{
    struct deque deque;
    if (view.count * WORD < sizeof deque)
        return NO_CONTAINER;
    memcpy(&deque, view.words, sizeof deque);
    if (!is_cursor(view.target, &deque, &deque.first) ||
        !is_cursor(view.target, &deque, &deque.end))
        return NO_CONTAINER;
    if (deque.first.at == deque.end.at)
        return EMPTY;
    FOR_EACH(element, ELEMENTS, COUNT_OF(ELEMENTS))
        if (holds(view.target, &deque, *element, backlog))
            return TASKS;
    for (size_t size = FUNCTION_BYTES + WORD; size <= LARGEST_TASK; size += WORD)
        if (holds(view.target, &deque, (struct element){size, as_function}, backlog))
            return TASKS;
    return OTHER_THINGS;
}

static enum content read_list(struct member_view view, struct backlog *backlog)
{
    enum { NEXT, PREVIOUS, SIZE, HEADER_WORDS, VALUE = 2 * WORD };
    const uint64_t *header = view.words;
    if (view.count < HEADER_WORDS || !memory_may_be_pointer(header[NEXT]) ||
        memory_word(view.target, header[NEXT] + WORD) != view.address ||
        memory_word(view.target, header[PREVIOUS]) != view.address)
        return NO_CONTAINER;
    if (header[NEXT] == view.address)
        return EMPTY;
    FOR_EACH(element, ELEMENTS, COUNT_OF(ELEMENTS)) {
        *backlog = (struct backlog){.count = (int64_t)header[SIZE], .head = header[NEXT]};
        uint64_t node = header[NEXT];
        for (uint64_t payload;
             node != view.address && backlog->payload_count < SAMPLED_TASKS &&
             (payload = element->payload(view.target, node + VALUE, element->size));
             node = memory_word(view.target, node))
            backlog_sample(backlog, payload);
        bool whole = backlog->payload_count == MIN(header[SIZE], SAMPLED_TASKS);
        if (whole && backlog->payload_count && header[SIZE] <= INT32_MAX)
            return TASKS;
    }
    return OTHER_THINGS;
}

/* Follows the link at one offset. `tail` is the last node, or as in <sys/queue.h> its link. */
static bool read_chain(struct target *target, uint64_t node, uint64_t tail, size_t link,
                       struct backlog *backlog)
{
    *backlog = (struct backlog){.head = node};
    for (uint64_t passed = 0; memory_may_be_pointer(node) && backlog->count < MAX_LINKS;) {
        uint64_t next = memory_word(target, node + link);
        backlog_sample(backlog, node);
        backlog->count++;
        if (!next)
            return node == tail || node + link == tail;
        if (powerof2(backlog->count)) /* a circle comes back to it before the next */
            passed = node;
        if (next == passed)
            return false;
        node = next;
    }
    return backlog->count == MAX_LINKS;
}

/* Beyond a small node lies another, so the function must be in the same place in each. */
static bool holds_functions(struct target *target, const struct backlog *nodes)
{
    for (size_t offset = 0; offset < (size_t)NODE_WORDS * WORD; offset += WORD) {
        size_t found = 0;
        while (found < nodes->payload_count &&
               points_at_code(target, nodes->payloads[found] + offset))
            found++;
        if (found == nodes->payload_count)
            return true;
    }
    return false;
}

static enum content read_fifo(struct member_view view, struct backlog *backlog)
{
    if (view.count < 2 || !memory_may_be_pointer(view.words[1]))
        return NO_CONTAINER;
    uint64_t head = view.words[0], tail = view.words[1];
    if (!head)
        return tail == view.address ? EMPTY : NO_CONTAINER;
    /* One node is just two equal pointers, as at the end of a full vector. */
    for (size_t link = 0; link < (size_t)NODE_WORDS * WORD; link += WORD)
        if (read_chain(view.target, head, tail, link, backlog) && backlog->count > 1)
            return holds_functions(view.target, backlog) ? TASKS : OTHER_THINGS;
    return NO_CONTAINER;
}

static enum content read_member(struct member_view view, int workers, struct backlog *backlog)
{
    enum content content = read_deque(view, backlog);
    if (content == NO_CONTAINER)
        content = read_list(view, backlog);
    if (content != NO_CONTAINER)
        return content;
    content = read_fifo(view, backlog);
    /* A C pool may list its workers, or what they run, in just the same way. */
    return content == TASKS && backlog->count == workers ? OTHER_THINGS : content;
}

bool containers_read(struct target *target, struct extent object, int workers,
                     struct backlog *backlog)
{
    uint64_t words[OBJECT_WORDS];
    size_t count = MIN((object.end - object.start) / WORD, OBJECT_WORDS);
    if (!target_read(target, object.start, words, count * WORD))
        return false;
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        struct member_view view = {target, object.start + i * WORD, &words[i], count - i};
        struct backlog tasks;
        enum content content = read_member(view, workers, &tasks);
        if (content == EMPTY)
            return false;
        if (content == TASKS && (!found || tasks.count < backlog->count))
            *backlog = tasks;
        found |= content == TASKS;
    }
    return found;
}

/* scheduler::run() notes on its stack the scheduler, and next the thread's own data. */
uint64_t containers_find_scheduler(struct target *target, const struct thread *thread,
                                   uint64_t self)
{
    enum { MAX_WORDS = 4096 };
    uint64_t words[MAX_WORDS], sp = thread->kernel.sp;
    size_t count = memory_read_stack(target, sp, self, words, MAX_WORDS);
    for (size_t i = count; i-- > 1;)
        if (words[i] - sp < count * WORD && words[i - 1] - sp >= count * WORD &&
            memory_has_type(target, words[i - 1], "N*4asio*9schedulerE"))
            return words[i - 1];
    return 0;
}

bool containers_read_scheduler(struct target *target, uint64_t scheduler, struct backlog *backlog)
{
    enum { SCHEDULER_WORDS = 36, FUNCTION = WORD, HANDLER = 3 * WORD };
    uint64_t words[SCHEDULER_WORDS];
    if (!target_read(target, scheduler, words, sizeof words))
        return false;
    struct backlog operations;
    FOR_EACH(front, words, SCHEDULER_WORDS - 1) {
        if (!read_chain(target, front[0], front[1], 0, &operations))
            continue;
        *backlog = (struct backlog){.count = operations.count, .head = operations.head};
        /* One operation, with no function, stands for the reactor's turn. */
        FOR_EACH(operation, operations.payloads, operations.payload_count) {
            if (points_at_code(target, *operation + FUNCTION))
                backlog_sample(backlog, *operation + HANDLER);
            else
                backlog->count--;
        }
        if (backlog->payload_count)
            return true;
    }
    return false;
}
