/* The kinds of value that an option can take. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct option_type {
    const char *placeholder; /* in --help; NULL for a switch */
    bool (*parse)(struct arena *arena, const char *text, void *field, struct error *error);
};

extern const struct option_type switch_type;      /* bool */
extern const struct option_type count_type;       /* int, from 1 */
extern const struct option_type duration_type;    /* int64_t, in milliseconds */
extern const struct option_type kind_type;        /* enum finding_kind */
extern const struct option_type colour_type;      /* enum colour */
extern const struct option_type command_type;     /* const char * */
extern const struct option_type name_type;        /* const char * */
extern const struct option_type path_type;        /* const char * */
extern const struct option_type directories_type; /* const char **, one longer each time */
extern const struct option_type patterns_type;    /* likewise */

/* A whole number from 1 to INT_MAX and nothing else; 0 if it is not one. */
int parse_positive(const char *text);
