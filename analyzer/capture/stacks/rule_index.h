/* The sorted table that leads from an address to its unwind rules. */
#pragma once

#include "capture/stacks/binary.h"

struct rule_index {
    uint64_t base;       /* the address in the target that the entries are relative to */
    struct code entries; /* empty if there are no rules */
    void *built;         /* the entries, if the file has none of its own */
};

void rule_index_init(struct rule_index *index, const struct binary *binary, uint64_t bias);
void rule_index_deinit(struct rule_index *index);
