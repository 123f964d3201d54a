#include "pools/tbb/layout.h"

#include "base/hash.h"
#include "base/macros.h"
#include "threads/memory.h"

enum {
    WORD = sizeof(uint64_t),
    LINE = 128, /* what oneTBB aligns and pads to */
    MAX_SLOT_SIZE = 3 * LINE,
    MAX_SLOTS = 4096,
    MAX_LANES = 64,
    TASK_HEADER_SIZE = 64,
    FIFO_STREAM_OFFSET = LINE + 16,
    DEQUE_BLOCK_SIZE = 512,
};

struct thread_data {
    uint64_t previous, next;
    uint16_t index;
    uint8_t is_worker;
    uint64_t dispatcher, arena;
    uint64_t slot[2]; /* the second from 2021.10, which puts a member before it */
};

struct dispatcher {
    uint64_t thread_data, context, affinity, self, isolation, wait_context;
    uint8_t outermost;
};

static bool read_thread(struct target *target, uint64_t address, struct thread_data *data,
                        struct dispatcher *dispatcher)
{
    return target_read(target, address, data, sizeof *data) && data->is_worker <= 1 &&
           memory_may_be_pointer(data->dispatcher) && data->dispatcher % LINE == 0 &&
           target_read(target, data->dispatcher, dispatcher, sizeof *dispatcher) &&
           dispatcher->thread_data == address && dispatcher->self == data->dispatcher;
}

uint64_t tbb_recognise_thread(struct target *target, const struct member *member, uint64_t root)
{
    (void)member;
    struct thread_data data;
    struct dispatcher dispatcher;
    return read_thread(target, root, &data, &dispatcher) ? root : 0;
}

/* A slot ends with the address of its dispatcher, which lies behind all the slots. */
static bool measure_slot(struct target *target, const struct thread_data *data, uint64_t slot,
                         struct tbb_seat *seat)
{
    uint64_t words[MAX_SLOT_SIZE / WORD];
    if (slot <= data->arena || slot % LINE || !target_read(target, slot, words, sizeof words))
        return false;
    for (size_t i = LINE / WORD + 3; i < COUNT_OF(words); i++) {
        if (words[i] == data->dispatcher) {
            seat->dispatcher_offset = i * WORD;
            seat->slot_size = roundup((i + 1) * WORD, LINE);
            seat->slots = slot - data->index * seat->slot_size;
            return true;
        }
    }
    return false;
}

bool tbb_read_seat(struct target *target, uint64_t thread_data, struct tbb_seat *seat)
{
    struct thread_data data;
    struct dispatcher dispatcher;
    if (!read_thread(target, thread_data, &data, &dispatcher))
        return false;
    *seat = (struct tbb_seat){
        .arena = data.arena, .is_worker = data.is_worker, .dispatching = !dispatcher.outermost};
    if (!measure_slot(target, &data, data.slot[0], seat))
        measure_slot(target, &data, data.slot[1], seat);
    return true;
}

/* A task with an affinity is queued as a proxy, which stays behind when its mailbox twin is run. */
static bool is_pending(struct target *target, uint64_t task)
{
    enum { IS_PROXY = 1, IN_POOL_AND_MAILBOX = 3 };
    uint64_t words[TASK_HEADER_SIZE / WORD + 1];
    if (!task || !target_read(target, task, words, sizeof words))
        return false;
    return !(words[1] & IS_PROXY) ||
           (words[TASK_HEADER_SIZE / WORD] & IN_POOL_AND_MAILBOX) == IN_POOL_AND_MAILBOX;
}

/* Looks at the first few of `count` tasks in a row, and takes the rest to be like them. */
static void add_tasks(struct target *target, uint64_t first, uint64_t in_a_row, uint64_t count,
                      struct backlog *backlog)
{
    enum { CHECKED = 16 };
    uint64_t tasks[CHECKED], pending = 0;
    size_t checked = MIN(in_a_row, CHECKED);
    if (!checked || !target_read(target, first, tasks, checked * WORD))
        return;
    FOR_EACH(task, tasks, checked) {
        if (is_pending(target, *task)) {
            pending++;
            backlog_sample(backlog, *task + TASK_HEADER_SIZE);
        }
    }
    backlog->count += (int64_t)(pending == checked ? count : pending);
    backlog->head = hash_number(hash_number(backlog->head, first), tasks[0]);
}

static bool read_slot(struct target *target, const struct tbb_seat *seat, uint64_t address,
                      struct tbb_arena *arena)
{
    uint64_t words[MAX_SLOT_SIZE / WORD];
    if (!target_read(target, address, words, seat->slot_size))
        return false;
    const uint64_t *end = &words[seat->dispatcher_offset / WORD];
    uint64_t published = words[1], head = words[2];
    uint64_t tail = end[-3], capacity = end[-2], tasks = end[-1];
    if (tail > capacity || capacity > UINT32_MAX)
        return false;
    arena->occupied += (words[0] & UINT8_MAX) != 0;
    if (published && head < tail)
        add_tasks(target, tasks + head * WORD, tail - head, tail - head, &arena->backlog);
    return true;
}

/* A lane is libstdc++'s std::deque. */
static bool read_lane(struct target *target, uint64_t address, struct backlog *backlog)
{
    struct {
        uint64_t map, map_size;
        struct {
            uint64_t at, first, last, block;
        } start, finish;
    } deque;
    if (!target_read(target, address, &deque, sizeof deque) ||
        deque.start.last - deque.start.first != DEQUE_BLOCK_SIZE)
        return false;
    uint64_t blocks = (deque.finish.block - deque.start.block) / WORD;
    uint64_t count = (blocks * DEQUE_BLOCK_SIZE + (deque.finish.at - deque.finish.first) -
                      (deque.start.at - deque.start.first)) /
                     WORD;
    if (count > UINT32_MAX)
        return false;
    add_tasks(target, deque.start.at, MIN(count, (deque.start.last - deque.start.at) / WORD), count,
              backlog);
    return true;
}

bool tbb_read_enqueued(struct target *target, uint64_t arena, struct backlog *backlog)
{
    struct {
        uint64_t population, lanes;
        uint32_t count;
    } stream;
    if (arena % LINE || !target_read(target, arena + FIFO_STREAM_OFFSET, &stream, sizeof stream) ||
        !memory_may_be_pointer(stream.lanes) || !stream.count || stream.count > MAX_LANES ||
        !powerof2(stream.count))
        return false;
    for (uint32_t i = 0; i < stream.count; i++)
        if (stream.population >> i & 1 && !read_lane(target, stream.lanes + i * LINE, backlog))
            return false;
    return true;
}

bool tbb_read_arena(struct target *target, const struct tbb_seat *seat, struct tbb_arena *arena)
{
    if (!seat->slots)
        return false;
    uint64_t size = memory_word(target, seat->slots + seat->dispatcher_offset) - seat->slots;
    if (size % seat->slot_size || size / seat->slot_size > MAX_SLOTS)
        return false;
    *arena = (struct tbb_arena){.slots = (int)(size / seat->slot_size)};
    for (uint64_t offset = 0; offset < size; offset += seat->slot_size)
        if (!read_slot(target, seat, seat->slots + offset, arena))
            return false;
    return tbb_read_enqueued(target, seat->arena, &arena->backlog);
}

size_t tbb_list_neighbours(struct target *target, uint64_t arena,
                           uint64_t neighbours[static TBB_MAX_ARENAS])
{
    size_t count = 0;
    for (uint64_t at = arena; count < TBB_MAX_ARENAS;) {
        uint64_t next = memory_word(target, at + WORD);
        if (next == arena || !next || memory_word(target, next) != at)
            break;
        at = neighbours[count++] = next;
    }
    return count;
}
