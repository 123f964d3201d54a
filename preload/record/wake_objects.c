#include "record/wake_objects.h"

struct wake_pair wake_pairs[WAKE_PAIRS];

bool has_waited_on(uintptr_t object)
{
    for (int i = 0; i < SLOT_RECENT_WAITS; i++)
        if (self->recent_waits[i].object == shorten_wait((struct wait_place){0, object}).object)
            return true;
    return false;
}

bool has_waited_alike(struct wait_place wait)
{
    struct short_wait wanted = shorten_wait(wait);
    for (int i = 0; i < SLOT_RECENT_WAITS; i++)
        if (self->recent_waits[i].place == wanted.place)
            return self->recent_waits[i].object == wanted.object;
    return false;
}

/* Moves it to the front, so that the place which has been unused for longest goes. */
static void remember_place(struct short_wait wait)
{
    uint32_t place = wait.place;
    for (int i = 0; i < SLOT_RECENT_WAITS; i++) {
        struct short_wait older = self->recent_waits[i];
        self->recent_waits[i] = wait;
        if (older.place == place)
            break;
        wait = older;
    }
}

/* It writes only on a change, since the line is shared. */
static struct wake_object *enter_object(uintptr_t object)
{
    struct wake_pair *pair = wake_pair_of(object);
    struct wake_object *known = wake_object_of(object);
    if (known->address != object) {
        known = &pair->objects[pair->older];
        *known = (struct wake_object){object, .routine = UINTPTR_MAX};
    }
    uint8_t other = known == pair->objects;
    if (pair->older != other)
        pair->older = other;
    if (self->routine && known->routine != self->routine)
        known->routine = self->routine;
    return known;
}

struct wake_object *remember_wait(struct wait_place wait)
{
    remember_place(shorten_wait(wait));
    return enter_object(wait.object);
}
