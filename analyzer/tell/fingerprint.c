/* Suppression files hold fingerprints, so what goes into one cannot change. */
#include "tell/fingerprint.h"

#include "base/hash.h"
#include "base/macros.h"
#include "tell/scratch.h"
#include "tell/words/blame.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

enum {
    MOST_FUNCTIONS = 3,
    STRAY_RATIO = 4, /* so many times fewer threads than the first group are there by chance */
    RUST_HASH_LENGTH = sizeof "::h0123456789abcdef" - 1,
};

static uint64_t hash_letters(uint64_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isdigit((unsigned char)text[i]))
            hash = hash_bytes(hash, &text[i], 1);
    return hash;
}

/* Without what a compiler appends to a copy of a function. */
static size_t stem_length(const char *function)
{
    static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",  ".cold",
                                           ".lto_priv.",  ".llvm.", " [clone", "/0x"};
    size_t length = strlen(function);
    FOR_EACH(suffix, suffixes, COUNT_OF(suffixes)) {
        const char *found = strstr(function, *suffix);
        if (found)
            length = MIN(length, (size_t)(found - function));
    }
    const char *hash = function + length - MIN(length, RUST_HASH_LENGTH);
    if (strncmp(hash, "::h", 3) == 0 &&
        strspn(hash + 3, "0123456789abcdef") == RUST_HASH_LENGTH - 3)
        length -= RUST_HASH_LENGTH;
    return length;
}

static uint64_t hash_function(uint64_t hash, const struct frame *frame)
{
    size_t length = stem_length(frame->function);
    /* Compilers number lambdas: {lambda()#2}, $_2, lambda$main$2, <Main>b__2_0, {closure#2}. */
    bool numbered = strpbrk(frame->function, "#$<");
    hash = numbered ? hash_letters(hash, frame->function, length)
                    : hash_bytes(hash, frame->function, length);
    return hash_text(hash, frame->file && !frame->library ? basename(frame->file) : NULL);
}

/* A program's own wrapper around a wait is shared by all its bugs; the caller tells them apart.
 * This is quicker to suspect one than blamed_frame(), since here a wrong guess does no harm. */
static bool sounds_like_a_wait(const char *function)
{
    static const char *const words[] = {"wait", "get",  "join",  "lock",   "sleep",
                                        "sync", "take", "pop",   "result", "acquire",
                                        "recv", "push", "submit"};
    FOR_EACH(word, words, COUNT_OF(words))
        if (strcasestr(function, *word))
            return true;
    return false;
}

/* Sets `last` to the outermost frame that went in. */
static uint64_t hash_calls(const struct stack *stack, const struct frame **last)
{
    const struct frame *culprit = *last = stack_culprit(stack);
    uint64_t hash = hash_function(HASH_SEED, culprit);
    int functions = 1;
    for (const struct frame *caller = culprit + 1; caller < stack->frames + stack->depth;
         caller++) {
        if (functions == MOST_FUNCTIONS || !sounds_like_a_wait((*last)->function))
            break;
        if (caller->library || !caller->function ||
            strcmp(caller->function, (*last)->function) == 0)
            continue;
        hash = hash_function(hash, caller);
        *last = caller;
        functions++;
    }
    return hash;
}

/* Release 0.1.0 took packaged libraries for the user's code. Where it marked the right line all the
 * same, and its fingerprint told that line's function from others, that fingerprint stays. */
static bool hash_as_first_released(const struct stack *stack, uint64_t *hash)
{
    SCRATCH(arena);
    struct frame *frames = ARENA_ARRAY(arena, struct frame, stack->depth);
    for (size_t i = 0; i < stack->depth; i++) {
        frames[i] = stack->frames[i];
        frames[i].library &= !frames[i].packaged;
    }
    const struct stack then = {frames, stack->depth};
    if (blamed_frame(&then) - frames != blamed_frame(stack) - stack->frames ||
        !stack_culprit(&then)->function)
        return false;
    const struct frame *last;
    *hash = hash_calls(&then, &last);
    return last - frames >= stack_culprit(stack) - stack->frames;
}

static uint64_t hash_site(const struct party *party, const struct stack *stack)
{
    const struct frame *culprit = stack_culprit(stack);
    if (!stack || !culprit || !culprit->function) {
        /* An offset would not survive a rebuild, which leaves little to go by. */
        const char *name = party->name ? party->name : "";
        const char *module = culprit && culprit->module ? basename(culprit->module) : "";
        return hash_letters(hash_letters(HASH_SEED, module, strlen(module)), name, strlen(name));
    }
    uint64_t hash;
    return hash_as_first_released(stack, &hash) ? hash : hash_calls(stack, &culprit);
}

/* Which of several equally guilty groups comes first is chance, so the least hash stands for all.
 */
static uint64_t hash_party(const struct party *party)
{
    const struct waiters *first = party->waiters, *waiters;
    uint64_t least = hash_site(party, first ? first->stack : NULL);
    if (party->sites) /* who is where changes all the time, but the largest share does not */
        return least;
    DL_FOREACH(first, waiters)
        if (waiters->awaits == first->awaits && waiters->count * STRAY_RATIO > first->count &&
            stack_culprit(waiters->stack))
            least = MIN(least, hash_site(party, waiters->stack));
    return least;
}

struct fingerprint fingerprint_of(const struct finding *finding)
{
    const struct waiters *guilty = guilty_waiters(finding);
    uint64_t hash = guilty && !finding->parties->waiters
                        ? hash_site(finding->parties, guilty->stack)
                        : hash_party(finding->parties);
    /* So is which member of a cycle is called its cause. */
    const struct party *party;
    if (finding->cause == CAUSE_POOL_CYCLE || finding->cause == CAUSE_LOCK_CYCLE)
        DL_FOREACH(finding->parties, party)
            if (party->role == ROLE_PARTNER)
                hash = MIN(hash, hash_party(party));

    struct fingerprint fingerprint;
    snprintf(fingerprint.text, sizeof fingerprint.text, "%08" PRIx32,
             (uint32_t)(hash ^ hash >> 32));
    return fingerprint;
}
