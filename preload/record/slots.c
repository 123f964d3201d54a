#include "record/slots.h"

#include <pthread.h>
#include <string.h>

/* The slot of an ended thread rests for so many ticks of the record's clock, so that the watcher
 * gets to read its last counts. Twice as many spare slots make sure that one has rested enough. */
enum { REST_TICKS = 128, SPARE_SLOTS = 2 * REST_TICKS };

THREAD_LOCAL struct slot *self;
THREAD_LOCAL struct stack_span own_stack;

static struct slot alone;
static uint32_t taken, cursor;
static pthread_key_t exit_key;

int own_tid(void)
{
    /* The kernel's name for a thread's clock is its inverted id, above three bits of type. */
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(clock >> 3);
}

static void clear_counts(struct slot *slot)
{
    memset(&slot->recent, 0, offsetof(struct slot, state) - offsetof(struct slot, recent));
    memset(&slot->recent, NO_SITE, sizeof slot->recent);
}

static void clear_sites(struct slot *slot)
{
    for (uint64_t used = slot->used; used; used &= used - 1)
        slot->sites[__builtin_ctzll(used)] = (struct site){0};
}

void slots_begin_alone(struct stack_span stack)
{
    clear_sites(&alone);
    clear_counts(&alone);
    own_stack = stack;
    taken = cursor = 0;
    self = &alone;
}

static bool claim(struct slot *slot, bool desperate)
{
    uint32_t state = LOAD(slot->state);
    bool rested = desperate || LOAD(record->header.clock) - slot->died >= REST_TICKS;
    return (state == SLOT_FREE || (state == SLOT_ENDED && rested)) &&
           CLAIM(slot->state, state, SLOT_STARTING);
}

static struct slot *find_room(void)
{
    uint32_t needed = INCREMENT(taken), count = record_provide_slots(needed + SPARE_SLOTS);
    for (uint32_t tries = 0; count && needed <= count && tries < 2 * count; tries++) {
        uint32_t index = (INCREMENT(cursor) - 1) % count;
        if (!claim(&record->slots[index], tries >= count))
            continue;
        for (uint32_t used; (used = LOAD(record->header.slots_used)) <= index;)
            CLAIM(record->header.slots_used, used, index + 1);
        return &record->slots[index];
    }
    __atomic_sub_fetch(&taken, 1, __ATOMIC_RELAXED);
    INCREMENT(record->header.threads_refused);
    return NULL;
}

struct slot *slot_reserve(uintptr_t routine, uintptr_t created_at)
{
    struct slot *slot = find_room();
    if (!slot)
        return NULL;
    clear_sites(slot);
    clear_counts(slot);
    slot->creator_tid = self ? self->tid : 0;
    slot->creator_seq = self ? self->seq : 0;
    slot->born = INCREMENT(record->header.clock);
    slot->died = 0;
    slot->routine = routine;
    slot->created_at = created_at;
    return slot;
}

static void release(struct slot *slot, enum slot_state state)
{
    STORE(slot->state, state);
    __atomic_sub_fetch(&taken, 1, __ATOMIC_RELAXED);
}

void slot_cancel(struct slot *slot)
{
    release(slot, SLOT_FREE);
}

void slot_enter(struct slot *slot, struct stack_span stack)
{
    slot->tid = own_tid();
    slot->stack_base = stack.base;
    slot->tenancy++;
    STORE(slot->state, SLOT_LIVE);
    STORE(slot->seq, slot->seq + 1);
    own_stack = stack;
    self = slot;
    pthread_setspecific(exit_key, &exit_key);
}

/* A key's destructor runs however the thread ends: by return, pthread_exit() or cancellation. */
static void leave(void *unused)
{
    (void)unused;
    struct slot *slot = self;
    self = NULL;
    if (!slot || slot == &alone)
        return;
    slot->wait.event = EVENT_NONE;
    slot->died = INCREMENT(record->header.clock);
    release(slot, SLOT_ENDED);
    INCREMENT(slot->seq); /* by now the slot may have a new tenant */
}

bool slots_prepare(void)
{
    static bool has_key;
    has_key = has_key || pthread_key_create(&exit_key, leave) == 0;
    return has_key;
}

void slots_move_in(void)
{
    struct slot *slot = self == &alone ? slot_reserve(0, 0) : NULL;
    if (!slot)
        return;
    raw_copy(slot, &alone, offsetof(struct slot, state));
    raw_copy(slot->sites, alone.sites, sizeof slot->sites);
    slot_enter(slot, own_stack);
}
