#include "capture/threads/record_cache.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

/* Ended threads are kept for the hazards that they may have latched, and for their last counts. */
enum { ENDED_KEPT = 512, SLOTS_A_READ = 64 };

struct slot_user {
    struct thread_record *recorded; /* NULL once it has ended */
    uint32_t generation;
};

void record_cache_init(struct record_cache *records, struct reader *reader)
{
    *records = (struct record_cache){.reader = reader};
}

const struct thread_record *record_cache_find(const struct record_cache *records, pid_t inner_tid)
{
    struct thread_record *recorded;
    HASH_FIND_INT(records->by_tid, &inner_tid, recorded);
    return recorded;
}

static void forget(struct record_cache *records, struct thread_record *recorded)
{
    if (record_cache_find(records, recorded->tid) == recorded)
        HASH_DEL(records->by_tid, recorded);
    free(recorded);
}

void record_cache_deinit(struct record_cache *records)
{
    struct thread_record *recorded, *next;
    DL_FOREACH_SAFE(records->threads, recorded, next)
        forget(records, recorded);
    free(records->users);
}

static uint64_t tasks_started(const struct slot *slot)
{
    return slot->tasks_returned + slot->assignment.nesting;
}

static void note_change(struct record_cache *records, struct thread_record *recorded)
{
    recorded->changed_ms = records->now_ms;
    recorded->last_change = records->glances;
    records->changed = true;
}

static struct thread_record *add_thread(struct record_cache *records, pid_t tid, size_t offset)
{
    struct thread_record *replaced;
    struct thread_record *recorded = aligned_alloc(_Alignof(struct slot), sizeof *recorded);
    memset(recorded, 0, sizeof *recorded);
    recorded->tid = tid;
    recorded->offset = offset;
    recorded->alive = true;
    recorded->first_glance = records->glances;
    records->new_threads = true;
    DL_APPEND(records->threads, recorded);
    HASH_REPLACE_INT(records->by_tid, tid, recorded, replaced);
    return recorded;
}

static void end_thread(struct record_cache *records, struct slot_user *user)
{
    user->recorded->alive = false;
    note_change(records, user->recorded);
    user->recorded = NULL;
    records->ended_count++;
}

static size_t slot_offset(size_t index)
{
    return offsetof(struct record, slots) + index * sizeof(struct slot);
}

static void take_slot(struct record_cache *records, size_t index, const struct slot *slot)
{
    struct slot_user *user = &records->users[index];
    if (slot->state != SLOT_LIVE && slot->state != SLOT_ENDED)
        return;
    if (slot->generation != user->generation) {
        if (user->recorded)
            end_thread(records, user);
        user->recorded = add_thread(records, slot->tid, slot_offset(index));
        user->generation = slot->generation;
    }
    struct thread_record *recorded = user->recorded;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is copied too */
    if (!recorded || memcmp(&recorded->slot, slot, sizeof *slot) == 0)
        return;
    records->tasks += tasks_started(slot) - tasks_started(&recorded->slot);
    memcpy(&recorded->slot, slot, sizeof *slot);
    note_change(records, recorded);
    if (slot->state == SLOT_ENDED)
        end_thread(records, user);
}

static void forget_oldest_ended(struct record_cache *records)
{
    struct thread_record *recorded, *next;
    DL_FOREACH_SAFE(records->threads, recorded, next) {
        if (!records->threads || records->ended_count <= ENDED_KEPT)
            return;
        if (!recorded->alive) {
            DL_DELETE(records->threads, recorded);
            forget(records, recorded);
            records->ended_count--;
        }
    }
}

bool record_cache_glance(struct record_cache *records, int64_t now_ms)
{
    forget_oldest_ended(records);
    records->changed = records->new_threads = false;
    records->glances++;
    records->now_ms = now_ms;
    if (!reader_refresh(records->reader))
        return false;

    size_t used = reader_header(records->reader)->slots_used;
    if (used > records->user_count) {
        records->users = xrealloc(records->users, used * sizeof *records->users);
        while (records->user_count < used)
            records->users[records->user_count++] = (struct slot_user){0};
    }
    for (size_t first = 0; first < records->user_count; first += SLOTS_A_READ) {
        struct slot slots[SLOTS_A_READ];
        size_t count = MIN(records->user_count - first, SLOTS_A_READ);
        reader_copy(records->reader, slot_offset(first), slots, count * sizeof *slots);
        for (size_t i = 0; i < count; i++)
            take_slot(records, first + i, &slots[i]);
    }
    return true;
}
