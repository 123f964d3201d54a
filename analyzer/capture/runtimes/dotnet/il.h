/* The calls that a method makes, from its IL. */
#pragma once

#include "capture/runtimes/dotnet/names.h"

struct il_call {
    uint32_t offset, end; /* of the instruction */
    uint32_t method;      /* a MethodDef or a MemberRef */
};

/* Moves `call`, which starts as all zeroes, on to the next. False if there is none. */
bool il_next_call(const struct metadata *metadata, struct cursor il, struct il_call *call);

/* The field whose object a call is made on, or 0: the last that was loaded of the call's own type,
 * unless an earlier call has used it. In `gate.WaitAsync(token)`, that is `gate`. */
uint32_t il_receiver(struct arena *arena, const struct metadata *metadata, struct cursor il,
                     struct il_call call);

/* Whether some branch after `offset` leads back to it or to before it. */
bool il_is_in_loop(struct cursor il, uint32_t offset);
