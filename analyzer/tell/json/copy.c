#include "tell/json/copy.h"

#include <string.h>

static void deepen(struct arena *arena, const struct shape *shape, void *value);

static void *copy_items(struct arena *arena, const struct shape *item, const void *items,
                        size_t count, size_t size)
{
    if (!items)
        return NULL;
    char *copies = memcpy(arena_alloc(arena, count, size), items, count * size);
    for (size_t i = 0; i < count; i++)
        deepen(arena, item, copies + i * size);
    return copies;
}

static void *copy_list(struct arena *arena, const struct shape *item, const void *node)
{
    void *head = NULL;
    for (; node; node = *list_link(node, item->next_at))
        list_append(item, &head, copy_shape(arena, item, node));
    return head;
}

/* Replaces each pointer in `value` with one to a copy. */
static void deepen(struct arena *arena, const struct shape *shape, void *value)
{
    void **pointer = value;
    switch (shape->type) {
    case SHAPE_OBJECT:
        for (const struct json_field *field = shape->fields; field->key; field++)
            deepen(arena, field->shape, (char *)value + field->at);
        break;
    case SHAPE_TEXT:
        *pointer = arena_strdup(arena, *pointer);
        break;
    case SHAPE_LINK:
        *pointer = copy_items(arena, shape->item, *pointer, 1, shape->size);
        break;
    case SHAPE_ARRAY:
        *pointer =
            copy_items(arena, shape->item, *pointer, *array_count(shape, value), shape->item->size);
        break;
    case SHAPE_LIST:
    case SHAPE_HEAD: /* with its tail */
        *pointer = copy_list(arena, shape->item, *pointer);
        break;
    default:
        break;
    }
}

void *copy_shape(struct arena *arena, const struct shape *shape, const void *value)
{
    return copy_items(arena, shape, value, 1, shape->size);
}
