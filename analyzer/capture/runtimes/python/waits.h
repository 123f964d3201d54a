/* What a Python thread waits for, from the call that it is in. */
#pragma once

#include "capture/runtimes/python/threads.h"

/* As `read_waits` of a runtime_reader. `backlogs` is of py_backlog, and is kept between looks. */
void py_read_waits(struct py_process *process, struct id_table *backlogs);
