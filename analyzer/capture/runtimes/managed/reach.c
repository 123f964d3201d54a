#include "capture/runtimes/managed/reach.h"

#include "base/macros.h"

enum { MAX_OBJECTS = 4 * MAX_FOLLOWED_TASKS };

void reach_init(struct reach *reach, const char *const *fields,
                bool (*is_dead_end)(struct object object))
{
    *reach = (struct reach){.fields = fields, .is_dead_end = is_dead_end};
    arena_init(&reach->arena);
}

void reach_deinit(struct reach *reach)
{
    HASH_CLEAR(hh, reach->objects);
    arena_deinit(&reach->arena);
}

void *reach_origin(const struct reach *reach, uint64_t address)
{
    struct reached *found;
    HASH_FIND(hh, reach->objects, &address, sizeof address, found);
    return found ? found->origin : NULL;
}

static struct reached *add(struct reach *reach, struct object object, void *origin)
{
    if (!object.type || HASH_COUNT(reach->objects) >= MAX_OBJECTS ||
        reach_origin(reach, object.address))
        return NULL;
    struct reached *reached = ARENA_NEW(&reach->arena, struct reached);
    *reached = (struct reached){.object = object, .origin = origin};
    HASH_ADD(hh, reach->objects, object.address, sizeof object.address, reached);
    return reached;
}

/* The table keeps the order of insertion, and so is the queue of a breadth-first search. */
void reach_from(struct reach *reach, struct object root, void *origin)
{
    for (struct reached *next = add(reach, root, origin); next; next = next->hh.next) {
        struct object object = next->object;
        if (reach->is_dead_end(object))
            continue;
        for (const char *const *field = reach->fields; *field; field++)
            add(reach, object_get(object, *field), origin);
        uint32_t length = object_length(object);
        for (uint32_t i = 0; i < MIN(length, MAX_FOLLOWED_TASKS); i++)
            add(reach, object_element(object, i), origin);
    }
}
