/* The socket on which hosts register, and the check that they belong to our tree. */
#pragma once

#include "base/error.h"
#include "record/protocol.h"

#include <sys/types.h>

struct door {
    int listener; /* -1 while it is closed */
    bool is_shut, expects_heir;
    int64_t heir_due_ms;
    char token[TOKEN_LENGTH];
    pid_t root; /* its descendants need no token; 0 if all need it */
    unsigned long root_began;
    char variable[128];
};

/* For descendants, whose environment must then hold `door->variable`. */
bool door_open(struct door *door, struct error *error);
/* From the library that started this side process. */
bool door_inherit(struct door *door, struct error *error);
/* When the last host has gone. One that dropped root may have forked a daemon, which only we can
 * read, so then this holds for a moment. */
bool door_awaits_heir(struct door *door);
/* From here on a host is refused, and starts a watcher of its own. Those who have got in must be
 * heard once more: what they have not said by then fails to be sent. */
void door_shut(struct door *door);
void door_close(struct door *door);

/* A connection, or -1 if nobody is waiting. */
int door_accept(struct door *door);

struct visit {
    pid_t pid;
    enum message_kind kind;
    bool compatible;
    int fds[MESSAGE_FDS]; /* -1 where missing */
};

enum hearing { HEARD_NOTHING_YET, HEARD_STRANGER, HEARD_HOST };

/* After HEARD_HOST, the caller must call visit_deinit(). */
enum hearing door_hear(struct door *door, int connection, struct visit *visit);
void visit_deinit(struct visit *visit);
