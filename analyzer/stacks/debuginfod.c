/* libdebuginfod is loaded only when it has a server to ask: with curl, it takes longer to load than
 * a thousand threads take to unwind. */
#include "base/clock.h"
#include "stacks/debug_files.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

enum { SILENCE_MS = 5000, REST_MS = 600000 };

struct client;
typedef int progress_callback(struct client *client, long done, long total);

static long progress;
static int64_t deadline_ms, rest_until_ms;

/* A server that stops answering must not hold up the report, least of all once for each file. */
static int is_stuck(struct client *client, long done, long total)
{
    (void)client, (void)total;
    if (done != progress)
        deadline_ms = monotonic_ms() + SILENCE_MS;
    progress = done;
    if (monotonic_ms() <= deadline_ms)
        return false;
    rest_until_ms = deadline_ms + REST_MS;
    return true;
}

int debuginfod_download(const char *build_id)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    bool may_ask = servers && *servers && monotonic_ms() >= rest_until_ms;
    void *library = may_ask ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;
    if (!library)
        return -1;
    struct client *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*watch)(struct client *, progress_callback *) =
        dlsym(library, "debuginfod_set_progressfn");
    int (*find)(struct client *, const char *build_id, int length, char **path) =
        dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(struct client *) = dlsym(library, "debuginfod_end");
    struct client *client = begin();
    if (!client)
        return -1;
    deadline_ms = monotonic_ms() + SILENCE_MS;
    watch(client, is_stuck);
    int fd = find(client, build_id, 0, NULL);
    end(client);
    return fd < 0 ? -1 : fd;
}
