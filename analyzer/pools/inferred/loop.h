/* A worker's loop: where it takes its tasks, and whether it is idle. */
#pragma once

#include "pools/inferred/queue.h"

/* So many events may lie between a lock and the call that it leads to. */
enum { NEXT_FEW = 3 };

/* Whether the call is on the queue that the thread works for. */
bool is_at_home(const struct resident *resident, const struct tally *tally);
/* And is made by its loop. Tasks run deeper in the stack than the loop that takes them. */
bool is_in_loop(const struct resident *resident, const struct tally *tally);

/* The thread's latest call on the resource, or NULL. */
const struct tally *latest_visit(const struct resident *resident,
                                 const struct shared_object *resource);

/* Enters the worker and its takes in the muster of its queue. */
void measure_worker(struct census *census, const struct record_cache *records,
                    struct resident *resident);
