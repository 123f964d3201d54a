#pragma once

#include <stdbool.h>

/* Gives the process its record and its watcher, unless it has them. False if it is to do without.
 */
bool begin_watching(void);
