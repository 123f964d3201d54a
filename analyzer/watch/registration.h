/* The socket on which hosts register, and the check that they belong to our tree. */
#pragma once

#include "base/error.h"
#include "record/protocol.h"

#include <sys/types.h>

/* Connections that have not spoken yet. A host speaks at once, so the oldest may give way. */
enum { MOST_SILENT = 64 };

struct host_listener {
    int socket, file_socket; /* -1 while closed */
    struct sockaddr_un file_address;
    int silent[MOST_SILENT];
    size_t silent_count;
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
void listener_deinit(struct host_listener *listener);

struct host_message {
    pid_t pid;
    enum message_kind kind;
    bool compatible;
    struct host_facts facts;
    int fds[MESSAGE_FDS]; /* -1 where missing */
};

/* It may take descriptors out of the message. The host waits until `connection` is closed. */
typedef void message_handler(void *context, struct host_message *received, int connection);

/* Hands over every message that has come from a host of our tree. It never waits. */
void listener_serve(struct host_listener *listener, message_handler *handle, void *context);
