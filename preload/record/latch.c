#include "record/latch.h"

#include <sys/param.h>
#include <time.h>

enum { PLACES = 1024, ALWAYS_LATCHED = 3 };

/* While a latch is in use its state is its ticket, plus HELD. */
enum { HELD = 1, INDEX_SHIFT = 1, SERIAL_SHIFT = 5, FIRST_TICKET = 1 << SERIAL_SHIFT };
enum { COPYING = 1 }; /* in place of the ticket of a stack copy */
_Static_assert(RECORD_LATCHES << INDEX_SHIFT <= FIRST_TICKET, "a ticket holds its latch's index");

/* Not in the record, which is trusted with no pointer. */
static const struct slot *waiters[RECORD_LATCHES];

struct place_counts *place_counts(uint64_t place)
{
    static struct place_counts places[PLACES], overflow;
    for (unsigned probe = 0; probe < TABLE_PROBES; probe++) {
        struct place_counts *counts = &places[(spread(place, PLACES) + probe) % PLACES];
        if (counts->place == place || (!counts->place && CLAIM(counts->place, 0, place)))
            return counts;
    }
    return &overflow;
}

bool place_hit_is_due(uint64_t place)
{
    uint32_t hits = ++place_counts(place)->hits;
    return hits <= ALWAYS_LATCHED || powerof2(hits);
}

static unsigned index_of(uint32_t ticket)
{
    return (ticket % FIRST_TICKET >> INDEX_SHIFT) % RECORD_LATCHES;
}

static uint32_t *state_of(uint32_t ticket)
{
    return &record->header.latch_states[index_of(ticket)];
}

static bool is_held(uint32_t state)
{
    return state >= FIRST_TICKET && state & HELD;
}

/* A free latch, or else the one that has been open for longest. */
static int choose_latch(uint32_t *state)
{
    int chosen = -1;
    for (int i = 0; i < RECORD_LATCHES; i++) {
        uint32_t each = LOAD(record->header.latch_states[i]);
        if (each != LATCH_FULL && !is_held(each) && (chosen < 0 || each < *state)) {
            chosen = i;
            *state = each;
        }
    }
    return chosen;
}

uint32_t latch_open(void)
{
    static uint32_t serial;
    uint32_t state = 0;
    int index = record ? choose_latch(&state) : -1;
    if (index < 0)
        return 0;
    uint32_t ticket = INCREMENT(serial) << SERIAL_SHIFT | index << INDEX_SHIFT;
    if (ticket < FIRST_TICKET || !CLAIM(*state_of(ticket), state, ticket))
        return 0;

    static const char blank[offsetof(struct latch, stacks)];
    struct latch *latch = &record->latches[index];
    const struct assignment *assignment = &self->assignment;
    raw_copy(latch, blank, sizeof blank);
    waiters[index] = self;
    latch->ticket = ticket;
    latch->clock = LOAD(record->header.clock);
    latch->tid = self->tid;
    latch->routine = self->routine;
    if (assignment->nesting && assignment->pool)
        raw_copy(&latch->pool, &record->pools[(assignment->pool - 1) % RECORD_POOLS],
                 sizeof latch->pool);
    return ticket;
}

struct latch *latch_of(uint32_t ticket)
{
    return ticket >= FIRST_TICKET && record && (LOAD(*state_of(ticket)) & ~HELD) == ticket
               ? &record->latches[index_of(ticket)]
               : NULL;
}

const struct slot *latch_waiter(uint32_t ticket)
{
    return waiters[index_of(ticket)] ?: self;
}

static void change_state(uint32_t ticket, uint32_t state)
{
    if (latch_of(ticket) && !CLAIM(*state_of(ticket), ticket, state))
        CLAIM(*state_of(ticket), ticket | HELD, state);
}

void latch_hold(uint32_t ticket)
{
    change_state(ticket, ticket | HELD);
}

void latch_publish(uint32_t ticket)
{
    change_state(ticket, LATCH_FULL);
}

void latch_drop(uint32_t ticket)
{
    change_state(ticket, LATCH_FREE);
}

void latch_copy_stack(uint32_t ticket, enum stack_moment moment, uintptr_t frame)
{
    struct latch *latch = latch_of(ticket);
    /* On a fiber's stack there is no telling how much can be read. */
    uintptr_t depth = own_stack.base - frame;
    if (!latch || depth > own_stack.reach)
        return;
    struct stack_copy *copy = &latch->stacks[moment];
    if (__atomic_exchange_n(&copy->ticket, COPYING, __ATOMIC_ACQUIRE) == COPYING)
        return;
    copy->tid = self->tid;
    copy->frame = frame;
    copy->size = MIN(depth, LATCH_STACK_BYTES);
    raw_copy(copy->bytes, (const void *)frame, MIN(depth, LATCH_STACK_BYTES));
    STORE(copy->ticket, ticket);
}

void latch_await(uintptr_t frame, uintptr_t submitted_at)
{
    uint32_t ticket = place_hit_is_due(place_key(submitted_at, place_of(frame))) ? latch_open() : 0;
    struct latch *latch = latch_of(ticket);
    if (!latch)
        return;
    latch_hold(ticket);
    latch->submitted_at = submitted_at;
    latch->await = self->assignment.await;
    latch_copy_stack(ticket, MOMENT_WAIT, frame);
    latch_publish(ticket);
}

bool latches_unread(void)
{
    for (int i = 0; record && i < RECORD_LATCHES; i++) {
        uint32_t state = LOAD(record->header.latch_states[i]);
        if (state == LATCH_FULL || is_held(state))
            return true;
    }
    return false;
}

void latches_await_idling(void)
{
    enum { STEP_NS = 1000000, MOST_STEPS = 200 }; /* a turn on a CPU that many others want */
    for (int i = 0, steps = 0; record && i < RECORD_LATCHES; i++) {
        const struct latch *latch = &record->latches[i];
        while (is_held(LOAD(record->header.latch_states[i])) && waiters[i] != self &&
               !latch->pool.key && !latch->is_library_submit && !latch->shares_queue &&
               steps++ < MOST_STEPS)
            SYSCALL(nanosleep, &(struct timespec){.tv_nsec = STEP_NS});
    }
}

void latches_publish_held(void)
{
    for (int i = 0; record && i < RECORD_LATCHES; i++) {
        uint32_t state = LOAD(record->header.latch_states[i]);
        if (is_held(state))
            latch_publish(state & ~HELD);
    }
}
