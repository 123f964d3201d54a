/* How a host reaches its watcher: one message a connection, on an abstract Unix socket. */
#pragma once

#include "record/layout.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define COMMAND_NAME "poolwatch"

/* "TOKEN:NAME": the socket of a watcher that is already there, and the word that it asks for. */
#define WATCHER_VARIABLE "POOLWATCH_WATCHER"
/* "TOKEN:PID": given to a side process, with the root of the process tree that it is to watch. */
#define TREE_VARIABLE "POOLWATCH_TREE"
/* "PID:START_TIME": a watcher that is no ancestor, and so needs leave from Yama to look. */
#define PTRACER_VARIABLE "POOLWATCH_PTRACER"
/* Starts the name of an inviting watcher, whose pid follows. */
#define WATCHER_NAME_PREFIX "poolwatch."
/* An abstract name is not seen from another network namespace, so `check` listens here too. */
#define WATCHER_FOLDER "/tmp/"

enum {
    TOKEN_LENGTH = 32,
    SIDE_LISTENER_FD = 3,
    MESSAGE_FDS = 3,
};

enum message_kind {
    MESSAGE_REGISTER,        /* with the record, then /proc/self/maps and mem as far as they open */
    MESSAGE_EXITING,         /* with stderr; the host exits once the watcher hangs up */
    MESSAGE_EXITING_QUIETLY, /* the same, with nothing that needs a last look */
    MESSAGE_UPDATE,          /* some of the `host_facts` have changed */
};

/* Zeroes for none. */
struct file_id {
    uint64_t device, inode;
};

struct host_facts {
    struct file_id stderr_file; /* anything else in descriptor 2 is data of the host's */
    uint8_t confined; /* neither the host nor a fork of it could start a watcher like this one */
    uint8_t squeezed; /* --squeeze has lowered a count for it */
    uint8_t owns_watcher; /* which should end before the host does, if it has no other */
};

struct message {
    uint32_t version;
    uint32_t kind;
    char token[TOKEN_LENGTH];
    struct host_facts facts;
};

static inline socklen_t watcher_address(struct sockaddr_un *address, const char *name)
{
    size_t length = MIN(strlen(name), sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static inline socklen_t watcher_file_address(struct sockaddr_un *address, const char *name)
{
    size_t start = strlen(WATCHER_FOLDER);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX, .sun_path = WATCHER_FOLDER};
    memcpy(address->sun_path + start, name,
           MIN(strlen(name), sizeof address->sun_path - start - 1));
    return sizeof *address;
}

static inline bool is_file(const struct stat *status, struct file_id id)
{
    return status->st_dev == id.device && status->st_ino == id.inode && id.inode;
}

/* Fills a token with the hexadecimal form of random bytes. */
static inline void spell_token(char token[TOKEN_LENGTH], const uint8_t random[TOKEN_LENGTH / 2])
{
    for (int i = 0; i < TOKEN_LENGTH; i++)
        token[i] = "0123456789abcdef"[(random[i / 2] >> (i % 2 * 4)) & 15];
}
