#include "report/words/fold.h"

#include "base/hash.h"
#include "base/macros.h"
#include "report/words/terms.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum {
    LONGEST_PERIOD = 16,     /* of a recursion, in frames */
    LONG_LIBRARY_CALL = 8,   /* in frames that tell something */
    INNER_LIBRARY_FRAMES = 3 /* shown of such a call */
};

static uint64_t hash_frame(uint64_t hash, const struct frame *frame)
{
    uint64_t place = frame->line ? (uint64_t)frame->line : frame->offset;
    return hash_number(hash_text(hash_text(hash, frame->function), frame->file), place);
}

static bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Frames that every stack has: the C and C++ runtimes, and code without a name. */
static bool is_plumbing(const struct frame *frame)
{
    return frame->library && (!frame->function || starts_with(frame->function, "std::") ||
                              starts_with(frame->function, "__") ||
                              (frame->module && starts_with(basename(frame->module), "libc.so")));
}

static size_t count_telling(const struct frame *from, const struct frame *to)
{
    size_t count = 0;
    for (; from < to; from++)
        count += !is_plumbing(from);
    return count;
}

struct folded unfolded_stack(struct arena *arena, const struct stack *stack)
{
    const struct frame *culprit = stack_culprit(stack);
    struct folded all = {.count = culprit ? stack->depth : 0};
    all.rows = ARENA_ARRAY(arena, struct row, all.count);
    for (size_t i = 0; i < all.count; i++)
        all.rows[i] = (struct row){&stack->frames[i], .guilty = &stack->frames[i] == culprit};
    return all;
}

/* Keeps the user's frames and the call that they made. Where a library does the work, as when there
 * is no user frame at all, what it is busy with is the news, so its inner frames stay too. */
static void fold_libraries(struct folded *folded, const struct stack *stack)
{
    const struct frame *culprit = stack_culprit(stack);
    size_t inner = 0, kept = 0;
    if (culprit->library)
        inner = SIZE_MAX;
    else if (count_telling(stack->frames, culprit) >= LONG_LIBRARY_CALL)
        inner = INNER_LIBRARY_FRAMES;

    for (size_t i = 0; i < folded->count; i++) {
        const struct frame *frame = folded->rows[i].frame;
        bool shown = !frame->library || frame == culprit || frame + 1 == culprit;
        if (!shown && inner && !is_plumbing(frame)) {
            shown = true;
            inner--;
        }
        if (shown)
            folded->rows[kept++] = folded->rows[i];
        else if (kept)
            folded->rows[kept - 1].skipped++;
    }
    folded->count = kept;
    folded->rows[kept - 1].skipped = 0; /* how a thread starts is no news */
}

static bool same_rows(const struct row *a, const struct row *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (hash_frame(HASH_SEED, a[i].frame) != hash_frame(HASH_SEED, b[i].frame))
            return false;
    return true;
}

/* How many more times the first `period` of `count` rows come. */
static size_t count_repeats(const struct row *rows, size_t count, size_t period)
{
    size_t repeats = 0;
    while ((repeats + 2) * period <= count &&
           same_rows(rows, rows + (repeats + 1) * period, period))
        repeats++;
    return repeats;
}

static void fold_recursion(struct folded *folded)
{
    size_t kept = 0;
    for (size_t at = 0; at < folded->count;) {
        size_t period = 0, repeats = 0;
        while (!repeats && ++period <= LONGEST_PERIOD)
            repeats = count_repeats(folded->rows + at, folded->count - at, period);
        if (!repeats)
            period = 1;
        memmove(folded->rows + kept, folded->rows + at, period * sizeof *folded->rows);
        kept += period;
        at += period * (repeats + 1);
        folded->rows[kept - 1].repeats = repeats;
        folded->rows[kept - 1].period = period;
    }
    folded->count = kept;
}

struct folded fold_stack(struct arena *arena, const struct stack *stack)
{
    struct folded folded = unfolded_stack(arena, stack);
    if (folded.count) {
        fold_libraries(&folded, stack);
        fold_recursion(&folded);
    }
    return folded;
}

const char *say_left_out(struct arena *arena, const struct row *row)
{
    if (row->repeats)
        return arena_printf(arena, "... recursion: the %s above, %s",
                            row->period == 1 ? "frame" : say_count(arena, row->period, "frame"),
                            say_count(arena, row->repeats, "more time"));
    if (row->skipped)
        return arena_printf(arena, "... %s", say_count(arena, row->skipped, "library frame"));
    return "";
}

const char *say_call_chain(struct arena *arena, const struct stack *stack, size_t callers)
{
    const struct frame *culprit = stack_culprit(stack);
    const char *text = say_site(arena, stack);
    struct folded folded = fold_stack(arena, stack);
    FOR_EACH(row, folded.rows, folded.count)
        if (callers && row->frame > culprit && row->frame->function) {
            text = say_both(arena, text, " < ", say_function(arena, row->frame));
            callers--;
        }
    return text;
}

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
    const struct frame *culprit = stack_culprit(waiters->stack);
    uint64_t hash = hash_number(hash_number(HASH_SEED, waiters->activity), waiters->wait);
    hash = hash_number(hash_number(hash, waiters->awaits), waiters->awaited_id);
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

static int compare_tids(const void *a, const void *b)
{
    pid_t left = *(const pid_t *)a, right = *(const pid_t *)b;
    return (left > right) - (left < right);
}

/* `merged.count` is already that of the whole bin. */
static void pour(struct arena *arena, struct bin *bin, const struct waiters *waiters)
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

struct waiters *fold_waiters(struct arena *arena, const struct party *party)
{
    struct bin *bins = NULL, *places = NULL;
    const struct waiters *waiters;
    DL_FOREACH(party->waiters, waiters)
        bin_for(arena, &bins, hash_looks(arena, waiters))->merged.count += waiters->count;
    DL_FOREACH(party->waiters, waiters)
        pour(arena, bin_for(arena, &bins, hash_looks(arena, waiters)), waiters);

    struct waiters *new_places = NULL, *old_places = NULL;
    for (struct bin *bin = bins; bin; bin = bin->hh.next) {
        struct waiters *merged = &bin->merged;
        qsort(merged->tids, merged->count, sizeof *merged->tids, compare_tids);
        bool is_new = bin_for(arena, &places, hash_place(merged))->filled++ == 0;
        struct waiters **list = is_new ? &new_places : &old_places;
        DL_APPEND(*list, merged);
    }
    HASH_CLEAR(hh, bins);
    HASH_CLEAR(hh, places);
    DL_CONCAT(new_places, old_places);
    return new_places;
}
