#include "runtimes/managed/cursor.h"

#include <iconv.h>

const char *cursor_text(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    struct cursor text = cursor_take(cursor, length + 1);
    return text.failed ? "" : (const char *)text.at;
}

const char *cursor_utf16(struct cursor *cursor, struct arena *arena)
{
    enum { UNIT_BYTES = 2, MAX_UNITS = 4096, MAX_UTF8_PER_UNIT = 3 };
    /* Never closed: opening one costs more than a thousand names do. */
    static _Thread_local iconv_t converter;
    if (!converter)
        converter = iconv_open("UTF-8", "UTF-16LE");

    char *from = (char *)cursor->at;
    size_t units = 0;
    while (cursor_number(cursor, UNIT_BYTES))
        units++;
    if (cursor->failed || units > MAX_UNITS)
        return "";
    size_t left = units * UNIT_BYTES, room = units * MAX_UTF8_PER_UNIT;
    char *text = arena_alloc(arena, room + 1, 1), *to = text;
    iconv(converter, &from, &left, &to, &room);
    return text;
}
