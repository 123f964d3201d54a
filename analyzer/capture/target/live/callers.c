#include "capture/target/live/callers.h"

#include "base/macros.h"
#include "capture/target/clients.h"

#include <utlist.h>

static bool serves(const struct socket_view *view, const struct socket_row *listener, pid_t pid)
{
    const struct socket_table *table = view_table(view, listener->family);
    struct open_files held = open_files_of(pid, FILE_SOCKET, view->since_us);
    FOR_EACH(file, held.files, held.count) {
        const struct socket_row *row = socket_rows_find(&table->rows, file->inode);
        const struct socket_row *origin = row ? table_listener_of(table, row, held) : NULL;
        if (origin && table_listener_id(table, origin, held) == listener->inode)
            return true;
    }
    return false;
}

/* Whoever is handed a connection descends from a holder of the listener, as a rule. */
static void find_servers(const struct socket_view *view, struct snapshot *snapshot,
                         struct waiting_clients *clients)
{
    const struct socket_row *listener = view_find_row(view, clients->inode);
    SCOPED_PIDS(servers);
    SCOPED_PIDS(family);
    if (listener)
        view_find_holders(view, listener->inode, view->pid, &servers);
    if (utarray_len(&servers))
        family_of(*(const pid_t *)servers.d, view->since_us, &family);
    for (const pid_t *pid = NULL; (pid = utarray_next(&family, pid));)
        if (serves(view, listener, *pid))
            utarray_push_back(&servers, pid);
    utarray_push_back(&servers, &view->pid);
    clients->servers = pids_keep(&snapshot->arena, &servers, &clients->server_count);
}

static bool any_holds(const struct socket_view *view, const UT_array *pids, uint64_t inode)
{
    for (const pid_t *pid = NULL; (pid = utarray_next(pids, pid));)
        if (process_holds(*pid, &(struct sought_file){FILE_SOCKET, .inode = inode}, view->since_us))
            return true;
    return false;
}

static void find_callers(const struct socket_view *view, struct target *target,
                         struct snapshot *snapshot, struct waiting_clients *clients)
{
    SCOPED_PIDS(callers);
    struct open_files held = view_sockets(view);
    int asked = 0;
    FOR_EACH(file, held.files, held.count) {
        const struct served_socket *served = target_served_socket(target, file->fd);
        const struct socket_row *row =
            served && served->clients == clients ? view_find_row(view, file->inode) : NULL;
        if (!row || !row->open || asked++ >= MOST_CONNECTIONS)
            continue;
        const struct socket_row *far = networks_far_end(view->network, row, view->since_us).row;
        if (far && far->inode && !any_holds(view, &callers, far->inode))
            view_find_holders(view, far->inode, view->pid, &callers);
    }
    clients->callers = pids_keep(&snapshot->arena, &callers, &clients->caller_count);
}

/* Whichever process holds them, since a master stands for its workers. */
static void note_arrivals(const struct socket_view *view, struct snapshot *snapshot,
                          const struct socket_row *listener)
{
    enum { MOST_ARRIVALS = 16 };
    const UT_array *rows = &view_table(view, AF_INET)->rows;
    char text[ENDPOINT_TEXT_BYTES];
    int count = 0;
    for (const struct socket_row *row = NULL;
         count < MOST_ARRIVALS && (row = utarray_next(rows, row));) {
        bool waits = row->open && (row->pending || row->spoke_last != SPOKE_SELF);
        if (!waits || row->tcp.local.port != listener->tcp.local.port ||
            endpoint_is_loopback(&row->tcp.remote))
            continue;
        struct arrival *arrival = ARENA_NEW(&snapshot->arena, struct arrival);
        arrival->at = arena_strdup(&snapshot->arena, endpoint_text(&row->tcp.local, text));
        arrival->from = arena_strdup(&snapshot->arena, endpoint_text(&row->tcp.remote, text));
        DL_APPEND(snapshot->identity.arrivals, arrival);
        count++;
    }
}

void callers_find(const struct socket_view *view, struct target *target, struct snapshot *snapshot)
{
    for (struct waiting_clients *each = snapshot->clients; each; each = each->next) {
        find_servers(view, snapshot, each);
        find_callers(view, target, snapshot, each);
        const struct socket_row *listener = view_find_row(view, each->inode);
        if (listener && listener->family != AF_UNIX)
            note_arrivals(view, snapshot, listener);
    }
}
