/* The words in which a table of shapes is written. */
#pragma once

#include "tell/json/schema.h"

#define SHAPE(...) (&(const struct shape){__VA_ARGS__})
#define TEXT SHAPE(.type = SHAPE_TEXT)
#define FLAG SHAPE(.type = SHAPE_FLAG)
#define INT SHAPE(.type = SHAPE_INT, .size = sizeof(int))
#define LONG SHAPE(.type = SHAPE_LONG)
#define MEASURE SHAPE(.type = SHAPE_MEASURE)
#define REAL SHAPE(.type = SHAPE_REAL)
#define HEX SHAPE(.type = SHAPE_HEX)
#define STACK (&stack_link_shape)
#define ENUM(list) SHAPE(.type = SHAPE_ENUM, .names = (list))
#define OF(kind, shape) SHAPE(.type = SHAPE_##kind, .item = &(shape))

/* These speak of the struct that OWNER names where they are used. */
#define FIELD(key, member, shape, presence)           \
    {                                                 \
        key, offsetof(OWNER, member), shape, presence \
    }
#define ALWAYS(member, shape) FIELD(#member, member, shape, PRESENT)
#define IF_SET(member, shape) FIELD(#member, member, shape, PRESENT_IF_SET)
#define NEEDED(member, shape) FIELD(#member, member, shape, REQUIRED)
#define ARRAY(member, count, shape)             \
    SHAPE(.type = SHAPE_ARRAY, .item = (shape), \
          .count_at = (ptrdiff_t)offsetof(OWNER, count) - (ptrdiff_t)offsetof(OWNER, member))
#define OBJECT(...)                                                                    \
    .type = SHAPE_OBJECT, .size = sizeof(OWNER), .fields = (const struct json_field[]) \
    {                                                                                  \
        __VA_ARGS__,                                                                   \
        {                                                                              \
            0                                                                          \
        }                                                                              \
    }
#define LISTED .prev_at = offsetof(OWNER, prev), .next_at = offsetof(OWNER, next)
