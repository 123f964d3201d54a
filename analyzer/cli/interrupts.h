#pragma once

#include <stdbool.h>

/* From now on, Ctrl-C and its like only cut short a wait and set `interrupted()`. */
void catch_interrupts(void);
bool interrupted(void);
