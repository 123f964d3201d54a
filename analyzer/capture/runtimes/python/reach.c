#include "capture/runtimes/python/reach.h"

#include "base/macros.h"
#include "capture/runtimes/pattern.h"

#include <string.h>

void py_reach_init(struct py_reach *reach, struct py_heap *heap, size_t limit)
{
    reach->heap = heap;
    reach->count = 0;
    reach->limit = MIN(limit, PY_REACH_LIMIT);
    memset(reach->index, 0, sizeof reach->index);
}

static uint16_t *place_of(struct py_reach *reach, py_ref object)
{
    enum { PRIME = 2039 }; /* addresses are multiples of a power of two */
    size_t at = object % PRIME;
    while (reach->index[at] && reach->objects[reach->index[at] - 1].object != object)
        at = (at + 1) % COUNT_OF(reach->index);
    return &reach->index[at];
}

const struct py_reached *py_reach_find(struct py_reach *reach, py_ref object)
{
    uint16_t position = *place_of(reach, object);
    return position ? &reach->objects[position - 1] : NULL;
}

void py_reach_add(struct py_reach *reach, py_ref object, const struct py_reached *from)
{
    object = py_unwrap_cell(reach->heap, object);
    uint16_t *place = place_of(reach, object);
    if (*place || reach->count == reach->limit || !py_has_parts(reach->heap, object))
        return;
    reach->objects[reach->count] = (struct py_reached){object, from, from ? from->depth + 1 : 0};
    *place = ++reach->count;
}

void py_reach_expand(struct py_reach *reach, const struct py_reached *at)
{
    enum { PARTS_LIMIT = 96 };
    struct py_heap *heap = reach->heap;
    if (reach->count == reach->limit)
        return;
    py_ref parts[PARTS_LIMIT];
    size_t count = py_parts(heap, at->object, parts, PARTS_LIMIT);
    FOR_EACH(part, parts, count)
        py_reach_add(reach, *part, at);
}

int py_socket_fd(struct py_heap *heap, py_ref object)
{
    enum { SOCKET_FD = 16 };
    return py_is_instance(heap, object, "_socket.socket")
               ? (int32_t)py_field(heap, object, SOCKET_FD)
               : -1;
}

bool py_leads_to_socket(struct py_heap *heap, py_ref object, int *fd)
{
    enum { NEARBY_OBJECTS = 64 };
    struct py_reach reach;
    py_reach_init(&reach, heap, NEARBY_OBJECTS);
    py_reach_add(&reach, object, NULL);
    bool has_transport = false;
    PY_FOR_EACH_REACHED(at, &reach)
    {
        if ((*fd = py_socket_fd(heap, at->object)) >= 0)
            return true;
        /* Those of uvloop are written in C, and hide their sockets. */
        has_transport |= matches(py_type_name(heap, py_type(heap, at->object)), "*.*Transport");
        if (!py_items(heap, at->object).first && !py_bound_to(heap, at->object))
            py_reach_expand(&reach, at);
    }
    return has_transport;
}
