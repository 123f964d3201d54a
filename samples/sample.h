/* What the samples share, so that each shows only its fault. */
#pragma once

#include "refpool.h"

#include <stdlib.h>
#include <string.h>

/* The rest of the first argument that starts with `prefix`, or NULL. */
static inline const char *flag(char **argv, const char *prefix)
{
    while (*++argv)
        if (strncmp(*argv, prefix, strlen(prefix)) == 0)
            return *argv + strlen(prefix);
    return NULL;
}

static inline void release_all(struct future *const *futures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        refpool_release(futures[i]);
}

/* For main(), which is no worker and may block. */
static inline void finish_all(struct future *const *futures, size_t count)
{
    refpool_wait_all(futures, count);
    release_all(futures, count);
}

static inline void finish(struct future *future)
{
    finish_all(&future, 1);
}
