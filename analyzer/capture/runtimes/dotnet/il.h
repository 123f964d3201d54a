/* The calls that a method makes, from its IL. */
#pragma once

#include "capture/runtimes/dotnet/metadata.h"

struct il_call {
    uint32_t offset, end; /* of the instruction */
    uint32_t method;      /* a MethodDef or a MemberRef */
    uint32_t field;       /* the last that was loaded since the call before, or 0 */
};

/* Moves `call`, which starts as all zeroes, on to the next. False if there is none. */
bool il_next_call(const struct metadata *metadata, struct cursor il, struct il_call *call);

/* Whether some branch after `offset` leads back to it or to before it. */
bool il_is_in_loop(struct cursor il, uint32_t offset);
