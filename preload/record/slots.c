#include "record/slots.h"

#include "record/nested_waits.h"

#include <pthread.h>
#include <string.h>

/* The slot of an ended thread rests for so many ticks of the record's clock, so that the watcher
 * gets to read its last counts. Twice as many spare slots make sure that one has rested enough. */
enum { REST_TICKS = 64, SPARE_SLOTS = 2 * REST_TICKS };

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
    memset(slot, 0, offsetof(struct slot, state));
}

void slots_begin_alone(struct stack_span stack)
{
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

static int find_room(void)
{
    uint32_t needed = INCREMENT(taken), count = record_provide_slots(needed + SPARE_SLOTS);
    for (uint32_t tries = 0; count && needed <= count && tries < 2 * count; tries++) {
        uint32_t index = (INCREMENT(cursor) - 1) % count;
        if (!claim(record_slot(index), tries >= count))
            continue;
        for (uint32_t used; (used = LOAD(record->header.slots_used)) <= index;)
            CLAIM(record->header.slots_used, used, index + 1);
        return (int)index;
    }
    __atomic_sub_fetch(&taken, 1, __ATOMIC_RELAXED);
    INCREMENT(record->header.threads_refused);
    return -1;
}

int slot_reserve(uintptr_t routine, uintptr_t argument, uintptr_t frame)
{
    int index = find_room();
    if (index < 0)
        return index;
    struct slot *slot = record_slot(index);
    clear_counts(slot);
    slot->born = INCREMENT(record->header.clock);
    slot->died = 0;
    slot->routine = routine;
    slot->argument = argument;
    slot->created_at = frame ? frame_caller(frame) : 0;
    slot->created_depth = own_stack.base - frame;
    return index;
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
    slot->thread_pointer = thread_pointer();
    slot->generation++;
    STORE(slot->state, SLOT_LIVE);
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
    follow_thread_end();
    slot->wait.waiting = false;
    slot->died = INCREMENT(record->header.clock);
    release(slot, SLOT_ENDED);
}

bool slots_prepare(void)
{
    static bool has_key;
    has_key = has_key || pthread_key_create(&exit_key, leave) == 0;
    return has_key;
}

void slots_move_in(void)
{
    int index = self == &alone ? slot_reserve(0, 0, 0) : -1;
    if (index < 0)
        return;
    raw_copy(record_slot(index), &alone, offsetof(struct slot, state));
    slot_enter(record_slot(index), own_stack);
}
