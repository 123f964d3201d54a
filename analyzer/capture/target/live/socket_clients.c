#include "capture/target/clients.h"

#include "base/macros.h"
#include "capture/target/live/sockets.h"

#include <utlist.h>

static bool arrived_at(const struct socket_row *listener, const struct socket_row *row)
{
    if (row->family != listener->family)
        return false;
    if (row->family != AF_UNIX)
        return endpoint_accepts(&listener->tcp.local, &row->tcp.local);
    /* An accepted socket bears its listener's name. */
    return strcmp(row->local.name, listener->local.name) == 0;
}

static void count_connection(struct waiting_clients *clients, const struct socket_row *row)
{
    /* Once a client has left, its connection counts only while it holds a place in the accept
     * queue. Healthy servers leak such sockets, unread. */
    bool unread = row->inode ? row->open && row->pending : row->open || row->peer_left;
    if (unread) {
        clients->unread++;
        if (row->timed)
            clients->longest_unread_ms = MAX(clients->longest_unread_ms, row->heard_ms);
    } else if (row->open && row->heard_last) {
        clients->unanswered++;
        clients->longest_unanswered_ms = MAX(clients->longest_unanswered_ms, row->heard_ms);
    }
}

static void count_clients(struct waiting_clients *clients, const struct socket_row *listener,
                          const UT_array *rows)
{
    for (const struct socket_row *row = NULL; (row = utarray_next(rows, row));) {
        if (!arrived_at(listener, row))
            continue;
        if (row->timed) {
            clients->longest_unread_ms = MAX(clients->longest_unread_ms, 0);
            clients->longest_unanswered_ms = MAX(clients->longest_unanswered_ms, 0);
        }
        if (!row->listening)
            count_connection(clients, row);
        else if (row->family == AF_UNIX) /* sock_diag has no rows for those not yet accepted */
            clients->unread += (int)row->pending;
    }
}

/* One port may have listeners on several addresses, and one entry. */
static struct waiting_clients *entry_for(struct snapshot *snapshot,
                                         const struct socket_row *listener)
{
    const char *address = listener->family == AF_UNIX
                              ? arena_strdup(&snapshot->arena, listener->local.name)
                              : arena_printf(&snapshot->arena, "port %u", listener->tcp.local.port);
    struct waiting_clients *clients;
    DL_FOREACH(snapshot->clients, clients)
        if (strcmp(clients->address, address) == 0)
            return clients;
    clients = ARENA_NEW(&snapshot->arena, struct waiting_clients);
    *clients = (struct waiting_clients){address, listener->inode, .longest_unread_ms = -1,
                                        .longest_unanswered_ms = -1};
    DL_APPEND(snapshot->clients, clients);
    return clients;
}

void target_read_clients(struct target *target, struct snapshot *snapshot)
{
    snapshot->clients = NULL;
    if (!target_is_live(target))
        return;
    struct served_sockets served = sockets_served(live_of(target));
    for (const struct socket_row *at = NULL; (at = utarray_next(served.listeners, at));)
        if (socket_rows_find(served.rows, at->inode)) /* or else it has been closed since */
            count_clients(entry_for(snapshot, at), at, served.rows);
}
