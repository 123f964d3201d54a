/* Merges the groups of waiters that folding has made alike. */
#include "base/hash.h"
#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/fold.h"

#include <uthash.h>
#include <utlist.h>

/* Waiters that look alike, or that wait at one place. */
struct bin {
    uint64_t key;
    struct waiters merged;
    size_t filled; /* of merged.tids */
    UT_hash_handle hh;
};

static struct bin *bin_for(struct arena *arena, struct bin **bins, uint64_t key)
{
    struct bin *bin;
    HASH_FIND(hh, *bins, &key, sizeof key, bin);
    if (!bin) {
        bin = ARENA_NEW(arena, struct bin);
        bin->key = key;
        HASH_ADD(hh, *bins, key, sizeof key, bin);
    }
    return bin;
}

static uint64_t hash_place(const struct waiters *waiters)
{
    const struct frame *culprit = blamed_frame(waiters->stack);
    uint64_t hash = hash_number(hash_number(HASH_SEED, waiters->activity), waiters->wait);
    hash = hash_number(hash_number(hash, waiters->awaits), waiters->awaited_id);
    hash = hash_number(hash, waiters->holds);
    return culprit ? hash_frame(hash, culprit) : hash;
}

static uint64_t hash_looks(struct arena *arena, const struct waiters *waiters)
{
    uint64_t hash = hash_number(hash_place(waiters), waiters->awaited_tid);
    struct folded folded = fold_stack(arena, waiters->stack);
    FOR_EACH(row, folded.rows, folded.count)
        hash = hash_frame(hash, row->frame);
    obstack_free(&arena->blocks, folded.rows);
    return hash_text(hash, waiters->detail);
}

/* `merged.count` is already that of the whole bin. */
static void add_to_bin(struct arena *arena, struct bin *bin, const struct waiters *waiters)
{
    struct waiters *merged = &bin->merged;
    if (!merged->tids) {
        size_t count = merged->count;
        *merged = *waiters;
        merged->count = count;
        merged->tids = ARENA_ARRAY(arena, pid_t, count);
        merged->tasks = NULL;
    }
    FOR_EACH(tid, waiters->tids, waiters->count)
        merged->tids[bin->filled++] = *tid;
    const struct awaited_task *task;
    DL_FOREACH(waiters->tasks, task) {
        struct awaited_task *copy = ARENA_NEW(arena, struct awaited_task);
        *copy = *task;
        DL_APPEND(merged->tasks, copy);
    }
}

/* The holders of a resource are workers of a pool too, and are shown once, with the cause. */
static bool is_shown_with(const struct party *cause, const struct party *party,
                          const struct waiters *waiters)
{
    if (party == cause || !waiters->holds || !waiters->count)
        return false;
    const struct waiters *shown;
    DL_FOREACH(cause->waiters, shown)
        if (shown->holds && waiters_include(shown, waiters->tids[0]))
            return true;
    return false;
}

static struct waiters *fold_waiters(struct arena *arena, const struct party *cause,
                                    const struct party *party)
{
    struct bin *bins = NULL, *places = NULL;
    const struct waiters *waiters;
    DL_FOREACH(party->waiters, waiters)
        if (!is_shown_with(cause, party, waiters))
            bin_for(arena, &bins, hash_looks(arena, waiters))->merged.count += waiters->count;
    DL_FOREACH(party->waiters, waiters)
        if (!is_shown_with(cause, party, waiters))
            add_to_bin(arena, bin_for(arena, &bins, hash_looks(arena, waiters)), waiters);

    struct waiters *new_places = NULL, *old_places = NULL;
    for (struct bin *bin = bins; bin; bin = bin->hh.next) {
        struct waiters *merged = &bin->merged;
        bool is_new = bin_for(arena, &places, hash_place(merged))->filled++ == 0;
        struct waiters **list = is_new ? &new_places : &old_places;
        DL_APPEND(*list, merged);
    }
    HASH_CLEAR(hh, bins);
    HASH_CLEAR(hh, places);
    DL_CONCAT(new_places, old_places);
    return new_places;
}

const struct finding *fold_finding(struct arena *arena, const struct finding *finding)
{
    struct finding *folded = ARENA_NEW(arena, struct finding);
    *folded = *finding;
    folded->parties = NULL;
    const struct party *party;
    DL_FOREACH(finding->parties, party) {
        struct party *copy = ARENA_NEW(arena, struct party);
        *copy = *party;
        copy->waiters = fold_waiters(arena, finding->parties, party);
        DL_APPEND(folded->parties, copy);
    }
    return folded;
}
