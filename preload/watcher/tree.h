/* A process tree has one watcher. Its members find it by a name that each can work out alone. */
#pragma once

#include "record/protocol.h"

#include <stdbool.h>

struct rendezvous {
    char name[sizeof((struct sockaddr_un *)0)->sun_path];
    char token[TOKEN_LENGTH];
    int root;     /* the pid of the tree's first preloaded process, or 0 if that is gone */
    bool invites; /* it is `poolwatch run` or `check`, not a side process */
};

/* At load, so that every process forked from this one shares what it sets up. */
void tree_begin(int pid);

/* The watcher that `poolwatch run` or `check` has named, if any. */
bool tree_invitation(struct rendezvous *rendezvous);
/* The tree's side process, whether or not it is running. Its secret name is for when another
 * user has taken the usual one, and is known only to forks. */
void tree_side_process(struct rendezvous *rendezvous, bool in_secret);

/* The variables that a side process gets, as they were at load; NULL-terminated. */
const char *const *tree_environment(void);
/* The effective user at load. */
uid_t tree_first_user(void);
/* Whether it had a seccomp filter at load, */
bool tree_began_filtered(void);
/* whether that was one that the top of the tree lacks, */
bool tree_added_filter(void);
/* and whether one has come since, past our hooks. */
bool tree_has_new_filter(void);
/* Whether it runs under systemd, and not from a terminal. */
bool tree_is_service(void);
/* Whether it is the process that systemd started. Versions before 248 do not say. */
bool tree_is_first_of_service(void);
/* Lets the watcher of PTRACER_VARIABLE look at this process, which a fork does not inherit. */
void tree_name_ptracer(void);
/* Whether a process of this user may be given our record and memory. */
bool tree_trusts(uid_t user);
