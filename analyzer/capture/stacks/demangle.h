#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Longer names are cut. */
struct name {
    char text[1024];
    size_t length;
};

void name_append(struct name *name, const char *text, size_t size);

/* Appends a function's symbol as people write it: C++ and Rust demangled, with no parameters, hash,
 * version or mark of a compiler's clone. */
void name_append_symbol(struct name *name, const char *symbol);
