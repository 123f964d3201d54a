/* What a Go binary says of itself, even when it is stripped: where its fields lie, and which
 * function and line each address is in. All of it is read from the target's memory. */
#pragma once

#include "base/id_table.h"
#include "capture/target/architecture.h"
#include "capture/threads/look_context.h"

// clang-format off
enum go_field {
    MODULE_GOFUNC, MODULE_DATA_MASK, MODULE_BSS_MASK,
    G_STACK_LOW, G_STACK_HIGH, G_SP, G_PC, G_SELF, G_CLOSURE, G_SYSCALL_SP, G_SYSCALL_PC, G_STATUS,
    G_ID, G_CREATED_AT, G_WAITING, G_M, G_DEFER, G_TIMER, G_WAKES, DEFER_CLOSURE, DEFER_NEXT,
    M_G0, M_TID, M_NEXT, M_IS_EXTRA, P_DEFERS, P_DEFER_BUFFER, P_TIMERS, P_TIMER_HEAP,
    TIMER_HEAP_ENTRY, TIMER_WHEN, TIMER_ARGUMENT,
    SUDOG_G, SUDOG_ELEMENT, SUDOG_CHANNEL, SUDOG_NEXT_CASE, SUDOG_NEXT,
    CHANNEL_LENGTH, CHANNEL_CAPACITY, CHANNEL_BUFFER, CHANNEL_TYPE, CHANNEL_NEXT_OUT,
    CHANNEL_SENDER, POLL_SELF, POLL_FD, POLL_READER, POLL_WRITER, POLL_READ_BY, POLL_WRITE_BY,
    SPAN_START, SPAN_PAGES, SPAN_STATE, SPAN_CLASS, SPAN_OBJECT_SIZE,
    MUTEX_SEMAPHORE, RW_WRITER_SEMAPHORE, RW_READER_SEMAPHORE, RW_READERS_LEFT, GROUP_SEMAPHORE,
    COND_SELF, DB_OPEN, DB_MOST_OPEN, DB_OPENER, CONNECTION_DB, CONNECTION_IN_USE,
    TX_CONNECTION, ROWS_CONNECTION, ROWS_CLOSED, FILE_SEMAPHORE, FILE_FD,
    GO_FIELDS
};
// clang-format on

struct range {
    uint64_t start, end;
};

struct slice {
    uint64_t array, length, capacity;
};

enum { GO_BLOCK_BYTES = 4096, GO_BLOCKS = 1024, LOWEST_ADDRESS = 1 << 16 };

struct go_program {
    struct target *target;
    struct arena arena;
    const char *path, *main_module, *goroot; /* the last two may be "" */

    uint64_t build_info, module_address;
    struct { /* as runtime.moduledata begins */
        uint64_t header;
        struct slice names, units, files, tables, functions, index;
        uint64_t buckets, lowest_pc, highest_pc;
        struct range text, plain_data, data, bss, plain_bss;
        uint64_t further[8];
    } module;
    struct range types;
    bool is_learned, is_since_1_20; /* which changed the line table and put more before `types` */
    uint64_t types_seen;            /* up to here, `structs` lists them */
    struct id_table structs, sites;
    struct {
        bool was_sought;
        uint8_t size; /* 0 if this version has no such field */
        uint32_t offset;
    } fields[GO_FIELDS];

    /* The addresses of the runtime's variables. Several point into its list of threads. */
    uint64_t all_goroutines, all_processors, all_spans, thread_lists[8];
    size_t thread_list_count;

    /* Each list is bounded, but lists within lists would multiply. So a look has one allowance of
     * reads, a few seconds' worth, and long loops end when this is negative. */
    int64_t reads_left;
    uint64_t block_addresses[GO_BLOCKS], last_group;
    uint8_t blocks[GO_BLOCKS][GO_BLOCK_BYTES];
};

/* program.c. These two are as in `struct pool_source`. */
void *go_program_open(struct look_context *look);
void go_program_close(void *state);
bool go_program_is_there(struct go_program *go); /* false after an exec */
/* False if it cannot be read, or not yet: its runtime may be starting. */
bool go_program_learn(struct go_program *go);

/* Memory is read in blocks, which are kept until go_refresh(). What cannot be read is zeros. */
void go_refresh(struct go_program *go);
void go_read(struct go_program *go, uint64_t address, void *buffer, size_t size);
uint64_t go_number(struct go_program *go, uint64_t address, size_t size);
uint64_t go_word(struct go_program *go, uint64_t address);
struct slice go_slice(struct go_program *go, uint64_t address);

uint32_t go_offset(struct go_program *go, enum go_field field);
/* The field, or its first word. 0 if `object` is nil or this version has no such field. */
uint64_t go_get(struct go_program *go, uint64_t object, enum go_field field);
bool go_type_is(struct go_program *go, uint64_t type, const char *name);

/* lines.c. An address in a function: one that a call returns to, or the function's entry. */
struct go_site {
    uint64_t pc;
    struct range function;
    const char *name;     /* of that function, */
    int line;             /* and the line in it */
    uint32_t frame_bytes; /* by which the function has lowered the stack pointer */
    bool is_outermost;    /* nothing calls it */
    bool is_runtime;      /* the runtime's own, or that of a lock or a WaitGroup */
    struct stack stack; /* the calls inlined here, and its own unless it is a compiler's wrapper */
    const struct step *steps; /* see plans.h; NULL until they are asked for */
    size_t step_count;
};

/* NULL if `pc` is not in Go code. It lasts as long as the program. */
struct go_site *go_site_at(struct go_program *go, uint64_t pc);
