/* Reads untrusted little-endian bytes. A read past the end yields zeros and fails the cursor for
 * good, so a parser checks once, after a whole record. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_of(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

/* The next `size` bytes, as a cursor of their own. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->left)
        return *cursor = (struct cursor){.failed = true};
    struct cursor part = cursor_of(cursor->at, size);
    if (size)
        *cursor = cursor_of(cursor->at + size, cursor->left - size);
    return part;
}

static inline struct cursor cursor_from(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor;
}

/* `size` is at most 8. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
    struct cursor part = cursor_take(cursor, size);
    uint64_t number = 0;
    if (part.left)
        memcpy(&number, part.at, part.left);
    return number;
}

static inline uint64_t cursor_number_at(struct cursor cursor, uint64_t offset, size_t size)
{
    cursor_take(&cursor, offset);
    return cursor_number(&cursor, size);
}

/* Text that ends in a NUL, in place; "" if there is no NUL. */
const char *cursor_text(struct cursor *cursor);

/* UTF-16 that ends in a NUL, as UTF-8; cut short where it is not valid. */
const char *cursor_utf16(struct cursor *cursor, struct arena *arena);
