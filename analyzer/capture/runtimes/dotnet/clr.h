/* CoreCLR's threads, assemblies, types and statics, read from memory. A type goes by its name
 * without the namespace. */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/dotnet/assembly.h"
#include "capture/runtimes/dotnet/contract.h"

struct clr {
    struct heap heap; /* first, for its callbacks */
    struct contract contract;
    uint64_t core_module;
    uint64_t module_name; /* its offset in a module, where the contract has no `module_base` */
    struct id_table assemblies; /* by the address of their module */
};

struct clr_thread {
    struct thread *thread;
    uint64_t address;
    bool in_thread_pool;
};

/* A type, a method or a field in the metadata. The token is 0 if there is none. */
struct definition {
    const struct assembly *assembly;
    uint32_t token;
};

void clr_init(struct clr *clr, struct target *target);
void clr_deinit(struct clr *clr);
/* Once after clr_init(). False if the runtime's objects cannot be read. */
bool clr_learn(struct clr *clr, struct stacks *stacks);

/* In the snapshot's arena. */
struct clr_thread *clr_threads(struct clr *clr, struct snapshot *snapshot, size_t *count);

/* .NET 10 keeps this for debuggers. */
struct blocking_info {
    uint64_t object;
    enum { NOT_BLOCKED = -1, ENTERS_MONITOR, WAITS_FOR_PULSE, ENTERS_LOCK } kind;
};

struct blocking_info clr_blocking_info(struct clr *clr, uint64_t thread);

/* Never NULL. */
struct assembly *clr_assembly(struct clr *clr, uint64_t module);
/* Of the type with this method table. */
struct definition clr_type_definition(struct clr *clr, uint64_t table);

/* The address of a static field, which the collector never moves; or 0. */
uint64_t clr_static_of(struct clr *clr, struct definition field);

/* These search all types of the core library, so their results are worth keeping. 0 for none. */
uint64_t clr_static_address(struct clr *clr, const char *type_name, const char *field_name);
uint64_t clr_offset_in_struct(struct clr *clr, const char *type_name, const char *field_name);
