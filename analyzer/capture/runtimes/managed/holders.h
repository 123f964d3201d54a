/* Who has borrowed the connections of a pool that keeps no record of it? */
#pragma once

#include "capture/runtimes/runtime.h"

#define HOLDERS_BY_VARIABLES "each holder's variables lead to one of the connections"

struct holder_search;

/* How a runtime's objects refer to one another. Each is known by its address. */
struct object_graph {
    void *context;
    /* Calls holders_visit() for what the variables of a thread or a coroutine refer to. False if
     * they cannot be read. */
    bool (*each_variable)(void *context, const struct thread *thread, struct holder_search *search);
    /* The same for those of an object's references that may lead to a connection. */
    void (*each_reference)(void *context, uint64_t object, struct holder_search *search);
    bool (*is_loan)(void *context, uint64_t object);
};

void holders_visit(struct holder_search *search, uint64_t object);

/* Gives a resource its holders, among threads and coroutines, and says whether those are all. Its
 * size and every waiter's `wait.resource` must be set. Returns how many loans they hold. */
int holders_search(struct runtime_view *view, struct resource *resource,
                   const struct object_graph *graph);
