/* Runs a runtime's fixture in one of its shapes, both attached to and under the library. */
#pragma once

#include "support/harness.h"

#define STALL "stall=400ms"

/* How long the shapes of the .NET and Java fixtures last, in milliseconds. */
#define HEALTHY_MS "1500"
#define STARVED_MS "50000"

struct shape {
    const char *const *argv, *const *env;
    enum via via; /* how the library is loaded; `check` by default */

    /* Of a fault. The pointers but `kind` may be NULL. */
    const char *kind;
    int workers;                 /* 0 if it varies */
    const char *culprit;         /* a part of a function's name */
    const char *source, *marker; /* of the guilty line */
    const char *fix;             /* a part of it */
    const char *cause;
    bool proven;
    bool only_computes; /* a native pool shows itself only where a worker waits */
};

void assert_diagnosed(const struct shape *shape);
void assert_left_alone(const struct shape *shape);

/* For a suite that defines `command_for(name, workers, healthy)`. The name of a test is that of the
 * shape, and the rest are fields of `struct shape`. */
#define FAULT(suite, name, finding, count, ...)                                    \
    Test(suite, name)                                                              \
    {                                                                              \
        assert_diagnosed(&(struct shape){.argv = command_for(#name, count, false), \
                                         .kind = #finding,                         \
                                         .workers = count,                         \
                                         __VA_ARGS__});                            \
    }
#define HEALTHY(suite, name, count, ...)                                                          \
    Test(suite, name)                                                                             \
    {                                                                                             \
        assert_left_alone(&(struct shape){.argv = command_for(#name, count, true), __VA_ARGS__}); \
    }

/* "wait_all" gives "wait-all". */
const char *shape_name(const char *test_name);
/* A copy that lasts until the test ends. */
const char *const *keep_args(const char *const *args);

/* Starts `attach --follow`, and returns it once it has reported `kind`. */
struct process *follow_until(struct process *host, const char *kind);
/* A deadlock between processes, which `check` must find and then `attach`, given only one. */
json_t *find_cycle(const char *const *argv);
/* What `poolwatch report` finds in a core of the host, once `attach` has seen it deadlock. */
json_t *diagnose_core_of(struct process *host);
/* The names of its threads, one to a line. */
const char *thread_names(const struct process *host);
