/* What is remembered of one process's sockets. */
#pragma once

#include "capture/target/live/live.h"
#include "capture/target/live/socket_networks.h"

struct sockets {
    int64_t since_us; /* what was read before this is too old for the present look */
    int64_t used_us;  /* when its clients were last read */

    /* For socket_clients.c */
    int64_t searched_us; /* when both kinds of socket were last searched for clients */
    bool serves_tcp, serves_unix;
    struct id_table listeners;   /* their totals */
    struct id_table connections; /* as the last look saw each */
    struct id_table strangers;   /* sockets that its own namespace does not list */
    UT_array served;             /* of struct served_socket, by descriptor */
};

/* What one question about a process is answered from. */
struct socket_view {
    struct sockets *sockets;
    pid_t pid, task; /* the process, and a thread of it that lives */
    int64_t since_us;
    struct network *network;
};

/* These two end the life of the rows and files that were yielded before. */
int64_t sockets_recent_us(void); /* a `since_us` for a question about no process in particular */
struct socket_view sockets_view(struct live *live);
void sockets_free(struct sockets *sockets);
/* Lets what is known of the machine outlast the last process that is freed. */
void sockets_keep(void);

static inline struct open_files view_sockets(const struct socket_view *view)
{
    return open_files_of(view->task, FILE_SOCKET, view->since_us);
}

static inline struct socket_table *view_table(const struct socket_view *view, int family)
{
    return network_table(view->network, family, view->since_us);
}

static inline const struct socket_row *view_find_row(const struct socket_view *view, uint64_t inode)
{
    return socket_rows_find(&view_table(view, AF_INET)->rows, inode)
               ?: socket_rows_find(&view_table(view, AF_UNIX)->rows, inode);
}

static inline void view_find_holders(const struct socket_view *view, uint64_t inode, pid_t near,
                                     UT_array *pids)
{
    open_files_holders(&(struct sought_file){FILE_SOCKET, .inode = inode}, near, view->since_us,
                       pids);
}

enum protocol { PROTOCOL_OTHER, PROTOCOL_TCP, PROTOCOL_MPTCP, PROTOCOL_UNIX };

enum protocol view_protocol(const struct socket_view *view, int fd);

/* `link` is a path that leads to the socket, whose inode the descriptor already has. */
void sockets_describe(struct live *live, const char *link, struct descriptor *descriptor);
