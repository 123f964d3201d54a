/* What a Python thread waits for, from the call that it is in. */
#pragma once

#include "capture/runtimes/python/search.h"

/* As `read_waits` of a runtime_reader. */
void py_read_waits(struct py_search *search);
