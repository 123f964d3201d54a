/* The one error convention: a call that can fail takes a `struct error *` last, returns false or
 * NULL, and leaves there one line that names the cause, fit to follow "poolwatch: ". */
#pragma once

#include <stdbool.h>

struct error {
    char message[512];
};

/* Returns false, for `return fail(error, ...)`. `error` may be NULL; "%m" is errno. */
bool fail(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
