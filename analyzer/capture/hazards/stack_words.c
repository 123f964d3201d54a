#include "capture/hazards/stack_words.h"

#include "base/macros.h"
#include "capture/threads/memory.h"
#include "processor.h"

#include <string.h>

enum {
    FEWEST_MATCHES = 2, /* one leftover may match by chance */
    OBJECT_BYTES = 512, /* a call may be given only a member of an object */
};

static const char *file_at(struct target *target, uint64_t address)
{
    const struct mapping *mapping = memory_mapping_at(target, address);
    return mapping && *mapping->path == '/' ? mapping->path : NULL;
}

struct stack_words {
    const uint64_t *words; /* innermost first */
    size_t count;
};

static struct stack_words words_of(const struct stack_copy *copy)
{
    return (struct stack_words){(const uint64_t *)copy->bytes,
                                MIN(copy->size, sizeof copy->bytes) / sizeof(uint64_t)};
}

/* What belongs to the calls that `frame` has made; nothing if its return address is not found. */
static struct stack_words words_below(struct target *target, const struct stack_copy *copy,
                                      const struct frame *frame)
{
    struct stack_words all = words_of(copy);
    for (size_t i = 0; i < all.count; i++) {
        uint64_t word = plain_code_address(all.words[i]);
        const char *file = (word - 1 - frame->offset) % PAGE_BYTES ? NULL : file_at(target, word);
        if (file && frame->module && strcmp(file, frame->module) == 0)
            return (struct stack_words){all.words, i};
    }
    return (struct stack_words){all.words, 0};
}

uint64_t return_address_of(struct target *target, const struct stack_copy *copy,
                           const struct frame *frame)
{
    struct stack_words below = words_below(target, copy, frame);
    return below.count ? below.words[below.count] : 0;
}

/* Not into a module, whose code and globals the workers of all pools refer to. Heaps and stacks lie
 * high in the address space, where few plain numbers reach. */
static bool points_to_object(struct target *target, uint64_t word)
{
    enum { LOWEST_BIT = 40 };
    return word >> LOWEST_BIT && !(word >> USER_ADDRESS_BITS) && word % sizeof word == 0 &&
           !file_at(target, word);
}

/* A stack also holds leftovers from earlier tasks, among them pointers to other pools. So most of
 * the spare's pointers to an object must be the waiter's too. */
static bool is_mostly_matched(uint64_t word, struct stack_words spare, struct stack_words waiter)
{
    int balance = 0;
    for (size_t i = 0; i < spare.count; i++)
        if (spare.words[i] == word)
            balance += waiter.words[i] == word ? 1 : -1;
    return balance > 0;
}

/* A thread starts with what pthread_create() had in its registers, which is alike for all pools. */
static bool is_inherited(const struct latch *latch, uint64_t word)
{
    FOR_EACH(each, latch->inherited, CALLEE_SAVED_REGISTERS)
        if (*each == word)
            return true;
    return false;
}

static bool is_near(uint64_t word, uint64_t address, uint64_t reach)
{
    return word - (address - reach) <= 2 * reach;
}

static bool points_near(struct stack_words in, uint64_t address, uint64_t reach)
{
    FOR_EACH(word, in.words, in.count)
        if (is_near(*word, address, reach))
            return true;
    return false;
}

bool idle_calls_share_object(struct target *target, const struct latch *latch,
                             const struct frame *loop, const struct frame *task)
{
    struct stack_words spare = words_below(target, &latch->stacks[MOMENT_SPARE_IDLE], loop);
    struct stack_words waiter = words_below(target, &latch->stacks[MOMENT_WAITER_IDLE], loop);
    struct stack_words submit = words_below(target, &latch->stacks[MOMENT_SUBMIT], task);
    int matches = 0;
    /* The submit need not show the pool if the waiter was handed this same work by a sibling. */
    bool was_submitted_to = latch->is_recursive;
    for (size_t i = 0; spare.count == waiter.count && i < spare.count; i++) {
        uint64_t word = spare.words[i];
        if (!points_to_object(target, word) || is_inherited(latch, word))
            continue;
        if (is_mostly_matched(word, spare, waiter)) {
            matches += word == waiter.words[i];
            was_submitted_to |= points_near(submit, word, OBJECT_BYTES);
        } else if (points_near(submit, word, 0) && !points_near(waiter, word, 0) &&
                   !is_near(word, latch->spare_idle.object, OBJECT_BYTES)) {
            /* The submit went to something that the spare serves and the waiter does not. What
             * they have in common is then only shared by their pools, like a logger. */
            return false;
        }
    }
    return was_submitted_to && matches >= FEWEST_MATCHES;
}
