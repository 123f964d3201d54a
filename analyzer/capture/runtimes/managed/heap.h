/* Objects in a garbage-collected heap, read by field name while the runtime runs on. The collector
 * may move one at any moment, so whatever makes no sense reads as null or 0. */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/pattern.h"
#include "capture/target/target.h"

#include <uthash.h>

struct field {
    const char *name;
    uint32_t offset; /* in the object, or among its type's statics */
    uint8_t size;    /* of a number; 0 for a reference or a structure */
    bool is_reference, is_static;
};

struct type {
    uint64_t address;
    const char *name;
    const struct type *super;
    struct field *fields;
    size_t field_count;
    uint32_t elements_at;        /* 0 unless it is an array of references */
    const struct field **recent; /* the fields that were last asked for, by a hash of the name */
    UT_hash_handle hh;
};

/* A runtime embeds this and fills in its layout. */
struct heap {
    struct target *target;
    struct arena arena; /* for types */
    struct type *types;
    struct id_table non_types; /* for one look only: the runtime may be loading a type there */

    uint64_t (*type_address)(struct heap *heap, uint64_t object);
    /* Fills in all but `super`, whose address it returns. Gives no name if there is no type. */
    uint64_t (*describe)(struct heap *heap, struct type *type);
    uint8_t reference_size, reference_shift;
    uint64_t reference_base;
    uint32_t length_at; /* in an array */
    /* The address in a reference, if there is more to it than a base and a shift; else NULL. */
    uint64_t (*decode)(struct heap *heap, uint64_t reference);

    struct heap_cache *cache; /* NULL until heap_refresh() */
};

/* Null if it has no type. Valid until heap_trim(). */
struct object {
    struct heap *heap;
    uint64_t address;
    const struct type *type;
};

void heap_init(struct heap *heap, struct target *target);
void heap_deinit(struct heap *heap);
/* Once in each look. Forgets the types if they have become many, and says whether it did. */
bool heap_trim(struct heap *heap);
/* From the first call on, memory is read in blocks, which are kept until the next call. Call
 * it before learning anything for good: a block may be older than what has since been put in it. */
void heap_refresh(struct heap *heap);
/* Makes the blocks whole pages, or small again. That pays while objects are read in order. */
void heap_read_ahead(struct heap *heap, bool ahead);

/* What cannot be read comes as zeroes. */
void heap_read(struct heap *heap, uint64_t address, void *buffer, size_t size);
/* Unsigned, of at most 8 bytes; 0 if unreadable. */
uint64_t heap_number(struct heap *heap, uint64_t address, size_t size);
uint64_t heap_pointer(struct heap *heap, uint64_t address);

const struct type *heap_type(struct heap *heap, uint64_t address);
/* A base type's field wins over one of the same name in a program's subclass. */
const struct field *type_field(const struct type *type, const char *name);

struct object object_at(struct heap *heap, uint64_t address);
/* The object that the reference at `address` points to. */
struct object object_behind(struct heap *heap, uint64_t address);
/* The object that a reference of `reference_size` bytes, as read from memory, points to. */
struct object object_of_reference(struct heap *heap, uint64_t reference);
/* Whether the name of its type, or of a base type, matches a pattern of fnmatch(3). */
bool object_is(struct object object, const char *pattern);
/* 0 if there is no such field. */
uint64_t object_field_address(struct object object, const char *field);
struct object object_get(struct object object, const char *field);
int64_t object_number(struct object object, const char *field);
/* 0 unless it is an array of references. */
uint32_t object_length(struct object array);
/* Where an element points, without a look at what is there. */
uint64_t object_element_address(struct object array, uint32_t index);
struct object object_element(struct object array, uint32_t index);
