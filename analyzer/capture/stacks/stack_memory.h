/* A thread's stack, read in as few pieces as will do. */
#pragma once

#include "capture/target/raw.h"

struct stack_memory {
    struct target *target; /* for what the copy lacks; NULL if the copy is all there is */
    struct code copy;      /* made earlier; may be empty */
    struct code window;    /* the piece last read from the target */
    size_t next_read;
    uint8_t buffer[64 << 10];
};

void stack_memory_reset(struct stack_memory *memory, struct target *target, struct code copy);
bool stack_memory_read(struct stack_memory *memory, uint64_t address, void *bytes, size_t size);
