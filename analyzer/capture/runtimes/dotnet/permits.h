/* Which semaphores a thread holds. Nothing records that, but its methods' IL shows whether each is
 * between a Wait and a Release. A semaphore goes by the field that it is kept in. */
#pragma once

#include "capture/runtimes/dotnet/clr.h"
#include "capture/runtimes/dotnet/nettrace.h"

enum { MAX_HELD_PERMITS = 4 };

/* Each is a hash of a field, or 0. */
struct permits {
    uint64_t wanted;
    bool gives_back; /* the method that wants it releases it later */
    uint64_t held[MAX_HELD_PERMITS];
};

/* Of one frame, which is at `statement`. Given the name of a `wrapper` that takes a permit, a
 * call of that counts as the Wait, and the next Dispose as the Release. */
struct permits permits_at(struct arena *arena, struct definition method, struct il_range statement,
                          const char *wrapper);
/* Whether some Dispose in the assembly releases a semaphore. */
bool permits_are_disposable(struct arena *arena, const struct assembly *assembly);
/* Adds those of a frame that is further out. */
void permits_add(struct permits *all, struct permits outer);
bool permits_overlap(const struct permits *permits, const struct permits *others);
bool permits_hold(const struct permits *permits, uint64_t field);
