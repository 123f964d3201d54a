/* Decides how much of the host's memory a sandbox gets when it asks for some, and copies that. */
#pragma once

#include "base/id_table.h"
#include "capture/dryrun/instant.h"
#include "capture/dryrun/protocol.h"
#include "capture/stacks/stacks.h"

struct copier {
    struct target *target;
    struct stacks *stacks;
    struct instant *instant; /* if set, writable memory comes from there where it can */
    size_t copied_bytes;
    struct id_table spans;    /* of the last piece of each mapping */
    struct id_table expected; /* by page */
};

/* For the next sandbox. */
void copier_forget(struct copier *copier);

/* Says that a run which touches one such address is likely to touch the others. */
void copier_expect(struct copier *copier, uint64_t address);

/* Returns how much of `pieces` must be sent. */
size_t copier_copy(struct copier *copier, uint64_t address, struct pieces *pieces);
