#include "capture/dryrun/instant.h"

#include "base/macros.h"
#include "capture/dryrun/protocol.h"
#include "capture/target/raw.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

struct block {
    uint64_t start, end; /* of the part of it that has been needed */
    uint64_t taken_start;
    size_t taken_size;
    uint8_t *bytes;
    bool is_hot; /* it has been seen to change */
};

static struct block *need(struct instant *instant, uint64_t start, uint64_t end)
{
    struct block *block = ID_TABLE_GET(&instant->blocks, start / PIECE_BYTES, struct block);
    block->start = block->end ? MIN(block->start, start) : start;
    block->end = MAX(block->end, end);
    return block;
}

/* Reads the hot blocks again, or the others. True if none has changed. */
static bool reread(struct instant *instant, struct target *target, bool hot)
{
    uint8_t now[PIECE_BYTES];
    bool is_same = true;
    ID_TABLE_FOR_EACH(struct block, block, &instant->blocks) {
        if (block->is_hot != hot)
            continue;
        size_t size = target_read_some(target, block->start, now, block->end - block->start);
        if (block->bytes && block->start == block->taken_start && size == block->taken_size &&
            memcmp(block->bytes, now, size) == 0)
            continue;
        is_same = false;
        block->is_hot |= block->bytes != NULL;
        block->bytes = memcpy(xrealloc(block->bytes, size + 1), now, size);
        block->taken_start = block->start;
        block->taken_size = size;
    }
    return is_same;
}

void instant_need(struct instant *instant, const struct mapping *mapping)
{
    if (!mapping || mapping->end - mapping->start > SANDBOX_BYTES / 2)
        return;
    for (uint64_t at = mapping->start, end; at < mapping->end; at = end) {
        end = MIN(at - at % PIECE_BYTES + PIECE_BYTES, mapping->end);
        need(instant, at, end);
    }
}

/* Few blocks change, and they can be read twice between two requests. If the rest are the same
 * before and after that, then all were so at that moment. */
void instant_take(struct instant *instant, struct target *target, const struct thread *thread)
{
    enum { MOST_ROUNDS = 16 };
    if (id_table_count(&instant->blocks) > SANDBOX_BYTES / PIECE_BYTES)
        return;
    reread(instant, target, false);
    reread(instant, target, true);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        struct thread before = *thread, after = *thread;
        if (!target_await_rest(target, &before, &thread->kernel))
            return;
        reread(instant, target, true);
        if (reread(instant, target, true) && target_time_thread(target, &after) &&
            after.kernel.wakeups == before.kernel.wakeups && reread(instant, target, false))
            return;
    }
}

void instant_overlay(struct instant *instant, uint64_t start, uint8_t *bytes, size_t size)
{
    const struct block *block = need(instant, start, start + size);
    uint64_t from = MAX(start, block->taken_start),
             to = MIN(start + size, block->taken_start + block->taken_size);
    if (from < to)
        memcpy(bytes + (from - start), block->bytes + (from - block->taken_start), to - from);
}

void instant_drop(struct instant *instant)
{
    ID_TABLE_FOR_EACH(struct block, block, &instant->blocks) {
        free(block->bytes);
        *block = (struct block){block->start, block->end, .is_hot = block->is_hot};
    }
    id_table_sweep(&instant->blocks, NULL);
}
