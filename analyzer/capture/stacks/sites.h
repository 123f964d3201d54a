/* What is known of each place in the code that a stack has led to. Worked out once, and kept until
 * the mapped files change. */
#pragma once

#include "capture/stacks/unwinder.h"

#include <uthash.h>

enum { MOST_TAIL_CALLS = 4 };

struct site {
    uint64_t address; /* inside an instruction: for a call, its return address less one */
    struct loaded_module *loaded; /* NULL in code that was generated at run time */
    struct function_bounds function;
    bool ends_call;      /* a call may end just after `address` */
    bool is_computed;    /* and it goes through a register */
    bool returns_signal; /* a signal handler returns to just after `address` */
    uint64_t callee;     /* where that call leads, if always to the same place; else 0 */

    const struct stack *frames; /* NULL until asked for */
    struct pattern *patterns;   /* of stacks that begin here */
    const struct exit *exits;   /* of the function that starts here, by tail calls */
    const struct epilogue *epilogue;
    bool has_exits, has_shape, sought_epilogue;
    struct frame_shape shape;
    UT_hash_handle hh;
};

struct sites {
    struct layout layout;
    struct unwinder *unwinder;
    struct arena arena;
    struct site *by_address;
    struct tail_calls *tail_calls;
    size_t pattern_bytes;
};

void sites_init(struct sites *sites, struct debug_search search, struct store *store);
void sites_deinit(struct sites *sites);
/* Catches up with the target's map. True if that has ended the life of all sites. */
bool sites_update(struct sites *sites, bool reread);

/* NULL if there is no code at `address`. */
struct site *sites_at(struct sites *sites, uint64_t address);
/* The frames of a site, inlined ones first: at least one. */
const struct stack *site_frames(struct site *site);
/* The name of the function that is not inlined, or NULL. */
const char *site_function(struct site *site);
/* Whether it is in libpoolwatch.so. `site` may be NULL. */
bool site_is_hook(const struct site *site);
/* The whole function of a site. */
struct code site_code(const struct site *site);
struct frame_shape site_shape(struct site *site);
/* For a site in a file but without unwind rules. NULL if its code shows no way to return. */
const struct epilogue *site_epilogue(struct sites *sites, struct site *site, bool in_call);

/* Where a call or jump in `from` really leads, through any stub; 0 unless to a known function. */
uint64_t sites_follow(struct sites *sites, const struct loaded_module *from, struct branch branch);

/* tail_calls.c */

/* The functions that left no frame between a call and the function that it ended up in. */
struct tail_calls {
    uint64_t key; /* a hash of the callee and the arrival that was asked for */
    bool found;
    uint64_t arrival;
    size_t count;
    uint64_t jumps[MOST_TAIL_CALLS]; /* an address in each, outermost first */
    UT_hash_handle hh;
};

enum { ARRIVAL_ANY_HOOK = 1 };

/* Whether `caller`, which may be NULL, is a place from which the function of `callee` is entered.
 */
bool sites_may_call(struct sites *sites, const struct site *caller, const struct site *callee);

/* `arrival` is the start of a function, or ARRIVAL_ANY_HOOK. */
const struct tail_calls *sites_tail_calls(struct sites *sites, uint64_t callee, uint64_t arrival);
