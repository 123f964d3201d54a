/* The thread that polls a listening socket is an event loop, whatever it runs. This finds the loops
 * that no other source has, such as Node's, whose way back to the poll leads through generated
 * code, or one that is computing and so has no stack to show. Their queue is the clients that
 * nobody has read. */
#pragma once

#include "base/id_table.h"
#include "capture/threads/look_context.h"

/* All zeroes to begin with. */
struct listener_loop {
    struct id_table sets; /* what is known of each epoll set, by its descriptor */
    bool was_a_pool;
};

void listener_loop_deinit(struct listener_loop *loop);

/* Call it after the other sources. */
void listener_loop_add(struct listener_loop *loop, struct look_context *look);
