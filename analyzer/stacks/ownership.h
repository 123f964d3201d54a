/* Tells the user's own code from that of systems and libraries. */
#pragma once

#include "model/stack.h"

enum module_owner {
    OWNER_USER,
    OWNER_SYSTEM,  /* installed where a distribution puts libraries */
    OWNER_RUNTIME, /* a language runtime or a pool library, whose lines interest no one */
    OWNER_HOOKS,   /* libpoolwatch.so */
};

enum module_owner owner_of_module(const char *path, bool is_program);

/* For a frame in one of the user's modules: true if its code came from a library all the same. */
bool is_library_code(const struct frame *frame);
