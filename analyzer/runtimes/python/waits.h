/* What a Python thread waits for, from the call that it is in. */
#pragma once

#include "runtimes/python/inquiry.h"

/* Sets the thread's `wait`. It `marks_time` if it has only tried the same wait again. */
void py_explain_wait(struct py_inquiry *inquiry, struct py_thread *thread);
