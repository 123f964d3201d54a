/* CoreCLR's threads, and the types and statics of its core library, read from memory. A type goes
 * by its name without the namespace, and one from another assembly by "". */
#pragma once

#include "runtimes/dotnet/contract.h"
#include "runtimes/dotnet/metadata.h"

struct clr {
    struct heap heap; /* first, for its callbacks */
    struct contract contract;
    uint64_t core_module;
    void *metadata_bytes;
    struct metadata metadata; /* of the core library */
};

struct clr_thread {
    struct thread *thread;
    uint64_t address;
    bool in_thread_pool;
};

void clr_init(struct clr *clr, struct target *target);
void clr_deinit(struct clr *clr);
/* Once after clr_init(). False if the runtime's objects cannot be read. */
bool clr_learn(struct clr *clr, struct stacks *stacks);

/* In the snapshot's arena. */
struct clr_thread *clr_threads(struct clr *clr, struct snapshot *snapshot, size_t *count);

/* These search all types, so their results are worth keeping. They give 0 for none. */
uint64_t clr_static_address(struct clr *clr, const char *type_name, const char *field_name);
uint64_t clr_offset_in_struct(struct clr *clr, const char *type_name, const char *field_name);
