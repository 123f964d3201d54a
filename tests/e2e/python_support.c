#include "python_support.h"

#include <unistd.h>

/* A version manager puts scripts on PATH, even for the versions that it will not run.
 * tomllib came with 3.11. */
const char *interpreter(const char *name)
{
    struct process *asked = RUN(.argv = ARGS(program(name), "-c",
                                             "import sys, tomllib; print(sys.executable, end='')"));
    if (asked->status != 0)
        cr_skip_test("%s does not run, or is older than 3.11", name);
    return process_stdout(asked);
}

const char *interpreter_with(const char *modules)
{
    const char *python = "/usr/bin/python3";
    if (access(python, X_OK) != 0 ||
        RUN(.argv = ARGS(python, "-c", textf("import tomllib, %s", modules)))->status != 0)
        cr_skip_test("%s has no %s, or is older than 3.11", python, modules);
    return python;
}
