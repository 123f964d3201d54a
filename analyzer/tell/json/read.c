#include "tell/json/read.h"

#include "tell/words/escape.h"
#include "tell/words/names.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct json_reader {
    struct arena *arena;
    struct error *error;
    const char *key; /* being read */
};

static bool expected(const struct json_reader *reader, const char *what)
{
    return fail(reader->error, "\"%s\" should be %s", reader->key, what);
}

static bool read_number(const struct json_reader *reader, const struct shape *shape,
                        const json_t *json, void *value)
{
    json_int_t number = json_integer_value(json);
    if (!json_is_integer(json) || number < 0)
        return expected(reader, "a whole number, 0 or more");
    if (shape->type != SHAPE_INT)
        *(int64_t *)value = number;
    else if (number <= INT_MAX)
        *(int *)value = (int)number;
    else
        return expected(reader, "a smaller number");
    return true;
}

static bool read_hex(const struct json_reader *reader, const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 16);
    return (strncmp(text, "0x", 2) == 0 && !*end && !errno) || expected(reader, "like \"0x1a2b\"");
}

static bool read_string(const struct json_reader *reader, const struct shape *shape,
                        const json_t *json, void *value)
{
    const char *text = json_string_value(json);
    if (!text)
        return expected(reader, "a string");
    if (shape->type == SHAPE_HEX)
        return read_hex(reader, text, value);
    if (shape->type == SHAPE_TEXT) {
        *(const char **)value = from_unicode(reader->arena, text);
        return true;
    }
    *(int *)value = name_index(shape->names, text);
    return *(int *)value >= 0 || fail(reader->error, "\"%s\" has the unknown value \"%s\"",
                                      reader->key, clipped(reader->arena, text, NAME_MAX));
}

static bool read_value(struct json_reader *reader, const struct shape *shape, const json_t *json,
                       void *value);

static void set_unknown(const struct shape *shape, void *value)
{
    if (shape->type == SHAPE_MEASURE)
        *(int64_t *)value = -1;
    if (shape->type == SHAPE_REAL)
        *(double *)value = -1;
    for (const struct json_field *field = shape->fields; field && field->key; field++)
        set_unknown(field->shape, (char *)value + field->at);
}

static bool read_object(struct json_reader *reader, const struct shape *shape, const json_t *json,
                        char *value)
{
    if (!json_is_object(json))
        return expected(reader, "an object");
    for (const struct json_field *field = shape->fields; field->key; field++) {
        const json_t *member = json_object_get(json, field->key);
        struct json_reader inner = {reader->arena, reader->error, field->key};
        if (member && !json_is_null(member)) {
            if (!read_value(&inner, field->shape, member, value + field->at))
                return false;
        } else if (field->presence == REQUIRED) {
            return fail(reader->error, "\"%s\" is missing", field->key);
        } else {
            set_unknown(field->shape, value + field->at);
        }
    }
    return true;
}

static bool read_node(struct json_reader *reader, const struct shape *item, const json_t *json,
                      void **head)
{
    void *node = arena_alloc(reader->arena, 1, item->size);
    list_append(item, head, node);
    return read_value(reader, item, json, node);
}

static bool read_items(struct json_reader *reader, const struct shape *shape, const json_t *json,
                       void **pointer)
{
    if (!json_is_array(json))
        return expected(reader, "an array");
    const struct shape *item = shape->item;
    size_t count = json_array_size(json);
    bool is_array = shape->type == SHAPE_ARRAY;
    if (is_array) {
        *pointer = arena_alloc(reader->arena, count, item->size);
        *array_count(shape, pointer) = count;
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *element = json_array_get(json, i);
        if (is_array ? !read_value(reader, item, element, (char *)*pointer + i * item->size)
                     : !read_node(reader, item, element, pointer))
            return false;
    }
    return true;
}

static bool read_value(struct json_reader *reader, const struct shape *shape, const json_t *json,
                       void *value)
{
    switch (shape->type) {
    case SHAPE_FLAG:
        *(bool *)value = json_is_true(json);
        return json_is_boolean(json) || expected(reader, "true or false");
    case SHAPE_INT:
    case SHAPE_LONG:
    case SHAPE_MEASURE:
        return read_number(reader, shape, json, value);
    case SHAPE_REAL:
        *(double *)value = json_number_value(json);
        return (json_is_number(json) && *(double *)value >= 0) ||
               expected(reader, "a number, 0 or more");
    case SHAPE_TEXT:
    case SHAPE_HEX:
    case SHAPE_ENUM:
        return read_string(reader, shape, json, value);
    case SHAPE_OBJECT:
        return read_object(reader, shape, json, value);
    case SHAPE_LINK:
        *(void **)value = arena_alloc(reader->arena, 1, shape->size);
        return read_value(reader, shape->item, json, *(void **)value);
    case SHAPE_HEAD:
        return read_node(reader, shape->item, json, value);
    default:
        return read_items(reader, shape, json, value);
    }
}

bool read_shape_into(struct arena *arena, const struct shape *shape, const json_t *json,
                     void *value, struct error *error)
{
    return read_value(&(struct json_reader){arena, error, "the line"}, shape, json, value);
}

void *read_shape(struct arena *arena, const struct shape *shape, const json_t *json,
                 struct error *error)
{
    void *value = arena_alloc(arena, 1, shape->size);
    return read_shape_into(arena, shape, json, value, error) ? value : NULL;
}
