#include "pools/inferred/census.h"

#include <utlist.h>

struct bell *census_bell(const struct census *census, object_tag tag)
{
    struct bell *bell;
    tag = bell_tag(tag);
    HASH_FIND(hh, census->bells, &tag, sizeof tag, bell);
    return bell;
}

static struct bell *bell_for(struct census *census, object_tag tag)
{
    struct bell *bell = census_bell(census, tag);
    if (!bell) {
        bell = ARENA_NEW(&census->arena, struct bell);
        bell->tag = bell_tag(tag);
        HASH_ADD(hh, census->bells, tag, sizeof tag, bell);
    }
    return bell;
}

static struct shared_object *resource_for(struct census *census, const struct tally *tally)
{
    enum event event = tally->event == EVENT_POST ? EVENT_SEM_WAIT : tally->event;
    if (event != EVENT_LOCK && event != EVENT_SEM_WAIT && event != EVENT_READ &&
        event != EVENT_ACCEPT)
        return NULL;
    uint64_t subject = tally->object | (uint64_t)event << TAG_SHIFT;
    struct shared_object *resource;
    HASH_FIND(hh, census->resources, &subject, sizeof subject, resource);
    if (!resource) {
        resource = ARENA_NEW(&census->arena, struct shared_object);
        *resource = (struct shared_object){subject, event, .parent = resource};
        HASH_ADD(hh, census->resources, subject, sizeof subject, resource);
    }
    return resource;
}

static struct shared_object *root_of(struct shared_object *resource)
{
    while (resource && resource->parent != resource)
        resource = resource->parent = resource->parent->parent;
    return resource;
}

struct shared_object *resident_resource(const struct resident *resident, const struct tally *tally)
{
    return root_of(resident_part(resident, tally));
}

static void note_lock(struct census *census, struct shared_object *mutex, const struct tally *lock)
{
    const struct site *site = &lock->site;
    if (site->waited) {
        struct bell *bell = bell_for(census, site->waited);
        bell->mutex = mutex;
        bell->awaited = mutex->awaited = true;
    }
    if (site->signalled) {
        struct bell *bell = bell_for(census, site->signalled);
        bell->signals += site->signals;
        bell->mutex = bell->mutex ? bell->mutex : mutex;
        mutex->bell = bell;
        mutex->lead = LEAD_DIRECT;
    }
    struct bell *rung = site->rang ? bell_for(census, site->rang) : NULL;
    if (rung && (!rung->ringer || lock->depth > rung->ringer->depth)) {
        rung->rung_by = mutex;
        rung->ringer = lock;
    }
}

static void enter(struct census *census, struct thread_record *recorded)
{
    struct resident *resident = ARENA_NEW(&census->arena, struct resident);
    resident->recorded = recorded;
    resident->resources =
        ARENA_ARRAY(&census->arena, struct shared_object *, recorded->tally_count);
    for (size_t i = 0; i < recorded->tally_count; i++) {
        const struct tally *tally = &recorded->tallies[i];
        resident->resources[i] = resource_for(census, tally);
        if (tally->event == EVENT_LOCK)
            note_lock(census, resident->resources[i], tally);
    }
    DL_APPEND(census->residents, resident);
}

/* The lock is what leads to the one that signals, or its like on other mutexes do too. */
static bool is_prelude(const struct thread_record *recorded, const struct tally *lock)
{
    FOR_EACH_TALLY(other, recorded) {
        bool follows = other->site.signalled == lock->site.woke_later &&
                       other->site.first == lock->site.first + 1 &&
                       other->site.count <= lock->site.count;
        if (follows || (other != lock && same_place(other, lock) &&
                        other->site.woke_later == lock->site.woke_later))
            return true;
    }
    return false;
}

/* A worker's take is followed by whatever its task signals, so a submit says more. */
static void note_preludes(const struct census *census, const struct resident *resident)
{
    FOR_EACH_TALLY(tally, resident->recorded) {
        struct shared_object *mutex = resident_part(resident, tally);
        struct bell *bell =
            tally->site.woke_later ? census_bell(census, tally->site.woke_later) : NULL;
        if (tally->event != EVENT_LOCK || !bell || !bell->mutex || mutex->awaited ||
            !is_prelude(resident->recorded, tally))
            continue;
        const struct tally *first = resident->recorded->tallies;
        while (resident_part(resident, first) != mutex)
            first++;
        bool in_loop = was_created(resident->recorded) && tally->depth <= first->depth;
        enum lead lead = in_loop ? LEAD_FROM_LOOP : LEAD_BY_NEXT_LOCK;
        if (lead > mutex->lead && (!in_loop || bell->awaited || tally->site.count > 1)) {
            mutex->lead = lead;
            mutex->bell = bell;
        }
    }
}

/* A queue may have one mutex for its tasks, or one a worker, and another for its condvar. */
static void merge_by_bell(struct census *census)
{
    for (struct shared_object *mutex = census->resources; mutex; mutex = mutex->hh.next)
        if (!mutex->awaited && mutex->bell && mutex->bell->mutex)
            root_of(mutex)->parent = root_of(mutex->bell->mutex);
}

static bool has_waited_with(const struct resident *resident, const struct shared_object *mutex)
{
    FOR_EACH_TALLY(tally, resident->recorded)
        if (tally->site.waited && resident_part(resident, tally) == mutex)
            return true;
    return false;
}

/* A worker that steals tries the queues of the others from the place where it tries its own. */
static void merge_by_theft(const struct resident *resident)
{
    const struct tally *probe = NULL;
    FOR_EACH_TALLY(tally, resident->recorded) {
        struct shared_object *mutex = resident_part(resident, tally);
        if (tally->event != EVENT_LOCK || !(mutex->awaited || mutex->lead == LEAD_DIRECT))
            continue;
        if (!probe && (tally->site.signalled || !has_waited_with(resident, mutex)))
            return;
        probe = probe ? probe : tally;
        struct shared_object *own = resident_resource(resident, probe), *other = root_of(mutex);
        if (same_place(tally, probe) && own->subject < other->subject)
            other->parent = own;
        else if (same_place(tally, probe))
            own->parent = other;
    }
}

void census_take(struct census *census, const struct record_cache *records)
{
    *census = (struct census){0};
    arena_init(&census->arena);
    for (struct thread_record *recorded = records->threads; recorded; recorded = recorded->next)
        enter(census, recorded);
    for (const struct resident *resident = census->residents; resident; resident = resident->next)
        note_preludes(census, resident);
    merge_by_bell(census);
    for (const struct resident *resident = census->residents; resident; resident = resident->next)
        if (was_created(resident->recorded))
            merge_by_theft(resident);
}

void census_deinit(struct census *census)
{
    HASH_CLEAR(hh, census->resources);
    HASH_CLEAR(hh, census->bells);
    arena_deinit(&census->arena);
}
