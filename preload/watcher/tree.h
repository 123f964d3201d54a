/* A process tree has one watcher. Its members find it by a name that each can work out alone. */
#pragma once

#include "record/protocol.h"

#include <stdbool.h>

struct rendezvous {
    char name[sizeof((struct sockaddr_un *)0)->sun_path];
    char token[TOKEN_LENGTH];
    int root; /* the pid of the tree's first preloaded process */
};

/* At load, so that every process forked from this one shares what it sets up. */
void tree_begin(void);

/* The watcher that `poolwatch run` or `check` has named, if any. */
bool tree_invitation(struct rendezvous *rendezvous);
/* The tree's side process, whether or not it is running. */
void tree_side_process(struct rendezvous *rendezvous);

/* The path that this library was loaded from. */
const char *tree_library(void);
/* The variables that a side process gets, as they were at load; NULL-terminated. */
const char *const *tree_environment(void);
/* Whether a process of this user may be given our record and memory. */
bool tree_trusts(uid_t user);
