#include "capture/runtimes/python/tables.h"

#include <limits.h>

/* In both tables, numbers come in six-bit pieces and the top bit marks the start of an entry. */
enum {
    PIECE_BITS = 6,
    PIECE_MASK = 0x3f,
    MORE_PIECES = 0x40,
    ENTRY_START = 0x80,
    PIECES_LIMIT = 6
};

static uint8_t take_byte(struct py_bytes *rest)
{
    if (!rest->size)
        return 0;
    rest->size--;
    return *rest->data++;
}

enum piece_order { LOW_FIRST, HIGH_FIRST };

static uint64_t take_number(struct py_bytes *rest, enum piece_order order)
{
    uint64_t number = 0;
    uint8_t byte = MORE_PIECES;
    for (int i = 0; byte & MORE_PIECES && i < PIECES_LIMIT; i++) {
        byte = take_byte(rest);
        uint64_t piece = byte & PIECE_MASK;
        number =
            order == HIGH_FIRST ? number << PIECE_BITS | piece : number | piece << (i * PIECE_BITS);
    }
    return number;
}

enum line_form { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };

static int64_t take_line_step(struct py_bytes *rest, int form)
{
    if (form == NO_COLUMNS || form == LONG_FORM) {
        int64_t number = (int64_t)take_number(rest, LOW_FIRST);
        return number & 1 ? -(number >> 1) : number >> 1;
    }
    return form > SAME_LINE && form < NO_COLUMNS ? form - SAME_LINE : 0;
}

int py_line_at(struct py_bytes table, int first_line, uint64_t position)
{
    enum { LENGTH_BITS = 3, LENGTH_MASK = 7, FORM_MASK = 15 };
    int64_t line = first_line;
    for (uint64_t end = 0; table.size;) {
        uint8_t byte = take_byte(&table);
        if (!(byte & ENTRY_START))
            continue;
        int form = byte >> LENGTH_BITS & FORM_MASK;
        line += take_line_step(&table, form);
        end += (byte & LENGTH_MASK) + 1;
        if (position < end)
            return form != NO_LINE && line > 0 && line <= INT_MAX ? (int)line : 0;
    }
    return 0;
}

size_t py_kept_depth_at(struct py_bytes table, uint64_t position)
{
    while (table.size) {
        uint64_t start = take_number(&table, HIGH_FIRST);
        uint64_t length = take_number(&table, HIGH_FIRST);
        take_number(&table, HIGH_FIRST); /* the handler */
        uint64_t depth_and_flag = take_number(&table, HIGH_FIRST);
        if (position >= start && position - start < length)
            return depth_and_flag >> 1;
    }
    return 0;
}
