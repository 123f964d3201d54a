#include "capture/runtimes/dotnet/eventpipe.h"

#include "base/scoped.h"

#include <libiberty/libiberty.h>
#include <uchar.h>

#define MAGIC "DOTNET_IPC_V1"
#define SAMPLER u"Microsoft-DotNETCore-SampleProfiler"

enum {
    SET_EVENTPIPE = 0x02,
    STOP_TRACING = 0x01,
    COLLECT_TRACING_2 = 0x03,
    REPLY_OK = 0x00,
    FORMAT_NETTRACE = 1,
    LEVEL_INFORMATIONAL = 4,
    BUFFER_MB = 64, /* a limit: the runtime allocates what it uses */
    US_PER_MS = 1000,
};

struct __attribute__((packed)) header {
    char magic[sizeof MAGIC];
    uint16_t size;
    uint8_t set, command;
    uint16_t reserved;
};

struct __attribute__((packed)) collect_request {
    struct header header;
    uint32_t buffer_mb, format;
    uint8_t rundown;
    uint32_t providers;
    uint64_t keywords;
    uint32_t level, name_length;
    char16_t name[sizeof SAMPLER / sizeof(char16_t)];
    uint32_t arguments_length;
};

/* The reply to a request to collect, and also the request to stop. */
struct __attribute__((packed)) session_message {
    struct header header;
    uint64_t session;
};

static const struct collect_request COLLECT = {
    .header = {MAGIC, sizeof COLLECT, SET_EVENTPIPE, COLLECT_TRACING_2, 0},
    .buffer_mb = BUFFER_MB,
    .format = FORMAT_NETTRACE,
    .rundown = true,
    .providers = 1,
    .level = LEVEL_INFORMATIONAL,
    .name_length = sizeof SAMPLER / sizeof(char16_t),
    .name = SAMPLER,
};

/* The kernel's list has the path wherever the target's TMPDIR is, and no dead process's socket. */
static char *start_session(const struct target *target, struct exchange *session,
                           struct error *error)
{
    pid_t pid = target_pid(target);
    SCOPED_FREE char *list_path = xasprintf("/proc/%d/net/unix", pid), *line = NULL;
    SCOPED_FREE char *name = xasprintf("/dotnet-diagnostic-%d-", target_inner_pid(target));
    SCOPED_FILE FILE *list = fopen(list_path, "re");
    fail(error, "it has no diagnostics socket; is DOTNET_EnableDiagnostics set to 0?");
    for (size_t size = 0; list && getline(&line, &size, list) > 0;) {
        if (!strstr(line, name))
            continue;
        char *path = strchr(line, '/');
        path[strcspn(path, "\n")] = '\0';
        if (exchange_send(session, pid, path, cursor_of(&COLLECT, sizeof COLLECT), error))
            return xstrdup(path);
    }
    return NULL;
}

/* On any failure the caller closes the stream, and with that the runtime ends the session. */
bool eventpipe_sample(const struct target *target, int duration_ms, struct exchange *session,
                      struct cursor *stream, struct error *error)
{
    struct session_message message;
    SCOPED_FREE char *path = start_session(target, session, error);
    if (!path || !exchange_receive(session, sizeof message.header, error))
        return false;
    if (session->reply[offsetof(struct header, command)] != REPLY_OK)
        return fail(error, "the runtime refused a tracing session");
    if (!exchange_receive(session, sizeof message, error))
        return false;
    /* Not fiber_wait(): the sampler keeps pausing the host, so its end must not be put off. */
    usleep(duration_ms * US_PER_MS);

    memcpy(&message, session->reply, sizeof message);
    message.header = (struct header){MAGIC, sizeof message, SET_EVENTPIPE, STOP_TRACING, 0};
    SCOPED(exchange_deinit) struct exchange stop = EXCHANGE_INIT(session->deadline_ms);
    if (!exchange_send(&stop, target_pid(target), path, cursor_of(&message, sizeof message),
                       error) ||
        !exchange_receive_all(session, error) || !exchange_receive_all(&stop, error))
        return false;
    *stream = cursor_from(cursor_of(session->reply, session->size), sizeof message);
    return true;
}
