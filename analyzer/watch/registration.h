/* The socket on which hosts register, and the check that they belong to our tree. */
#pragma once

#include "base/error.h"
#include "record/protocol.h"

#include <sys/types.h>

struct host_listener {
    int socket, file_socket; /* -1 while closed */
    struct sockaddr_un file_address;
    bool is_shut, expects_daemon;
    int64_t daemon_due_ms;
    char token[TOKEN_LENGTH];
    pid_t root; /* its descendants need no token; 0 if all need it */
    unsigned long root_began;
    char variable[128];
};

/* For descendants, whose environment must then hold `listener->variable`. */
bool listener_open(struct host_listener *listener, struct error *error);
/* Then also for those in other network namespaces, if a file can be made for that. */
void listener_open_file(struct host_listener *listener);
/* From the library that started this side process. */
bool listener_inherit(struct host_listener *listener, struct error *error);
/* When the last host has gone. One that dropped root may have forked a daemon, which only we can
 * read, so then this holds for a moment. */
bool listener_awaits_daemon(struct host_listener *listener);
/* From here on a host is refused, and starts a watcher of its own. Those who have got in must be
 * read once more: what they have not said by then fails to be sent. */
void listener_shut(struct host_listener *listener);
void listener_close(struct host_listener *listener);

/* A connection, or -1 if nobody is waiting. */
int listener_accept(struct host_listener *listener);

struct host_message {
    pid_t pid;
    enum message_kind kind;
    bool compatible;
    struct host_facts facts;
    int fds[MESSAGE_FDS]; /* -1 where missing */
};

enum reception { RECEIVED_NOTHING_YET, RECEIVED_FROM_STRANGER, RECEIVED_FROM_HOST };

/* After RECEIVED_FROM_HOST, the caller must call host_message_deinit(). */
enum reception listener_receive(struct host_listener *listener, int connection,
                                struct host_message *received);
void host_message_deinit(struct host_message *received);
