#include "capture/dryrun/dispatch.h"

#include "base/macros.h"
#include "capture/stacks/call_chain.h"

/* Of a longer function only the part around the call is decoded. Decoding that begins inside an
 * instruction falls into step long before it gets there. */
enum { REACH_BYTES = 4096 };

struct found_call {
    struct call_instruction instruction;
    struct code setup; /* the instruction before it, and itself */
    int64_t member;    /* see decode_called_member() */
};

static uint8_t guest_register(int number)
{
    return number < 0 ? NO_REGISTER : (uint8_t)number;
}

/* False at the end of the code. */
static bool next_call(struct code *code, struct found_call *call)
{
    struct call_operand operand;
    struct code passed = *code;
    for (struct code before = *code, at = *code; code->size; before = at, at = *code) {
        if (!take_call(code, &operand))
            continue;
        before.size = code->address - before.address;
        passed.size = code->address - passed.address;
        *call = (struct found_call){{at.address, code->address, operand.offset,
                                     guest_register(operand.base), guest_register(operand.index),
                                     (uint8_t)operand.scale, operand.through_memory},
                                    before,
                                    decode_called_member(passed)};
        return true;
    }
    return false;
}

/* To the same function, or through the same member of a table. A call through a register looks like
 * many others, so there the setup must match too. */
static bool looks_like(const struct found_call *a, const struct found_call *b)
{
    const struct call_instruction *x = &a->instruction, *y = &b->instruction;
    if (x->base == NO_REGISTER && x->index == NO_REGISTER)
        return y->base == NO_REGISTER && y->index == NO_REGISTER && x->offset == y->offset;
    if (x->through_memory)
        return y->through_memory && y->base != NO_REGISTER && x->offset == y->offset;
    if (a->member != b->member)
        return false;
    return a->setup.size == b->setup.size && !memcmp(a->setup.bytes, b->setup.bytes, a->setup.size);
}

static struct code around(struct code function, uint64_t address)
{
    size_t offset = address - function.address, skipped = offset - MIN(offset, REACH_BYTES);
    return (struct code){function.bytes + skipped,
                         MIN(function.size, offset + REACH_BYTES) - skipped,
                         function.address + skipped};
}

static void decode(struct code code, uint64_t return_address, struct dispatch *dispatch)
{
    struct found_call seen = {0}, other;
    for (struct code rest = code; seen.instruction.end < return_address;)
        if (!next_call(&rest, &seen))
            return;
    if (!seen.setup.bytes || seen.instruction.end != return_address)
        return;
    size_t count = 0;
    dispatch->calls[count++] = seen.instruction;
    while (count < MOST_DISPATCH_CALLS && next_call(&code, &other))
        if (other.instruction.end != return_address && looks_like(&seen, &other))
            dispatch->calls[count++] = other.instruction;
}

struct dispatch *dispatch_at(struct dry_run *dry, uint64_t return_address)
{
    struct dispatch *dispatch = id_table_find(&dry->dispatches, return_address);
    if (!dispatch) {
        dispatch = ID_TABLE_GET(&dry->dispatches, return_address, struct dispatch);
        struct code function = stacks_function_code(dry->look->stacks, return_address - 1);
        if (return_address - 1 - function.address < function.size)
            decode(around(function, return_address), return_address, dispatch);
    }
    return dispatch->calls->start ? dispatch : NULL;
}

void request_set_dispatch(struct run_request *request, const struct dispatch *dispatch,
                          enum dispatch_mode mode, uint32_t most_takes)
{
    memcpy(request->dispatch, dispatch->calls, sizeof request->dispatch);
    request->mode = mode;
    request->most_takes = most_takes;
}
