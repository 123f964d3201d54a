/* Sums up pools and threads as the parties of a finding: equal waits are merged and counted. */
#pragma once

#include "model/finding.h"

struct party *party_of_pool(struct snapshot *snapshot, const struct pool *pool, enum role role);

/* One party for all of the threads, which need not be alike. */
struct party *party_of_threads(struct snapshot *snapshot, const struct thread *const *threads,
                               size_t count, enum role role);

/* A list of parties, one for each kind of thread among these. */
struct party *parties_of_threads(struct snapshot *snapshot, const struct thread *const *threads,
                                 size_t count, enum role role);
