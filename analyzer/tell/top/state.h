/* What the live view remembers. */
#pragma once

#include "tell/pool_states.h"
#include "tell/top.h"

/* A place where the workers of one pool block. */
struct blocking_site {
    char *pool, *site; /* printable */
    pid_t pid;
    uint64_t key;
    size_t blocked;     /* in the last overview */
    int64_t blocked_ms; /* summed over workers, since the view began */
    UT_hash_handle hh;
};

struct top_process {
    pid_t pid;
    struct pool_states states;
    int64_t last_ms;
    char *title, *caveat, *clients; /* printable, or NULL */
    UT_hash_handle hh;
};

struct top {
    struct top_process *processes; /* uthash, in order of appearance */
    struct blocking_site *sites;   /* uthash, those that block most first */
    int64_t first_ms, last_ms;
    char *latest_finding; /* printable, or NULL */
};
