/* Which processes descend from a given one? A scan lists /proc but reads only the entries that are
 * new or descendants, so its cost does not depend on how many threads they have. */
#pragma once

#include "base/id_table.h"
#include "base/task_stat.h"

#include <uthash.h>

struct known_process {
    pid_t pid;
    struct task_stat stat;
    bool descends;
    unsigned first_scan, last_scan;
    bool was_found_at_rest; /* for the caller */
    int refusals;           /* for the caller: how often it could not be adopted */
    bool keeps_forks;       /* a fork of it has lasted from one scan to the next */
    UT_hash_handle hh;
};

struct descendants {
    pid_t root;                  /* which counts as one of them, unless it is this process */
    struct id_table other_roots; /* by pid */
    struct known_process *known; /* of the whole machine */
    unsigned scans;
};

/* If `root` is this process, the children that it already has, such as the `tee` of
 * "2> >(tee log)", are left out. */
void descendants_init(struct descendants *descendants, pid_t root);
void descendants_deinit(struct descendants *descendants);

/* Before the first scan. */
void descendants_add_root(struct descendants *descendants, pid_t root);

void descendants_scan(struct descendants *descendants);

/* The first that lives after `process`, or after NULL the first of all. */
struct known_process *descendants_next(const struct descendants *descendants,
                                       const struct known_process *process);

/* NULL if its parent is no descendant. */
const struct known_process *descendants_parent(const struct descendants *descendants,
                                               const struct known_process *process);

/* Scans, and returns how many there were to signal. */
int descendants_signal(struct descendants *descendants, int signal);
