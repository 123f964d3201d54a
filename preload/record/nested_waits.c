#include "record/nested_waits.h"

#include "record/latch.h"

#include <sys/param.h>

enum {
    /* A place that has submitted so often is followed only now and then, which bounds the cost. */
    SUBMITS_ALWAYS_FOLLOWED = 256,
    SUBMITS_A_SAMPLE = 32,
    WAKES_PASSED_OVER = 64, /* in the hook itself, between any two of those */
    /* Waits for locks may come between the steps. After so many, the trail is cold. */
    MOST_OTHER_WAITS = 4,
    /* Likewise for a thread that wakes so many others without a wait. */
    MOST_WAKES_IN_A_ROW = 32,
    /* A new thread's siblings may not have waited yet, so its first wakes are all looked at. */
    FIRST_WAKES = 8,
    /* So many submits in a row whose spare ends the wait are no coincidence. */
    USUAL_STREAK = 4,
};

THREAD_LOCAL struct following following;

/* Counts the waits for a result, to tell which had begun before a thread started. */
static uint32_t result_waits;

/* One thread can be the waiter of one latch and the spare of another. */
static THREAD_LOCAL struct {
    uint32_t ticket;       /* it has made an offer */
    uint64_t submit_place; /* of that offer */
    bool waited_since;
    uint32_t held; /* it has had its result, and has yet to go idle */
    uint32_t unsampled;
} waiter;

static THREAD_LOCAL struct spare_state {
    uint32_t ticket;         /* of the offer that it took */
    struct wait_place idle;  /* where it took it; zeroes if it has not idled yet */
    uint32_t waiter_served;  /* the latch's `served` at that time */
    bool waiter_was_blocked; /* by then */
    bool was_alone;
    bool has_delivered;
    uint8_t other_waits;
} spare;

static THREAD_LOCAL uint8_t first_wakes_left, wakes_in_a_row;
static THREAD_LOCAL uintptr_t library_pool; /* in whose submit it was created, or 0 */
static THREAD_LOCAL uint64_t inherited[CALLEE_SAVED_REGISTERS];

/* A worker that finds a task when it starts is woken by nobody, and so gets no offer. */
static THREAD_LOCAL struct {
    bool has_not_idled;
    uint32_t result_waits; /* when it started */
} newcomer;

static bool is_same_wait(struct wait_place a, struct wait_place b)
{
    return a.place == b.place && a.object == b.object;
}

static bool is_described(void)
{
    return self->assignment.pool;
}

/* Ends every entry point. */
static void update_following(void)
{
    waiter.ticket = latch_of(waiter.ticket) ? waiter.ticket : 0;
    waiter.held = latch_of(waiter.held) ? waiter.held : 0;
    spare.ticket = latch_of(spare.ticket) ? spare.ticket : 0;
    following.is_active = waiter.ticket || waiter.held || spare.ticket || first_wakes_left;
    if (following.is_active)
        following.last_object = 0;
}

/* The first step. Returns the ticket for a spare to find, or 0. */
static uint32_t make_offer(uintptr_t object, uintptr_t frame)
{
    uint64_t place = place_of(frame);
    bool is_open = latch_of(waiter.ticket);
    if (is_open && place == waiter.submit_place && !waiter.waited_since)
        return waiter.ticket; /* one more of several tasks */
    struct place_counts *counts = place_counts(place);
    if (counts->submits >= SUBMITS_ALWAYS_FOLLOWED) {
        following.busy_call = frame_caller(frame) ^ frame_call_depth(frame);
        following.busy_skips = WAKES_PASSED_OVER;
        if (++waiter.unsampled % SUBMITS_A_SAMPLE)
            return 0;
    }
    counts->submits++;
    if (!is_open)
        wakes_in_a_row = 0;
    waiter.ticket = is_open ? waiter.ticket : latch_open();
    waiter.submit_place = place;
    waiter.waited_since = false;
    struct latch *latch = latch_of(waiter.ticket);
    if (latch)
        latch->offered_object = object;
    latch_copy_stack(waiter.ticket, MOMENT_SUBMIT, frame);
    return waiter.ticket;
}

/* Whether a sibling that could have taken the task is awake. */
static bool has_running_sibling(const struct latch *latch, uint64_t idle_place)
{
    uint32_t count = MIN(record->header.slots_used, record_provide_slots(0));
    for (uint32_t index = 0; index < count; index++) {
        const struct slot *other = record_slot(index);
        if (other != self && other->state == SLOT_LIVE && other->routine == latch->routine &&
            !other->wait.waiting && slot_wait_place(other) == idle_place)
            return true;
    }
    return false;
}

/* The second step. Returns the latch, unless the offer is not for this thread. */
static struct latch *take_offer(uint32_t ticket, struct wait_place idle)
{
    struct latch *latch = latch_of(ticket);
    if (!latch || ticket == spare.ticket || latch->tid == self->tid || latch->result_object ||
        (!latch->pool.key && latch->routine != self->routine))
        return NULL;
    bool is_blocked = LOAD(latch->wait.object);
    if (is_blocked && latch->wait.place == idle.place)
        return NULL; /* it has gone idle, and so forgotten its task */
    wakes_in_a_row = 0;
    spare =
        (struct spare_state){ticket, idle, latch->served, is_blocked,
                             .was_alone = is_blocked && !has_running_sibling(latch, idle.place)};
    return latch;
}

static void note_spare_idle(struct latch *latch, struct wait_place idle, uintptr_t frame)
{
    latch_copy_stack(spare.ticket, MOMENT_SPARE_IDLE, frame);
    raw_copy(latch->inherited, inherited, sizeof inherited);
    latch->spare_idle = idle;
}

static void take_offer_late(uint32_t ticket)
{
    const struct latch *latch = latch_of(ticket);
    bool may_take = latch && (latch->is_library_submit || newcomer.has_not_idled);
    if (may_take && take_offer(ticket, (struct wait_place){0}))
        spare.waiter_was_blocked &= (int32_t)(newcomer.result_waits - latch->wait_number) >= 0;
}

static bool waiter_polls(uint32_t ticket)
{
    const struct slot *slot = latch_waiter(ticket);
    return slot->wait.waiting && slot->wait.event == EVENT_POLL;
}

/* The waiter may have woken workers of several pools, and the latch has the latest one's wait. A
 * newcomer has had no wait yet, and puts its own there when it has. */
static bool is_spare_of(const struct latch *latch)
{
    if (latch->is_library_submit)
        return latch->library_pool == library_pool;
    return !spare.idle.place || is_same_wait(spare.idle, latch->spare_idle);
}

/* The third step, if this wake is the result that the waiter waits for. */
static bool deliver(const struct wake_object *known, uintptr_t object, enum wake_kind kind,
                    uintptr_t frame)
{
    struct latch *latch = latch_of(spare.ticket);
    if (!latch || latch->result_is_awaited || object == spare.idle.object || !is_spare_of(latch))
        return false;
    bool is_awaited = known->address == object && known->awaited == spare.ticket;
    if (!is_awaited && kind != WAKE_POST && !(kind == WAKE_EVENTFD && waiter_polls(spare.ticket)))
        return false;
    bool blocked_first =
        is_awaited && spare.waiter_was_blocked && spare.waiter_served == latch->served;
    /* Whoever both takes and gives uses it as a lock, or to limit something. */
    if (!blocked_first && has_waited_on(object))
        return false;

    latch_copy_stack(spare.ticket, MOMENT_RESULT, frame);
    latch->spare_tid = self->tid;
    latch->spare_idle = spare.idle;
    latch->woke_one = kind == WAKE_ONE;
    latch->blocked_first = blocked_first;
    latch->spare_was_alone = spare.was_alone;
    latch->result_is_awaited = is_awaited;
    STORE(latch->result_object, object);
    spare.has_delivered = true;
    return is_awaited;
}

/* A waiter that goes on to wake the same object had borrowed something, and now gives it back. */
static void drop_if_borrowed(uintptr_t object)
{
    const struct latch *latch = latch_of(waiter.held);
    if (latch && latch->result_object == object && !latch->blocked_first)
        latch_drop(waiter.held);
}

/* Likewise, a spare that wakes one thread where it has waited itself was waiting there for a lock.
 * What woke it was an unlock, and no submit. */
static void drop_if_unlocking(uintptr_t object, enum wake_kind kind)
{
    if (kind != WAKE_ONE || object != spare.idle.object)
        return;
    if (spare.has_delivered)
        latch_drop(spare.ticket);
    spare.ticket = 0;
}

bool follow_is_result(uintptr_t object)
{
    const struct latch *latch = latch_of(waiter.ticket);
    return latch && LOAD(latch->result_object) == object;
}

void follow_wake(uintptr_t object, enum wake_kind kind, uintptr_t frame)
{
    struct wake_object *known = wake_object_of(object);
    drop_if_borrowed(object);
    drop_if_unlocking(object, kind);
    bool is_known = known->address == object;
    if (is_known && !is_described())
        take_offer_late(known->awaited);
    bool may_submit = !deliver(known, object, kind, frame) && self->routine && !is_described();
    bool has_takers = (is_known && known->routine == self->routine) || first_wakes_left;
    uint32_t offer = may_submit && has_takers ? make_offer(object, frame) : 0;
    /* Written only on a change, since the line is shared. */
    if (is_known && (known->offer != offer || known->awaited)) {
        known->offer = offer;
        known->awaited = 0;
    }
    first_wakes_left -= first_wakes_left > 0;
    if (++wakes_in_a_row % MOST_WAKES_IN_A_ROW == 0) {
        latch_drop(waiter.ticket);
        spare.ticket = 0;
    }
    update_following();
}

static void publish_if_both_idle(uint32_t ticket)
{
    const struct latch *latch = latch_of(ticket);
    if (latch && latch->waiter_idle.place && latch->waiter_idle.place == latch->spare_idle.place)
        latch_publish(ticket);
}

static void spare_waits(struct wait_place wait, uintptr_t frame)
{
    struct latch *latch = latch_of(spare.ticket);
    if (!latch || latch->pool.key)
        return;
    /* A newcomer shows only now where it idles. */
    bool was_offered = latch->started_thread || latch->offered_object == wait.object;
    if (!spare.idle.place && spare.has_delivered && was_offered) {
        note_spare_idle(latch, wait, frame);
        publish_if_both_idle(spare.ticket);
    }
    if (spare.idle.place ? wait.place == spare.idle.place : ++spare.other_waits > MOST_OTHER_WAITS)
        spare.ticket = 0;
}

/* The last step. */
static void waiter_may_be_idle(struct wait_place wait, uintptr_t frame)
{
    struct latch *latch = latch_of(waiter.held);
    if (latch && latch->is_library_submit)
        latch_publish(waiter.held);
    if (!latch || latch->is_library_submit || latch->pool.key ||
        (latch->spare_idle.place && latch->spare_idle.place != wait.place))
        return;
    if (!latch->spare_idle.place && ++latch->served > 2 * MOST_OTHER_WAITS) {
        latch_drop(waiter.held);
        return;
    }
    latch_copy_stack(waiter.held, MOMENT_WAITER_IDLE, frame);
    latch->waiter_idle = wait;
    publish_if_both_idle(waiter.held);
}

static void waiter_waits(struct wake_object *known, struct wait_place wait)
{
    struct latch *latch = latch_of(waiter.ticket);
    if (!latch)
        return;
    waiter.waited_since = true;
    bool is_idle = wait.place == latch->spare_idle.place || known->offer == waiter.ticket;
    if (is_idle || self->assignment.await.count) {
        latch_drop(waiter.ticket);
        return;
    }
    latch->wait_number = INCREMENT(result_waits);
    known->awaited = waiter.ticket;
    latch->wait.place = wait.place;
    STORE(latch->wait.object, wait.object);
}

void follow_wait_begin(uintptr_t object, uintptr_t frame)
{
    struct wait_place wait = {place_of(frame), object};
    struct wake_object *known = remember_wait(wait);
    following.last_object = object;
    newcomer.has_not_idled &= waiter.ticket != 0;
    if (!following.is_active)
        return;
    first_wakes_left = wakes_in_a_row = 0;
    spare_waits(wait, frame);
    waiter_may_be_idle(wait, frame);
    waiter_waits(known, wait);
    update_following();
}

/* In a recursion the waiter is the spare of the level above, whose latch shows where it idles. */
static void note_recursion(struct latch *latch)
{
    const struct latch *above = latch_of(spare.ticket);
    if (!above || above->wait.place != latch->wait.place)
        return;
    latch->is_recursive = true;
    const struct stack_copy *idle = &above->stacks[MOMENT_SPARE_IDLE];
    if (idle->ticket != spare.ticket || idle->tid != self->tid)
        return;
    raw_copy(&latch->stacks[MOMENT_WAITER_IDLE], idle,
             offsetof(struct stack_copy, bytes) + MIN(idle->size, LATCH_STACK_BYTES));
    latch->stacks[MOMENT_WAITER_IDLE].ticket = latch->ticket;
    latch->waiter_idle = spare.idle;
}

/* A follow-up may now and then happen to end a wait for something else. A task that waits for its
 * child does so as a rule, but for spells in which a crowded machine lets the child finish first.
 */
static bool hit_is_usual(void)
{
    struct place_counts *counts = place_counts(waiter.submit_place);
    counts->streak = counts->submits == counts->last_hit + 1 ? counts->streak + 1 : 1;
    counts->last_hit = counts->submits;
    return 2 * ++counts->hits >= counts->submits || counts->streak >= USUAL_STREAK;
}

static void waiter_has_result(struct latch *latch, uintptr_t frame)
{
    uint32_t ticket = waiter.ticket;
    waiter.ticket = 0;
    note_recursion(latch);
    /* The levels of a recursion all submit before the first has its result. */
    bool is_telling = hit_is_usual() || latch->is_recursive || latch->blocked_first;
    if (!is_telling ||
        !place_hit_is_due(place_key(waiter.submit_place, place_of(frame) + latch->blocked_first))) {
        latch_drop(ticket);
        return;
    }
    latch_hold(ticket);
    latch_copy_stack(ticket, MOMENT_WAIT, frame);
    latch->clock = LOAD(record->header.clock);
    latch->event = self->wait.event;
    latch->result_is_awaited = true;
    /* The object alone might be the lock of another pool, for which a submit has had to wait. */
    latch->shares_queue = latch->spare_idle.object && has_waited_alike(latch->spare_idle);
    /* It is held until the waiter idles, since either thread may yet show that this was a lock. */
    latch_publish(waiter.held);
    waiter.held = ticket;
}

void follow_wait_end(uintptr_t object, bool served, uintptr_t frame)
{
    struct wake_object *known = wake_object_of(object);
    struct latch *own = latch_of(waiter.ticket);
    if (own) {
        STORE(own->wait.object, 0);
        CLAIM(known->awaited, waiter.ticket, 0);
        if (served && LOAD(own->result_object) == object)
            waiter_has_result(own, frame);
        else if (served && ++own->served > MOST_OTHER_WAITS)
            latch_drop(waiter.ticket);
    }

    uint32_t offer = known->offer;
    struct wait_place idle = {place_of(frame), object};
    /* One whose wait has expired looks at the queue just the same. */
    bool may_take = known->address == object && !is_described();
    struct latch *offered = may_take ? take_offer(offer, idle) : NULL;
    /* Of several tasks from one place the first is followed, since its submit was copied. */
    if (offered && !is_same_wait(offered->spare_idle, idle) &&
        (!offered->offered_object || offered->offered_object == object))
        note_spare_idle(offered, idle, frame);
    if (offer && !latch_of(offer))
        CLAIM(known->offer, offer, 0);
    update_following();
}

void follow_thread_creation(uintptr_t routine, uintptr_t frame)
{
    bool is_sibling = self && self->routine == routine && !is_described();
    struct latch *latch = is_sibling ? latch_of(make_offer(0, frame)) : NULL;
    if (latch)
        latch->started_thread = true;
    update_following();
}

void follow_thread_start(uintptr_t frame, uintptr_t pool)
{
    library_pool = pool;
    raw_copy(inherited, frame_saved_registers(frame), sizeof inherited);
    first_wakes_left = FIRST_WAKES;
    newcomer.has_not_idled = true;
    newcomer.result_waits = LOAD(result_waits);
    update_following();
}

void follow_thread_end(void)
{
    latch_drop(waiter.ticket);
    latch_publish(waiter.held);
}

void follow_library_submit(uintptr_t pool, uintptr_t frame)
{
    bool is_own = self && self->routine && pool == library_pool && !is_described();
    struct latch *latch = is_own ? latch_of(make_offer(0, frame)) : NULL;
    if (latch) {
        latch->library_pool = pool;
        latch->is_library_submit = true;
    }
    update_following();
}

void follow_submit(struct pool_entry *own_pool, uintptr_t frame)
{
    uint32_t offer = make_offer(own_pool->key, frame);
    if (own_pool->offer != offer)
        own_pool->offer = offer;
    update_following();
}

void follow_task_start(struct pool_entry *pool)
{
    /* A task that runs others while it waits is in no danger. */
    latch_drop(waiter.ticket);
    spare.ticket = first_wakes_left = 0;
    uint32_t offer = pool ? pool->offer : 0;
    if (offer && !take_offer(offer, (struct wait_place){0}))
        CLAIM(pool->offer, offer, 0);
    update_following();
}

void follow_task_end(void)
{
    follow_thread_end();
    update_following();
}
