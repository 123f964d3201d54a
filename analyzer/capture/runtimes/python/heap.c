#include "capture/runtimes/python/heap.h"

#include "base/macros.h"

#include <math.h>
#include <string.h>
#include <unistr.h>

enum {
    READS_PER_LOOK = 20 * 1000 * 1000,
    BYTES_LIMIT = 1 << 20,
    DIGIT_BITS = 30,

    OBJECT_TYPE = 8,
    TYPE_NAME = 24,
    TYPE_BASE = 256,
    STRING_STATE = 32,
    BYTES_DATA = 32,
    FLOAT_VALUE = 16,
    INT_DIGITS = 24,
};

void py_heap_refresh(struct py_heap *heap)
{
    memset(heap->line_addresses, 0, sizeof heap->line_addresses);
    memset(heap->named_types, 0, sizeof heap->named_types);
    heap->reads_left = READS_PER_LOOK;
}

static const uint8_t *load_line(struct py_heap *heap, uint64_t address)
{
    /* A miss costs about as much time as this many hits. */
    enum { MISS_COST = 16, SCATTER = 7 };
    uint64_t number = address / PY_LINE_SIZE;
    size_t slot = (number ^ number >> SCATTER) % PY_LINES;
    if (!address || --heap->reads_left < 0)
        return NULL;
    if (heap->line_addresses[slot] != address) {
        heap->reads_left -= MISS_COST;
        bool read = target_read(heap->target, address, heap->lines[slot], PY_LINE_SIZE);
        heap->line_addresses[slot] = read ? address : 0;
    }
    return heap->line_addresses[slot] ? heap->lines[slot] : NULL;
}

bool py_read(struct py_heap *heap, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % PY_LINE_SIZE;
        size_t part = MIN(size - done, PY_LINE_SIZE - offset);
        const uint8_t *line = load_line(heap, address + done - offset);
        if (!line)
            return false;
        memcpy((char *)buffer + done, line + offset, part);
        done += part;
    }
    return true;
}

uint64_t py_word(struct py_heap *heap, uint64_t address)
{
    uint64_t value;
    const uint8_t *line = address % sizeof value ? NULL : load_line(heap, address & -PY_LINE_SIZE);
    if (line)
        return *(const uint64_t *)memcpy(&value, line + address % PY_LINE_SIZE, sizeof value);
    return address % sizeof value && py_read(heap, address, &value, sizeof value) ? value : 0;
}

int32_t py_int32(struct py_heap *heap, uint64_t address)
{
    int32_t value;
    return py_read(heap, address, &value, sizeof value) ? value : 0;
}

uint8_t py_byte(struct py_heap *heap, uint64_t address)
{
    uint8_t value;
    return py_read(heap, address, &value, sizeof value) ? value : 0;
}

bool py_c_string_is(struct py_heap *heap, uint64_t address, const char *text)
{
    char found[PY_NAME_LIMIT];
    size_t size = strlen(text) + 1;
    return size <= sizeof found && py_read(heap, address, found, size) &&
           memcmp(found, text, size) == 0;
}

uint64_t py_field_address(const struct py_heap *heap, py_ref object, uint32_t offset)
{
    uint32_t growth = heap->layout.free_threaded ? PY_FREE_THREADED_HEADER_GROWTH : 0;
    return object ? object + offset + growth : 0;
}

uint64_t py_field(struct py_heap *heap, py_ref object, uint32_t offset)
{
    return py_word(heap, py_field_address(heap, object, offset));
}

py_ref py_type(struct py_heap *heap, py_ref object)
{
    return py_field(heap, object, OBJECT_TYPE);
}

py_ref py_base_type(struct py_heap *heap, py_ref type)
{
    return py_field(heap, type, TYPE_BASE);
}

const char *py_type_name(struct py_heap *heap, py_ref type)
{
    struct py_named_type *known = &heap->named_types[type % PY_NAMED_TYPES];
    if (!type)
        return "";
    if (known->type != type) {
        *known = (struct py_named_type){type, ""};
        uint64_t name = py_field(heap, type, TYPE_NAME);
        for (size_t i = 0;
             i < PY_NAME_LIMIT - 1 && (known->name[i] = (char)py_byte(heap, name + i));)
            i++;
    }
    return known->name;
}

bool py_is(struct py_heap *heap, py_ref object, const char *type_name)
{
    return strcmp(py_type_name(heap, py_type(heap, object)), type_name) == 0;
}

bool py_is_instance(struct py_heap *heap, py_ref object, const char *type_name)
{
    py_ref type = py_type(heap, object);
    for (int i = 0; type && i < PY_BASES_LIMIT; i++, type = py_base_type(heap, type))
        if (strcmp(py_type_name(heap, type), type_name) == 0)
            return true;
    return false;
}

bool py_string_is(struct py_heap *heap, py_ref string, const char *ascii)
{
    return py_field(heap, string, PY_SIZE_FIELD) == strlen(ascii) &&
           py_c_string_is(heap, py_field_address(heap, string, heap->layout.ascii_text), ascii);
}

const char *py_string(struct py_heap *heap, struct arena *arena, py_ref string)
{
    enum { WIDTH_MASK = 7, COMPACT = 8, ASCII = 16, WIDEST = 4 };
    const struct py_layout *layout = &heap->layout;
    uint64_t state = py_field(heap, string, STRING_STATE) >> layout->string_kind_bit;
    size_t width = state & WIDTH_MASK;
    if (!py_is(heap, string, "str") || !(state & COMPACT) || !width || width > WIDEST)
        return NULL;

    uint8_t raw[PY_TEXT_LIMIT * WIDEST], text[PY_TEXT_LIMIT * WIDEST], *end = text;
    size_t length = py_field(heap, string, PY_SIZE_FIELD);
    length = MIN(length, PY_TEXT_LIMIT);
    uint32_t offset = state & ASCII ? layout->ascii_text : layout->compact_text;
    if (!py_read(heap, py_field_address(heap, string, offset), raw, length * width))
        return NULL;
    for (size_t i = 0; i < length; i++) {
        ucs4_t character = 0;
        memcpy(&character, raw + i * width, width);
        /* A file name's undecodable byte is a character that UTF-8 lacks, and is left out. */
        int size = u8_uctomb(end, character, WIDEST);
        end += MAX(size, 0);
    }
    return obstack_copy0(&arena->blocks, text, end - text);
}

bool py_number(struct py_heap *heap, py_ref object, double *number)
{
    enum { NEGATIVE = 2, SIGN_BITS = 3 };
    if (py_is(heap, object, "float"))
        return py_read(heap, py_field_address(heap, object, FLOAT_VALUE), number, sizeof *number);
    if (!py_is(heap, object, "int"))
        return false;
    /* 3.11 has a signed count of digits. Later versions pack the sign below the count. */
    int64_t size = (int64_t)py_field(heap, object, PY_SIZE_FIELD);
    bool packed = heap->layout.minor > 11;
    bool negative = packed ? size & NEGATIVE : size < 0;
    int64_t digits = packed ? size >> SIGN_BITS : size;
    if (digits == 0)
        *number = 0;
    else if (digits == 1 || digits == -1)
        *number = py_int32(heap, py_field_address(heap, object, INT_DIGITS));
    else
        *number = INFINITY;
    *number = negative ? -*number : *number;
    return true;
}

uint64_t py_address(struct py_heap *heap, py_ref object)
{
    uint32_t digits[2];
    bool read = py_is(heap, object, "int") &&
                py_read(heap, py_field_address(heap, object, INT_DIGITS), digits, sizeof digits);
    return read ? (uint64_t)digits[1] << DIGIT_BITS | digits[0] : 0;
}

bool py_is_true(struct py_heap *heap, py_ref object)
{
    return py_is(heap, object, "bool") &&
           py_int32(heap, py_field_address(heap, object, INT_DIGITS));
}

int py_count(struct py_heap *heap, py_ref object)
{
    double number;
    return py_number(heap, object, &number) && number >= 0 && number < 1 << DIGIT_BITS ? (int)number
                                                                                       : 0;
}

struct py_bytes py_bytes(struct py_heap *heap, struct arena *arena, py_ref bytes)
{
    size_t size = py_field(heap, bytes, PY_SIZE_FIELD);
    if (!py_is(heap, bytes, "bytes") || size > BYTES_LIMIT)
        return (struct py_bytes){0};
    /* Charged by size, which bounds the memory that a look can take as well. */
    heap->reads_left -= (int64_t)(size / sizeof(uint64_t));
    uint8_t *data = arena_alloc(arena, size, 1);
    bool read = py_read(heap, py_field_address(heap, bytes, BYTES_DATA), data, size);
    return (struct py_bytes){data, read ? size : 0};
}
