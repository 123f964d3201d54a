/* --squeeze: the settings that cap pools, and whether any of them has taken hold. */
#pragma once

#include "base/id_table.h"

#include <stdbool.h>
#include <sys/types.h>

enum { MOST_SQUEEZED_VARIABLES = 8 };

/* All zero, it is not in use. */
struct squeeze {
    int workers;
    const char *lowered[MOST_SQUEEZED_VARIABLES]; /* the variables that made a difference */
    size_t lowered_count;
    struct id_table searched; /* binaries, by inode */
    bool has_capped;
};

/* Caps at `workers` what can be capped through this process's environment. */
void squeeze_init(struct squeeze *squeeze, int workers);
void squeeze_deinit(struct squeeze *squeeze);

/* `was_squeezed` is the library's word that it has lowered a count in that process. */
void squeeze_note_process(struct squeeze *squeeze, pid_t pid, bool was_squeezed);
/* Complains if nothing was capped, since a green run would then prove nothing. */
void squeeze_conclude(const struct squeeze *squeeze);
