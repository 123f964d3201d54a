/* Calls the host's own functions, on the copy of one of its threads.
 *
 * The thread stays in its wait, and each call runs on the free part of its stack, as a signal
 * handler would. What one call does to the copy, the next one sees. Once a step has failed, all
 * that follow do nothing and return 0, so a series of them needs one check, at its end. */
#pragma once

#include "capture/dryrun/dryrun.h"
#include "capture/dryrun/instant.h"

enum { MOST_ARGUMENTS = 6 };

/* What is remembered of a process from one look to the next. All zeroes to begin with. */
struct calls {
    struct id_table exports; /* their addresses, by the hash of the name */
    struct instant instant;
    bool has_had_failure; /* so the host moves, and copies of one instant are worth their cost */
};

/* Ends the sandbox, since other experiments must not see what the calls have done. */
void calls_end_look(struct calls *calls, struct dry_run *dry);
void calls_deinit(struct calls *calls);

struct caller {
    struct dry_run *dry;
    struct calls *calls;
    const struct thread *original;
    struct guest_thread thread;
    uint64_t scratch; /* the next free byte */
    bool has_failed;
};

/* Of a thread that waits in a system call. */
struct caller caller_on(struct dry_run *dry, struct calls *calls, const struct thread *thread);

/* Throws the copy away. The next call sees the host as it is by then. */
void caller_copy_afresh(struct caller *caller);

/* Calls an exported function with integers and pointers, and returns its result. */
uint64_t caller_call(struct caller *caller, const char *function,
                     const uint64_t arguments[static MOST_ARGUMENTS]);
#define CALL(caller, function, ...) \
    caller_call(caller, function, (const uint64_t[MOST_ARGUMENTS]){__VA_ARGS__})

/* Stands for a function that the callee is to call back. The call then returns the first argument
 * of that callback, and later calls run inside it. */
enum { CALLBACK_TO_CALLER = STOP_ADDRESS };

/* These return an address in the copy: of free memory, of these bytes, and of this text. */
uint64_t caller_reserve(struct caller *caller, size_t size);
uint64_t caller_put(struct caller *caller, const void *bytes, size_t size);
uint64_t caller_put_text(struct caller *caller, const char *text);

void caller_write(struct caller *caller, uint64_t address, const void *bytes, size_t size);
/* Gives zeroes if it fails. */
void caller_read(struct caller *caller, uint64_t address, void *bytes, size_t size);
uint64_t caller_read_word(struct caller *caller, uint64_t address);
