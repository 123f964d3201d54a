#include "capture/stacks/stack_memory.h"

#include "base/macros.h"

#include <string.h>

/* Most waiting threads have a stack that fits the first read. */
enum { FIRST_READ = 1024, LOOK_BEHIND = 64 };

void stack_memory_reset(struct stack_memory *memory, struct target *target, struct code copy)
{
    memory->target = target;
    memory->copy = copy;
    memory->window = (struct code){0};
    memory->next_read = FIRST_READ;
}

bool stack_memory_read(struct stack_memory *memory, uint64_t address, void *bytes, size_t size)
{
    if (code_read(memory->copy, address, bytes, size) ||
        code_read(memory->window, address, bytes, size))
        return true;
    if (!memory->target)
        return false;
    /* A frame's return address is asked for before the registers saved below it. */
    uint64_t start = address - MIN(address % PAGE_BYTES, LOOK_BEHIND);
    size_t got = target_read_some(memory->target, start, memory->buffer, memory->next_read);
    memory->window = (struct code){memory->buffer, got, start};
    memory->next_read = MIN(memory->next_read * 2, sizeof memory->buffer);
    return code_read(memory->window, address, bytes, size);
}
