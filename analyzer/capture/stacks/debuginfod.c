/* Downloads through elfutils' own client program, if it is installed. Its library would bring curl
 * and TLS into this process, and a static command could not load it. */
#include "base/clock.h"
#include "base/scoped.h"
#include "capture/stacks/debug_files.h"
#include "capture/target/files.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <limits.h>

enum { REST_MS = 600000 };

/* A server that does not answer must not hold up the report, least of all once for each file. Left
 * to itself, the client waits 90 s, three times. */
int debuginfod_download(const struct debug_wanted *wanted)
{
    static int64_t rest_until_ms;
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers || monotonic_ms() < rest_until_ms)
        return -1;
    /* The build id is safe in a command: it has been checked to be hexadecimal. */
    SCOPED_FREE char *command =
        xasprintf("LC_ALL=C DEBUGINFOD_TIMEOUT=${DEBUGINFOD_TIMEOUT:-5} "
                  "DEBUGINFOD_RETRY_LIMIT=${DEBUGINFOD_RETRY_LIMIT:-0} "
                  "exec debuginfod-find %s %s </dev/null 2>&1",
                  wanted->code ? "executable" : "debuginfo", wanted->build_id);
    FILE *output = popen(command, "re");
    if (!output)
        return -1;
    char last_line[PATH_MAX] = ""; /* the file's path, or why there is none */
    while (fgets(last_line, sizeof last_line, output))
        last_line[strcspn(last_line, "\n")] = '\0';
    if (pclose(output) == 0)
        return open_regular_file(last_line);
    if (strstr(last_line, strerror(ETIME)))
        rest_until_ms = monotonic_ms() + REST_MS;
    return -1;
}
