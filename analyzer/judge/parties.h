/* Sums up pools and threads as the parties of a finding: equal waits are merged and counted. */
#pragma once

#include "judge/finding.h"

struct party *party_of_pool(struct snapshot *snapshot, const struct pool *pool, enum role role);
/* Its holders are its workers. */
struct party *party_of_resource(struct snapshot *snapshot, const struct resource *resource,
                                enum role role);
/* The pool as it was during the wait that was saved. */
struct party *party_of_hazard(struct snapshot *snapshot, const struct hazard *hazard);

/* One party for all of the threads, which need not be alike. */
struct party *party_of_threads(struct snapshot *snapshot, const struct thread *const *threads,
                               size_t count, enum role role);

/* A list of parties, one for each kind of thread among these. */
struct party *parties_of_threads(struct snapshot *snapshot, const struct thread *const *threads,
                                 size_t count, enum role role);
