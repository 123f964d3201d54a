/* The calls by which a host points its stderr somewhere else on purpose, as at a log file. */
#include "hooks/process.h"
#include "hooks/real.h"

static int check_descriptor(int fd)
{
    if (UNLIKELY(fd == STDERR_FILENO))
        after_redirecting_stderr();
    return fd;
}

static FILE *check_stream(FILE *stream)
{
    if (stream && stream == stderr)
        after_redirecting_stderr();
    return stream;
}

EXPORT int dup2(int from, int to)
{
    return check_descriptor(REAL(dup2)(from, to));
}

EXPORT int dup3(int from, int to, int flags)
{
    return check_descriptor(REAL(dup3)(from, to, flags));
}

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    return check_stream(REAL(freopen)(path, mode, stream));
}

/* The same function, where file offsets have 64 bits anyway. */
EXPORT FILE *freopen64(const char *path, const char *mode, FILE *stream)
    __attribute__((alias("freopen")));
