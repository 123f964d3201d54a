/* What the live view remembers. */
#pragma once

#include "report/roster.h"
#include "report/top.h"

/* A place where the workers of one pool block. */
struct blocking_site {
    char *pool, *site; /* printable */
    uint64_t key;
    size_t blocked;     /* in the last overview */
    int64_t blocked_ms; /* summed over workers, since the view began */
    UT_hash_handle hh;
};

struct top {
    struct roster roster;
    struct blocking_site *sites; /* uthash, those that block most first */
    int64_t first_ms, last_ms;
    /* Printable, and NULL until there is one. */
    char *title, *caveat, *latest_finding;
};
