/* The two packed tables of a code object. Positions count two-byte instructions. */
#pragma once

#include "capture/runtimes/python/heap.h"

/* From co_linetable; 0 if the instruction has no line. */
int py_line_at(struct py_bytes table, int first_line, uint64_t position);

/* From co_exceptiontable: how many values an exception there would leave on the frame's stack.
 * They are certainly live, and include the exit of every `with` block that is open. */
size_t py_kept_depth_at(struct py_bytes table, uint64_t position);
