/* What the name of the function that makes a call says about it. Without symbols, nothing. */
#pragma once

#include "pools/source.h"

enum hint {
    HINT_NONE,
    HINT_REMOVES, /* tasks from a queue */
    HINT_QUERIES,
    HINT_SUBMITS, /* tasks */
    HINT_PUTS,    /* anything into anything */
    HINT_BORROWS, /* something that is given back */
};

enum hint hint_of_call(struct look_context *look, uint64_t return_address);

/* Whether the call is made by code that is named for a pool or its queue. */
bool call_is_in_pool(struct look_context *look, uint64_t return_address);
/* Whether it is made to stop or stir the workers rather than to give them work. */
bool call_winds_down(struct look_context *look, uint64_t return_address);
bool call_may_refuse(struct look_context *look, uint64_t return_address);
/* Whether what it submits is for some later time. */
bool call_is_deferred(struct look_context *look, uint64_t return_address);
