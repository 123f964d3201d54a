/* The interpreter's memory and its plain values. The interpreter runs on while it is read, so any
 * address may be stale. What cannot be read is 0 or empty, and so is all that is read through it.
 */
#pragma once

#include "capture/runtimes/python/layout.h"

/* The address of an object, or 0. */
typedef uint64_t py_ref;

enum {
    PY_LINE_SIZE = 2048,
    PY_LINES = 256,
    PY_NAMED_TYPES = 61,
    PY_NAME_LIMIT = 64,
    PY_TEXT_LIMIT = 1024
};

struct py_heap {
    struct target *target;
    struct py_layout layout;
    int64_t reads_left; /* in this look: the bound on every walk, however tangled the objects */
    uint64_t line_addresses[PY_LINES];
    uint8_t lines[PY_LINES][PY_LINE_SIZE];
    struct py_named_type {
        py_ref type;
        char name[PY_NAME_LIMIT];
    } named_types[PY_NAMED_TYPES];
};

/* Begins a look: nothing read so far is trusted any more. */
void py_heap_refresh(struct py_heap *heap);

bool py_read(struct py_heap *heap, uint64_t address, void *buffer, size_t size);
uint64_t py_word(struct py_heap *heap, uint64_t address);
int32_t py_int32(struct py_heap *heap, uint64_t address);
uint8_t py_byte(struct py_heap *heap, uint64_t address);
bool py_c_string_is(struct py_heap *heap, uint64_t address, const char *text);

/* The address of the field that a build with a GIL has at `offset`, and the word there. */
uint64_t py_field_address(const struct py_heap *heap, py_ref object, uint32_t offset);
uint64_t py_field(struct py_heap *heap, py_ref object, uint32_t offset);

py_ref py_type(struct py_heap *heap, py_ref object);
/* Its tp_name, or "". Valid until the next call here. */
const char *py_type_name(struct py_heap *heap, py_ref type);
/* By tp_name, as in "list" or "_thread.lock". */
bool py_is(struct py_heap *heap, py_ref object, const char *type_name);
bool py_is_instance(struct py_heap *heap, py_ref object, const char *type_name);
py_ref py_base_type(struct py_heap *heap, py_ref type);

bool py_string_is(struct py_heap *heap, py_ref string, const char *ascii);
/* As UTF-8, cut at PY_TEXT_LIMIT characters. NULL if it is no string. */
const char *py_string(struct py_heap *heap, struct arena *arena, py_ref string);
/* An int or a float; huge ints come out as infinity. False for None and all else. */
bool py_number(struct py_heap *heap, py_ref object, double *number);
/* An int that is known to be an address, as a thread's identifier is; 0 for any other object. */
uint64_t py_address(struct py_heap *heap, py_ref object);
bool py_is_true(struct py_heap *heap, py_ref object);
/* An int from 0 to 2^30 - 1; else 0. */
int py_count(struct py_heap *heap, py_ref object);

struct py_bytes {
    const uint8_t *data;
    size_t size;
};

struct py_bytes py_bytes(struct py_heap *heap, struct arena *arena, py_ref bytes);

enum { PY_SIZE_FIELD = 16, PY_WEAKREF_TARGET = 16, PY_BASES_LIMIT = 16 };
