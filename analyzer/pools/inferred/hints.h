/* What the name of the function that makes a call says about it. Without symbols, nothing. */
#pragma once

#include "pools/source.h"

enum hint {
    HINT_NONE,
    HINT_REMOVES, /* tasks from a queue */
    HINT_QUERIES,
    HINT_SUBMITS,
    HINT_BORROWS, /* something that is given back */
};

enum hint hint_of_call(struct scene *scene, uint64_t return_address);

/* Whether the call is made by code that is named for a pool or its queue. */
bool call_is_in_pool(struct scene *scene, uint64_t return_address);
