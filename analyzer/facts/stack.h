/* Frames and stacks, native or managed. Their text comes from the host and may hold any bytes. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct frame {
    const char *function; /* demangled, without parameters; NULL if unknown */
    const char *file;     /* NULL if unknown */
    int line;             /* 0 if unknown */
    const char *module;   /* path of the binary or assembly; NULL if unknown */
    const char *build_id; /* hexadecimal; NULL if the module has none */
    uint64_t offset;      /* of the call, as an address in the module's ELF file; 0 if managed */
    bool inlined;         /* into the next frame */
    bool guessed;         /* found by searching the stack, not from unwind tables */
    bool library;         /* system or runtime code, not the user's own */
    bool packaged; /* a library's only by where a package manager put it; see fingerprint.c */
};

struct stack {
    const struct frame *frames; /* innermost first */
    size_t depth;
};

/* Every function here takes NULL as the empty stack. */

/* The innermost frame of the user's own code, or the best stand-in; NULL only if empty. */
const struct frame *stack_culprit(const struct stack *stack);

/* The innermost frame whose function contains `fragment`, or NULL. */
const struct frame *stack_find(const struct stack *stack, const char *fragment);

/* With its frames and their text. */
const struct stack *stack_copy(struct arena *arena, const struct stack *stack);

bool stack_equal(const struct stack *a, const struct stack *b);
uint64_t stack_hash(const struct stack *stack);
