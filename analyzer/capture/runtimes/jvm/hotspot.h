/* What are a JVM's threads running, and what do they wait for?
 *
 * All of it is read from memory, by the tables in which HotSpot describes itself to debuggers. The
 * JVM is never signalled, paused or asked. This file reads classes and objects; threads.h finds the
 * threads, frames.h walks their stacks, and reader.c hands the results over. */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/jvm/zgc.h"
#include "capture/runtimes/managed/cursor.h"

enum { OLDEST_JDK = 8 };

struct hotspot {
    struct heap heap; /* first, for its callbacks */
    struct vm_structs structs;
    enum flag_state flags[VM_FLAGS];
    int version;
    uint64_t class_base, heap_start, heap_size;
    uint8_t class_shift;
    struct zgc zgc;
    uint32_t continuation_at; /* in a virtual thread; 0 until one has been read */

    /* What is known of its code. It points into the heap's arena, and is dropped with that. */
    struct id_table classes, methods, call_sites, loop_sites, main_classes, boot_classes;
};

/* The name given to the last of the fields that the JVM adds to a virtual thread or its stack. */
#define LAST_HIDDEN_FIELD "(hidden)"

/* For a JVM that has finished starting; `heap` is initialised. */
bool hotspot_learn(struct hotspot *vm, struct stacks *stacks, struct error *error);

/* Changes when objects may have moved. */
uint64_t hotspot_epoch(struct hotspot *vm);

/* The object that a word of a stack points to, if it does. */
struct object hotspot_variable(struct hotspot *vm, uint64_t word);
/* The address of the object that one of the JVM's handles holds. */
uint64_t hotspot_handle(struct hotspot *vm, uint64_t handle);
/* An item of one of its arrays of pointers; 0 past the last. */
uint64_t hotspot_list_item(struct hotspot *vm, uint64_t list, uint32_t index);
/* A slot of a constant pool. */
uint64_t hotspot_constant(struct hotspot *vm, uint64_t constants, uint16_t index);
/* NULL if it is none. */
const char *hotspot_symbol(struct hotspot *vm, struct arena *arena, uint64_t symbol);
/* From one of its compressed streams. From JDK 20 they hold no zero byte. */
uint32_t hotspot_next_number(struct cursor *stream, bool avoids_zero);

/* One of the JDK's own classes, or NULL if it is not loaded. The first call searches them all. */
const struct type *hotspot_boot_class(struct hotspot *vm, const char *name);
/* The size of an instance, without what a stack chunk holds. */
uint32_t hotspot_instance_size(struct hotspot *vm, const struct type *type);
/* Its java.lang.Class. */
struct object hotspot_mirror(struct hotspot *vm, const struct type *type);
struct object hotspot_static(struct hotspot *vm, const struct type *type, const char *name);
bool hotspot_implements(struct hotspot *vm, struct object object, const char *interface);
/* Of a java.lang.String, as UTF-8; NULL if it is empty or very long. */
const char *hotspot_text(struct hotspot *vm, struct arena *arena, struct object string);
/* Visits what its fields, or the first of its elements, refer to. */
void hotspot_each_reference(struct object object,
                            void (*visit)(void *context, struct object target), void *context);

static inline bool object_extends(struct object object, const struct type *base)
{
    const struct type *type = object.type;
    while (type && type != base)
        type = type->super;
    return type != NULL;
}

/* Of the JDK's own packages. An array is not. */
static inline bool is_jdk_object(struct object object)
{
    return object.type && strncmp(object.type->name, "java/", strlen("java/")) == 0;
}
