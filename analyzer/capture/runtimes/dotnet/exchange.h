/* One request and its reply, over a Unix socket that a runtime listens on. */
#pragma once

#include "capture/runtimes/managed/cursor.h"
#include "capture/target/target.h"

struct exchange {
    int fd;
    int64_t deadline_ms;
    uint8_t *reply; /* all that has come so far, followed by a NUL */
    size_t size, capacity;
};

#define EXCHANGE_INIT(deadline)             \
    {                                       \
        .fd = -1, .deadline_ms = (deadline) \
    }
void exchange_deinit(struct exchange *exchange);

/* Connects to `path` in the root of process `pid`, and sends nothing unless that is who listens. */
bool exchange_send(struct exchange *exchange, pid_t pid, const char *path, struct cursor request,
                   struct error *error);

/* Waits until the reply is at least `size` bytes long. */
bool exchange_receive(struct exchange *exchange, size_t size, struct error *error);
/* Waits until the other side closes. */
bool exchange_receive_all(struct exchange *exchange, struct error *error);
