#include "tell/words/fold.h"

#include "base/hash.h"
#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/terms.h"

#include <string.h>

enum {
    LONGEST_PERIOD = 16,     /* of a recursion, in frames */
    LONG_LIBRARY_CALL = 8,   /* in frames that tell something */
    INNER_LIBRARY_FRAMES = 3 /* shown of such a call */
};

uint64_t hash_frame(uint64_t hash, const struct frame *frame)
{
    uint64_t place = frame->line ? (uint64_t)frame->line : frame->offset;
    return hash_number(hash_text(hash_text(hash, frame->function), frame->file), place);
}

static bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Frames that every stack has: a language's core library, and code without a name. */
static bool is_plumbing(const struct frame *frame)
{
    static const char *const core_modules[] = {"libc.so", "libc-2.",   "libpthread",
                                               "ld-musl", "java.base", "System.Private.CoreLib"};
    if (!frame->library)
        return false;
    FOR_EACH(module, core_modules, frame->module ? COUNT_OF(core_modules) : 0)
        if (starts_with(basename(frame->module), *module))
            return true;
    return !frame->function || starts_with(frame->function, "std::") ||
           starts_with(frame->function, "__");
}

/* How a library goes to sleep is no news to one who has called it. */
static bool only_waits(const struct frame *frame)
{
    return frame->function &&
           (strcasestr(frame->function, "wait") || strcasestr(frame->function, "futex"));
}

static size_t count_telling(const struct frame *from, const struct frame *to)
{
    size_t count = 0;
    for (; from < to; from++)
        count += !is_plumbing(from) && !only_waits(from);
    return count;
}

struct folded unfolded_stack(struct arena *arena, const struct stack *stack)
{
    const struct frame *culprit = blamed_frame(stack);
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
    else if (!culprit->function || count_telling(stack->frames, culprit) >= LONG_LIBRARY_CALL)
        inner = INNER_LIBRARY_FRAMES;

    for (size_t i = 0; i < folded->count; i++) {
        const struct frame *frame = folded->rows[i].frame;
        bool shown = !frame->library || frame == culprit || frame + 1 == culprit;
        if (!shown && inner && !is_plumbing(frame) && (culprit->library || !only_waits(frame))) {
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
    const struct frame *culprit = blamed_frame(stack);
    const char *text = say_site(arena, stack);
    struct folded folded = fold_stack(arena, stack);
    FOR_EACH(row, folded.rows, folded.count)
        if (callers && row->frame > culprit && row->frame->function) {
            text = say_both(arena, text, " < ", say_function(arena, row->frame));
            callers--;
        }
    return text;
}

const char *say_named_site(struct arena *arena, const struct stack *stack)
{
    enum { MOST_NAMES = 2 };
    const struct frame *culprit = blamed_frame(stack);
    if (!culprit || (!culprit->library && culprit->function))
        return culprit ? say_site(arena, stack) : "";
    const char *text = "";
    size_t names = 0;
    FOR_EACH(frame, stack->frames, stack->depth)
        if (frame->function && !is_plumbing(frame) && names++ < MOST_NAMES)
            text = say_both(arena, text, " < ", say_function(arena, frame));
    return text;
}
