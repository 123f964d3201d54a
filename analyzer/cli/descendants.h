/* The descendants of this process. A scan lists /proc but reads only the entries that are new or
 * ours, so its cost does not depend on how many threads they have. */
#pragma once

#include "base/task_stat.h"

#include <uthash.h>

struct member {
    pid_t pid;
    struct task_stat stat;
    bool ours;
    unsigned last_scan;
    int refusals; /* for the caller: how often it could not be adopted */
    UT_hash_handle hh;
};

struct tree {
    struct member *members; /* of the whole machine */
    unsigned scans;
};

/* Children that this process already has, such as the `tee` of "2> >(tee log)", are not ours. */
void tree_init(struct tree *tree);
void tree_deinit(struct tree *tree);

void tree_scan(struct tree *tree);

/* The first living descendant after `member`, or after NULL the first of all. */
struct member *tree_next(const struct tree *tree, const struct member *member);

/* Scans, and returns how many living descendants there were to signal. */
int tree_signal(struct tree *tree, int signal);
