/* What is kept while the waits of one look are followed. */
#pragma once

#include "capture/runtimes/python/backlog.h"
#include "capture/runtimes/python/threads.h"

struct py_search {
    struct py_process *process;
    struct py_heap *heap;
    struct snapshot *snapshot;
    struct id_table *backlogs; /* of py_backlog, by queue; for each that has a pool and tasks */

    /* Each is filled on first use. */
    struct id_table runners;  /* of `struct py_thread *`, by future */
    struct id_table blocks;   /* of py_block, by the object that a `with` block is on */
    struct id_table borrowed; /* by the object that threads wait to borrow from */
    bool runners_found, blocks_found;
};
