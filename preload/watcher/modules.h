/* The program and its libraries, this one among them. */
#pragma once

#include <stdbool.h>

/* At load. The others then need no lock of the loader's, which a fork may have left taken. */
void modules_begin(void);

/* The path that this library was loaded from. */
const char *modules_own_path(void);
/* Whether any module calls for threads. Only for a process that has none yet. */
bool modules_make_threads(void);
