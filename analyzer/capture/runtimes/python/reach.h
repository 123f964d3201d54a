/* The objects that some variables lead to, nearest first. */
#pragma once

#include "capture/runtimes/python/objects.h"

enum { PY_REACH_LIMIT = 1024 };

struct py_reached {
    py_ref object;
    const struct py_reached *from; /* NULL for a root */
    int depth;
};

struct py_reach {
    struct py_heap *heap;
    size_t count, limit;
    uint16_t index[2 * PY_REACH_LIMIT]; /* a hash table of positions in `objects`, from 1 */
    struct py_reached objects[PY_REACH_LIMIT];
};

void py_reach_init(struct py_reach *reach, struct py_heap *heap, size_t limit);
/* Numbers, texts and the like are left out, as they lead nowhere. */
void py_reach_add(struct py_reach *reach, py_ref object, const struct py_reached *from);
/* Adds its attributes, its first items, or what it is bound to or closes over. */
void py_reach_expand(struct py_reach *reach, const struct py_reached *at);
const struct py_reached *py_reach_find(struct py_reach *reach, py_ref object);

/* The body chooses which objects to expand, and the loop goes on to those that this adds. */
#define PY_FOR_EACH_REACHED(at, reach)                   \
    for (const struct py_reached *at = (reach)->objects; \
         (at) != (reach)->objects + (reach)->count; (at)++)

/* Whether attributes lead from an object to a socket or a transport. If so, `fd` is set where it
 * can be read. A collection is not entered, since it holds the connections of others. */
bool py_leads_to_socket(struct py_heap *heap, py_ref object, int *fd);
/* -1 for any other object than an open socket. */
int py_socket_fd(struct py_heap *heap, py_ref object);
