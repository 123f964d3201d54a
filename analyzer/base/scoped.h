/* Variables that release what they hold when they go out of scope. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SCOPED(release) __attribute__((cleanup(release)))
#define SCOPED_FREE SCOPED(scoped_free)
#define SCOPED_FD SCOPED(scoped_close)
#define SCOPED_FILE SCOPED(scoped_fclose)

static inline void scoped_free(void *variable)
{
    free(*(void **)variable);
}

static inline void scoped_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void scoped_fclose(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* Moves a descriptor out of a scoped variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
