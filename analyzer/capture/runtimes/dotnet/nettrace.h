/* The stream of an EventPipe session, in format 4: samples of stacks, then the rundown that says
 * which method is where. */
#pragma once

#include "capture/runtimes/managed/cursor.h"

#include <sys/types.h>
#include <uthash.h>

/* All cursors point into the stream, and names are UTF-16. */
struct trace_sample {
    uint64_t tid;
    struct cursor addresses; /* of the thread's last sample, innermost first */
    UT_hash_handle hh;
};

struct trace_method {
    uint64_t description; /* the address of its MethodDesc */
    uint64_t start, size, module;
    uint32_t token;
    struct cursor names;   /* of the type, then of the method */
    struct cursor offsets; /* a count, then that many in IL, then that many in native code */
    struct trace_method *next;
};

struct trace_module {
    uint64_t id;
    struct cursor details; /* the path of the assembly and what follows it */
    UT_hash_handle hh;
};

struct nettrace {
    struct arena arena;
    struct trace_sample *samples;
    struct trace_module *modules;
    struct trace_method *methods; /* by ascending address */
    size_t method_count;
};

/* Takes in as much as makes sense. False if the stream is not of this format at all. */
bool trace_parse(struct nettrace *trace, struct cursor stream);
/* Whatever trace_parse() returned. */
void trace_deinit(struct nettrace *trace);

/* These give NULL if there is none. */
const struct trace_method *trace_method_at(const struct nettrace *trace, uint64_t address);
const struct trace_module *trace_module_of(const struct nettrace *trace, uint64_t id);

/* The IL from `first` up to `end`, which one run of machine code stands for. */
struct il_range {
    uint32_t first, end;
};

/* False if the method has no map to its IL. */
bool trace_il_range(const struct trace_method *method, uint64_t address, struct il_range *range);
