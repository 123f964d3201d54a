/* How a host reaches its watcher: one message a connection, on an abstract Unix socket. */
#pragma once

#include "record/layout.h"

#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

/* "TOKEN:NAME": the socket of a watcher that is already there, and the word that it asks for. */
#define WATCHER_VARIABLE "POOLWATCH_WATCHER"
/* "TOKEN:PID": given to a side process, with the root of the process tree that it is to watch. */
#define TREE_VARIABLE "POOLWATCH_TREE"

enum {
    TOKEN_LENGTH = 32,
    SIDE_LISTENER_FD = 3,
    MESSAGE_FDS = 3,
};

enum message_kind {
    MESSAGE_REGISTER, /* with the record, then /proc/self/maps and mem as far as they open */
    MESSAGE_FAREWELL, /* with stderr; the host exits once the watcher hangs up */
};

struct message {
    uint32_t version;
    uint32_t kind;
    char token[TOKEN_LENGTH];
    uint32_t confined; /* neither the host nor a fork of it could start a watcher like this one */
};

static inline socklen_t watcher_address(struct sockaddr_un *address, const char *name)
{
    size_t length = MIN(strlen(name), sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* Fills a token with the hexadecimal form of random bytes. */
static inline void spell_token(char token[TOKEN_LENGTH], const uint8_t random[TOKEN_LENGTH / 2])
{
    for (int i = 0; i < TOKEN_LENGTH; i++)
        token[i] = "0123456789abcdef"[(random[i / 2] >> (i % 2 * 4)) & 15];
}
