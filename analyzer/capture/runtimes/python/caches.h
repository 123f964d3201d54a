/* Code is made of two-byte units. An instruction is one, followed by some that cache what the
 * interpreter has learned. Those hold counters and pointers, which may look like instructions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct py_unit {
    uint8_t opcode, argument;
};

/* `opcodes` may be NULL. */
static inline bool py_is_among(const char *opcodes, uint8_t opcode)
{
    return opcodes && opcode && strchr(opcodes, opcode);
}

/* Sets the caches to zero. `units` begin where the code does. */
void py_clear_caches(int minor, struct py_unit *units, size_t count);
