/* libdebuginfod is loaded only when it has a server to ask: with curl, it takes longer to load than
 * a thousand threads take to unwind. */
#include "base/clock.h"
#include "stacks/debug_files.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

enum { REST_MS = 600000 };

struct client;

/* A server that does not answer must not hold up the report, least of all once for each file. Left
 * to itself, the library waits 90 s, three times. */
int debuginfod_download(const struct debug_wanted *wanted)
{
    static int64_t rest_until_ms;
    const char *servers = getenv("DEBUGINFOD_URLS");
    bool may_ask = servers && *servers && monotonic_ms() >= rest_until_ms;
    void *library = may_ask ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;
    if (!library)
        return -1;
    setenv("DEBUGINFOD_TIMEOUT", "5", false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    struct client *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(struct client *, const char *build_id, int length, char **path) =
        dlsym(library, wanted->code ? "debuginfod_find_executable" : "debuginfod_find_debuginfo");
    void (*end)(struct client *) = dlsym(library, "debuginfod_end");
    struct client *client = begin();
    if (!client)
        return -1;
    int fd = find(client, wanted->build_id, 0, NULL);
    end(client);
    if (fd == -ETIME)
        rest_until_ms = monotonic_ms() + REST_MS;
    return fd < 0 ? -1 : fd;
}
