#include "capture/pools/native/first_signs.h"

#include "base/hash.h"

/* One to see who is blocked, and one to see that they still are. */
enum { LOOKS_FOR_A_PROOF = 2 };

struct start_group {
    bool has_spare;
};

void first_signs_deinit(struct first_signs *signs)
{
    id_table_clear(&signs->places, NULL);
}

/* Many waits go through one function of a library, so the depth of the stack counts too. */
static uint64_t place_of(const struct slot *slot)
{
    return hash_number(hash_number(HASH_SEED, slot->wait.caller),
                       slot->stack_base - slot->wait.frame);
}

static bool is_at_rest(const struct first_signs *signs, const struct thread_record *recorded)
{
    const bool *is_harmless = id_table_find(&signs->places, place_of(&recorded->slot));
    return thread_record_is_waiting(recorded) && is_harmless && *is_harmless;
}

static uint64_t group_of(const struct slot *slot)
{
    return slot->routine ^ slot->created_at << 1;
}

static bool has_just_stopped(const struct first_signs *signs, const struct record_cache *records,
                             const struct thread_record *recorded)
{
    return recorded->last_change + 1 == records->glances && was_created(recorded) &&
           thread_record_is_waiting(recorded) && !is_at_rest(signs, recorded);
}

bool first_signs_glance(struct first_signs *signs, const struct record_cache *records)
{
    struct id_table groups = {0};
    const struct thread_record *recorded;
    for (recorded = records->threads; recorded; recorded = recorded->next)
        if (has_just_stopped(signs, records, recorded))
            ID_TABLE_GET(&groups, group_of(&recorded->slot), struct start_group);
    for (recorded = groups.entries ? records->threads : NULL; recorded; recorded = recorded->next) {
        struct start_group *group = id_table_find(&groups, group_of(&recorded->slot));
        if (group && recorded->alive)
            group->has_spare |= is_at_rest(signs, recorded);
    }
    ID_TABLE_FOR_EACH(struct start_group, group, &groups)
        if (!group->has_spare)
            signs->looks_wanted = LOOKS_FOR_A_PROOF;
    id_table_clear(&groups, NULL);
    return signs->looks_wanted;
}

void first_signs_learn(struct first_signs *signs, const struct record_cache *records,
                       const struct snapshot *snapshot)
{
    enum { MOST_PLACES = 4096 };
    signs->looks_wanted -= signs->looks_wanted > 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct thread_record *recorded = record_cache_find(records, thread->inner_tid);
        bool is_known = thread->pool || thread->managed || thread->still_ms;
        if (!recorded || !thread_record_is_waiting(recorded) || !is_known)
            continue;
        bool is_blocked = thread->dispatch || (thread->pool && thread->activity != ACTIVITY_IDLE);
        *ID_TABLE_GET(&signs->places, place_of(&recorded->slot), bool) =
            thread->managed || !is_blocked;
    }
    if (id_table_count(&signs->places) > MOST_PLACES)
        id_table_sweep(&signs->places, NULL);
}
