/* Compiled code: which methods, inlined into one another, are at a return address. */
#pragma once

#include "capture/runtimes/jvm/methods.h"

struct scope {
    const struct java_method *method;
    int index; /* of the bytecode */
};

struct call_site {
    uint64_t blob;
    uint32_t compile_id; /* tells when other code has taken its place; 0 for a stub */
    uint32_t frame_bytes;
    struct scope *scopes; /* innermost first; none in a stub */
    size_t scope_count;
    /* If the frame is to be deoptimised, where it keeps its true return address; else -1. */
    int64_t original_pc_at;
};

/* NULL if `pc` is in no code that has a frame. */
const struct call_site *call_site_at(struct hotspot *vm, uint64_t pc);
