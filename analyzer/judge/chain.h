/* The way of an incident through several processes, in the order in which its waits lead: from the
 * server whose clients wait, through what most of each one's workers wait for, to where that ends
 * or comes back. */
#pragma once

#include "judge/scene.h"

/* Says that a process must be looked at together with another. */
struct tie {
    pid_t from, to;
    bool is_worker; /* `to` works for a pool of `from`, and so is part of the same program */
    struct tie *next;
};

/* Gives the finding its chain and neighbours, if the trouble of `cause` leaves one process. */
void chain_describe(struct scene *scene, struct node *cause, struct finding *finding);

/* Adds a tie to each process that the way from `start` leads to, or that it would show. */
void chain_add_ties(struct scene *scene, struct queue *start, struct tie **ties);
void tie_add(struct scene *scene, struct tie **ties, pid_t from, pid_t to);
