#include "capture/runtimes/managed/cursor.h"

#include <unistr.h>

const char *cursor_text(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    struct cursor text = cursor_take(cursor, length + 1);
    return text.failed ? "" : (const char *)text.at;
}

const char *cursor_utf16(struct cursor *cursor, struct arena *arena)
{
    enum { UNIT_BYTES = 2, MAX_UNITS = 4096, MAX_UTF8_PER_UNIT = 3 };
    uint16_t units[MAX_UNITS];
    size_t count = 0;
    for (uint16_t unit; (unit = cursor_number(cursor, UNIT_BYTES)); count++)
        if (count < MAX_UNITS)
            units[count] = unit;
    if (cursor->failed || !count || count > MAX_UNITS)
        return "";
    const uint16_t *invalid = u16_check(units, count);
    size_t room = count * MAX_UTF8_PER_UNIT;
    uint8_t *text = arena_alloc(arena, room + 1, 1);
    u16_to_u8(units, invalid ? (size_t)(invalid - units) : count, text, &room);
    return (char *)text;
}
