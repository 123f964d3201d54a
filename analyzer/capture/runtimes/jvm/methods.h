/* A JVM's methods: their names, lines and jars. */
#pragma once

#include "capture/runtimes/jvm/hotspot.h"

struct java_class {
    const struct type *type;
    const char *name;   /* with dots */
    const char *file;   /* of its source, or NULL */
    const char *origin; /* the jar, the directory or the JDK's module; or NULL */
    bool is_of_jdk;
    bool is_lambda;        /* made at run time only to pass a call on */
    const char *task_name; /* see bytecode_task_name() */
};

struct java_method {
    uint64_t body, constants; /* its ConstMethod and ConstantPool */
    const struct java_class *holder;
    const char *name, *function; /* "get", and "java.util.concurrent.FutureTask.get" */
    bool is_library;
    uint64_t code; /* the address of its bytecodes */
    uint16_t code_size, local_count;
    struct cursor lines; /* its compressed table */
};

/* In the heap's arena. NULL if there is none at `address`. */
const struct java_method *java_method_at(struct hotspot *vm, uint64_t address);
struct java_class *java_class_of(struct hotspot *vm, const struct type *type);

/* "java/lang/Thread" gives "java.lang.Thread". */
const char *java_dotted(struct arena *arena, const char *name);

/* The line of the bytecode at `index`, or 0. */
int java_line(struct cursor lines, int index, bool avoids_zero);

/* From this version, HotSpot's compressed streams hold no zero byte. */
enum { FIRST_JDK_WITHOUT_ZEROS = 20 };
