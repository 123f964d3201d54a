/* How the model maps to JSON. Writing, reading and copying walk the same tables, so they cannot
 * differ. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum shape_type {
    SHAPE_TEXT,    /* const char *, or null */
    SHAPE_FLAG,    /* bool */
    SHAPE_INT,     /* int, not negative */
    SHAPE_LONG,    /* 64 bits, not negative */
    SHAPE_MEASURE, /* int64_t; null for -1, which is unknown */
    SHAPE_REAL,    /* double; likewise */
    SHAPE_HEX,     /* uint64_t, as a string, since many readers hold numbers in a double */
    SHAPE_ENUM,    /* as one of `names` */
    SHAPE_OBJECT,  /* of `fields` */
    SHAPE_LINK,    /* a pointer to an `item` of `size` bytes, or null */
    SHAPE_ARRAY,   /* a pointer to `item`s, with their count at `count_at` */
    SHAPE_LIST,    /* a utlist of `item`s */
    SHAPE_HEAD,    /* its first alone */
    SHAPE_TAIL,    /* all but its first */
};

struct json_field;

struct shape {
    enum shape_type type;
    size_t size;
    const char *const *names;
    const struct json_field *fields; /* up to one without a key */
    size_t prev_at, next_at;         /* of an object on a list */
    const struct shape *item;
    ptrdiff_t count_at; /* from the pointer */
};

enum presence {
    PRESENT,        /* always written; a reader takes a missing one as zero */
    PRESENT_IF_SET, /* left out if zero, empty or unknown */
    REQUIRED,
};

struct json_field {
    const char *key;
    size_t at;
    const struct shape *shape;
    enum presence presence;
};

extern const struct shape finding_shape, recovery_shape, overview_shape, summary_shape, frame_shape,
    origin_shape, caveat_shape;
/* A `const struct stack *` */
extern const struct shape stack_link_shape;

/* The `next` or `prev` of an object on a list. */
static inline void **list_link(const void *object, size_t at)
{
    return (void **)((char *)object + at);
}

/* DL_APPEND, for a struct known by its shape. */
static inline void list_append(const struct shape *item, void **head, void *node)
{
    if (*head) {
        void *tail = *list_link(*head, item->prev_at);
        *list_link(node, item->prev_at) = tail;
        *list_link(tail, item->next_at) = node;
    } else {
        *head = node;
    }
    *list_link(*head, item->prev_at) = node;
    *list_link(node, item->next_at) = NULL;
}

static inline size_t *array_count(const struct shape *shape, const void *pointer)
{
    return (size_t *)((char *)pointer + shape->count_at);
}
