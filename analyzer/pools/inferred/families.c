#include "pools/inferred/families.h"

#include "base/hash.h"

#include <utlist.h>

bool is_idle_lock(const struct contact *home, const struct tally *lock)
{
    return lock->site.waited && (lock == home->idle || lock->depth <= home->head->depth ||
                                 same_place(lock, home->resource->takers->idle));
}

/* A wait on something that is rung after the mutex is locked, next to the worker's own lock. */
static bool is_doorbell_wait(const struct census *census, const struct contact *contact,
                             const struct tally *wait)
{
    const struct site *head = &contact->head->site;
    if (!is_wait(wait->event) ||
        (wait->site.first > head->first + 1 && wait->site.last != head->last + 1))
        return false;
    const struct bell *bell = census_bell(census, tag_of(wait->event, wait->object));
    /* What follows a take is the task's doing. */
    return wait->event != EVENT_WRITE && bell && bell->rung_by == contact->resource &&
           !same_place(bell->ringer, contact->head);
}

static const struct tally *find_idle(const struct census *census, const struct resident *resident,
                                     const struct contact *contact)
{
    const struct tally *head = contact->head;
    if (head->event != EVENT_LOCK)
        return is_wait(head->event) ? head : NULL;
    bool submitted = false;
    FOR_EACH_TALLY(tally, resident->recorded) {
        if (is_doorbell_wait(census, contact, tally))
            return tally;
        if (tally < head || resident_resource(resident, tally) != contact->resource)
            continue;
        /* A bounded queue's workers signal that there is room, and wait for that only to submit. */
        bool for_room = tally->site.waited == bell_tag(head->site.signalled);
        if (tally->site.waited && (tally->depth <= head->depth || !(submitted || for_room)))
            return tally;
        submitted |= tally != head && (tally->site.signalled || (tally->object == head->object &&
                                                                 tally->depth > head->depth));
    }
    return NULL;
}

static const struct tally *wait_after(const struct thread_record *recorded,
                                      const struct tally *lock)
{
    FOR_EACH_TALLY(wait, recorded)
        if (wait->event == EVENT_COND_WAIT &&
            tag_of(wait->event, wait->object) == lock->site.waited)
            return wait;
    return NULL;
}

/* Before anything was ever queued, only a taker has a reason to wait. */
static bool waited_at_once(const struct thread_record *recorded, const struct tally *head)
{
    const struct tally *wait = wait_after(recorded, head);
    return wait && wait->site.first == head->site.first + 1;
}

static struct family *join_family(struct census *census, const struct thread_record *recorded,
                                  const struct contact *contact)
{
    const struct tally *head = contact->head;
    uint64_t id = hash_number(hash_number(recorded->slot->routine, head->caller), head->depth);
    struct family *family;
    LL_SEARCH_SCALAR(contact->resource->families, family, id, id);
    if (!family) {
        family = ARENA_NEW(&census->arena, struct family);
        *family = (struct family){id, recorded, .head = head};
        LL_PREPEND(contact->resource->families, family);
    }
    if (recorded->slot->born < family->eldest->slot->born)
        family->eldest = recorded;
    if (!family->idle && contact->idle) {
        family->idle = contact->idle;
        family->idle_wait = wait_after(recorded, contact->idle);
    }
    family->size++;
    family->alive += recorded->alive;
    family->calls += head->site.count;
    family->waited_at_once |= waited_at_once(recorded, head);
    object_tag rings = bell_tag(head->site.signalled);
    if (!rings && !contact->idle && head->object != UNTAGGED(contact->resource->subject))
        rings = bell_tag(head->site.woke_later);
    family->rings = rings ? rings : family->rings;
    /* A worker that sees more work may wake the next. */
    if (family->idle && family->idle->site.waited == family->rings)
        family->rings = 0;
    return family;
}

static void make_contacts(struct census *census, struct resident *resident)
{
    FOR_EACH_TALLY(tally, resident->recorded) {
        struct shared_object *resource = resident_resource(resident, tally);
        if (!resource)
            continue;
        struct contact *contact;
        LL_SEARCH_SCALAR(resident->contacts, contact, resource, resource);
        if (!contact) {
            contact = ARENA_NEW(&census->arena, struct contact);
            contact->resource = resource;
            contact->head = tally;
            contact->idle = find_idle(census, resident, contact);
            contact->family = join_family(census, resident->recorded, contact);
            contact->family->comes_first |= !resident->contacts;
            LL_APPEND(resident->contacts, contact);
        }
        resource->relocked |= tally->depth > contact->head->depth;
        resource->signals += tally->site.signals;
        if (tally->event == EVENT_POST && !contact->idle)
            resource->signals += tally->site.count;
    }
}

/* The two sides of a bounded queue mirror each other, but no more is taken than was put in. */
static bool rings_the_most(const struct census *census, const struct shared_object *resource,
                           const struct family *family)
{
    const struct bell *bell = family->rings ? census_bell(census, family->rings) : NULL;
    return bell && 2 * bell->signals > resource->signals;
}

/* How likely the family is to be the one that takes from the resource. */
static uint64_t claim_of(const struct census *census, const struct shared_object *resource,
                         const struct family *family)
{
    bool supplies = rings_the_most(census, resource, family) || family->head->event == EVENT_POST;
    bool waits_at_head = family->idle && same_place(family->idle, family->head);
    const bool reasons[] = {
        !supplies || family->waited_at_once,
        was_created(family->eldest),
        family->alive > 0,
        family->rings ? waits_at_head : family->idle != NULL,
        !family->rings,
        !supplies,
        family->comes_first,
    };
    uint64_t claim = 0;
    FOR_EACH(reason, reasons, COUNT_OF(reasons))
        claim = claim << 1 | *reason;
    return claim << 32 | (uint32_t)family->size;
}

static void choose_takers(const struct census *census, struct shared_object *resource)
{
    uint64_t best = 0;
    for (struct family *family = resource->families; family; family = family->next) {
        uint64_t claim = claim_of(census, resource, family);
        if (claim > best ||
            (claim == best && family->eldest->slot->born < resource->takers->eldest->slot->born)) {
            best = claim;
            resource->takers = family;
        }
    }
}

/* Where every lock goes through one wrapper, as without optimisation, callers tell nothing. */
static bool callers_differ(const struct shared_object *resource)
{
    bool any = false;
    for (const struct family *family = resource->families; family; family = family->next) {
        if (family->rings && family != resource->takers &&
            family->head->caller == resource->takers->head->caller)
            return false;
        any |= family->rings && family != resource->takers;
    }
    return any;
}

/* Threads that were started in another way may run the same loop. */
static bool is_taker(const struct contact *contact)
{
    const struct shared_object *resource = contact->resource;
    const struct family *takers = resource->takers;
    const struct tally *idle = contact->idle;
    if (!was_created(takers->eldest) || takers->head->event == EVENT_POST)
        return false;
    if (contact->family == takers)
        return true;
    if (resource->event != EVENT_LOCK)
        return idle != NULL;
    if (idle && takers->idle)
        return idle->object == takers->idle->object &&
               idle->site.waited == takers->idle->site.waited &&
               idle->caller == takers->idle->caller;
    return contact->head->caller == takers->head->caller && callers_differ(resource);
}

bool is_conjecture(const struct shared_object *resource)
{
    return resource->event == EVENT_LOCK && !resource->takers->idle && !resource->signals;
}

enum standing { STANDING_NONE, STANDING_LONE, STANDING_POSSIBLE, STANDING_ACTIVE };

static enum standing standing_of(const struct census *census, const struct shared_object *resource)
{
    const struct family *takers = resource->takers;
    bool repeated = takers->calls > (uint64_t)takers->size;
    if (resource->event == EVENT_READ || resource->event == EVENT_ACCEPT) {
        /* A descriptor that is rung after a lock is only the doorbell of the queue behind that. */
        const struct bell *bell =
            census_bell(census, tag_of(resource->event, takers->head->object));
        bool is_doorbell = bell && bell->rung_by && bell->rung_by->takers &&
                           same_place(bell->rung_by->takers->idle, takers->head);
        if (takers->alive < 2 || is_doorbell)
            return STANDING_NONE;
        return repeated || resource->event == EVENT_ACCEPT ? STANDING_ACTIVE : STANDING_POSSIBLE;
    }
    bool rung = resource->signals || (takers->idle && takers->idle->event != resource->event);
    if (rung && (repeated || resource->signals > takers->calls))
        return STANDING_ACTIVE;
    bool possible =
        takers->idle ? takers->size > 1 : resource->relocked || resource->families->next;
    if (!rung && !possible)
        return STANDING_NONE;
    return takers->size > 1 ? STANDING_POSSIBLE : STANDING_LONE;
}

/* A thread may submit first and run the takers' loop afterwards, as the first thread often does. */
static bool joins_late(const struct census *census, const struct resident *resident,
                       struct contact *contact)
{
    const struct family *takers = contact->resource->takers;
    if (!was_created(takers->eldest) || takers->head->event != EVENT_LOCK ||
        contact->head->caller == takers->head->caller)
        return false;
    FOR_EACH_TALLY(tally, resident->recorded)
        if (tally->caller == takers->head->caller &&
            resident_resource(resident, tally) == contact->resource) {
            contact->head = tally;
            contact->idle = find_idle(census, resident, contact);
            return true;
        }
    return false;
}

/* A worker meets its queue before anything that its tasks use. All that can come earlier is a gate
 * or a logger, and neither is taken from again. */
static void choose_home(const struct census *census, struct resident *resident)
{
    enum standing best = STANDING_NONE;
    for (struct contact *contact = resident->contacts; contact; contact = contact->next) {
        bool takes = joins_late(census, resident, contact) || is_taker(contact);
        enum standing standing = takes ? standing_of(census, contact->resource) : STANDING_NONE;
        if (standing > best) {
            best = standing;
            resident->home = contact;
        }
    }
}

static void mark_bells(const struct census *census, const struct resident *resident)
{
    const struct contact *home = resident->home;
    if (home)
        resident_part(resident, home->head)->probed = true;
    FOR_EACH_TALLY(tally, resident->recorded) {
        bool at_home = home && resident_resource(resident, tally) == home->resource;
        if (tally->site.waited && tally->event == EVENT_LOCK) {
            struct bell *bell = census_bell(census, tally->site.waited);
            bell->idled |= at_home && is_idle_lock(home, tally);
            bell->shared |= !at_home;
        } else if (home && tally == home->idle && home->head->event == EVENT_LOCK) {
            census_bell(census, tag_of(tally->event, tally->object))->idled = true;
        }
    }
}

void families_gather(struct census *census)
{
    for (struct resident *resident = census->residents; resident; resident = resident->next)
        make_contacts(census, resident);
    for (struct shared_object *resource = census->resources; resource; resource = resource->hh.next)
        choose_takers(census, resource);
    for (struct resident *resident = census->residents; resident; resident = resident->next) {
        choose_home(census, resident);
        if (resident->home && resident->home->family == resident->home->resource->takers)
            resident->home->resource->staffed = true;
    }
    /* What the workers of one pool use in their tasks makes no worker of another thread. */
    for (struct resident *resident = census->residents; resident; resident = resident->next) {
        if (resident->home && !resident->home->resource->staffed)
            resident->home = NULL;
        mark_bells(census, resident);
    }
}
