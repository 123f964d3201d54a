/* A look in depth: every thread's frames, what it waits for, and who can end that wait. */
#pragma once

#include "runtimes/python/census.h"

struct py_inquiry {
    struct look_context *look;
    struct py_heap *heap;
    struct py_reader *reader;
    struct py_census *census;
    struct py_claim *runners; /* by future */
    struct py_claim *holders; /* by lock */
    struct py_claim *idents;
    bool holders_found;
    bool met_movement; /* the wait in question leads to an executor that is getting on */
};

/* An object and the thread that has it. */
struct py_claim {
    uint64_t key;
    struct py_thread *thread;
    UT_hash_handle hh;
};

/* An object that two threads claim belongs to neither. */
void py_claim(struct py_inquiry *inquiry, struct py_claim **claims, uint64_t key,
              struct py_thread *thread);
struct py_thread *py_claimant(struct py_claim *claims, uint64_t key);

/* Gives every thread its stack, and those that wait their `wait` and `need`. */
void py_inquire(struct py_census *census, struct py_reader *reader, struct look_context *look);
