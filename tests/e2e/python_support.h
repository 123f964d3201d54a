/* Finds the interpreters that the Python suites run on. */
#pragma once

#include "runtimes_support.h"

/* The path of the real program behind a name on PATH. */
const char *interpreter(const char *name);
/* Debian's, which has its packages. `modules` is what follows `import`. */
const char *interpreter_with(const char *modules);
