/* Sums up queues and waiters as the parties of a finding: equal waits are merged and counted. */
#pragma once

#include "judge/scene.h"

/* Adds a finding about the host to the scene, as yet with no parties. */
struct finding *finding_begin(struct scene *scene, struct host *host, struct diagnosis diagnosis);

struct party *party_of_queue(struct scene *scene, const struct queue *queue, enum role role);
/* The pool as it was during the wait that was saved. */
struct party *party_of_hazard(struct scene *scene, struct host *host, const struct hazard *hazard);

/* One party for all of the waiters, which need not be alike. */
struct party *party_of_waiters(struct scene *scene, struct waiter *const *waiters, size_t count,
                               enum role role);

/* A list of parties, one for each kind of waiter among these. */
struct party *parties_of_waiters(struct scene *scene, struct waiter *const *waiters, size_t count,
                                 enum role role);

/* Every pool, resource and group of waiters of one process, healthy or not. */
struct overview *overview_of(struct scene *scene, const struct host *host);
