/* Whose code is a frame: the user's own, or a dependency's? That is decided here alone, from where
 * the code came from: its binary, source file, jar or assembly. Names decide only where there is
 * nothing else to go by. */
#pragma once

#include "facts/stack.h"

/* --own: code is the user's if its function, file or module matches this glob, or contains it if it
 * has no wildcard. It holds for the whole analyzer, and is copied. */
void ownership_claim(const char *pattern);

enum module_owner {
    OWNER_USER,
    OWNER_SYSTEM,  /* installed by a distribution or a package manager */
    OWNER_RUNTIME, /* a language runtime or a pool library, whose lines interest no one */
    OWNER_HOOKS,   /* libpoolwatch.so */
};

enum module_owner owner_of_module(const char *path, bool is_program);

/* For a native frame. The user's own modules hold library code too, from headers and archives. */
bool is_library_code(const struct frame *frame, enum module_owner owner);
/* The part of that which does not depend on knowing package managers. */
bool is_system_code(const struct frame *frame, enum module_owner owner);

/* What a runtime itself says of some code. */
enum declared_origin { ORIGIN_UNDECLARED, ORIGIN_DEPENDENCY, ORIGIN_PROGRAM };

/* Where a managed frame came from. Any field may be missing. */
struct code_origin {
    const char *path; /* or URL, of the jar, class directory, assembly or script */
    const char *function;
    enum declared_origin declared;
    const char *main_class; /* of a Java program */
};

bool is_library_origin(const struct code_origin *origin);
