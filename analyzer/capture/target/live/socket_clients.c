#include "capture/target/clients.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/live/sockets.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

enum {
    SEARCH_PERIOD_US = 1000000,
    /* An HTTP/2 client acknowledges what it gets, soon and in few bytes: the longest such frame has
     * 17, and TLS adds up to 29. */
    RECEIPT_WITHIN_MS = 1000,
    RECEIPT_BYTES = 46,
    /* A client that leaves sooner than this has sent a message that wants no answer. */
    LEAST_PATIENCE_MS = 1000,
};

struct listener_totals {
    uint64_t answers, gave_up, turned_away;
};

struct connection {
    uint64_t received, consumed, sent;
    uint64_t received_by_reply; /* at least so much had come when the process last spoke */
    int64_t heard_at_ms, oldest_unread_at_ms;
    bool is_known, waited, has_left;
    uint64_t owed_by; /* the listener, if it was accepted and its client waited at the last look */
    int64_t seen_us;
};

struct census {
    struct socket_view view;
    struct snapshot *snapshot;
    struct open_files held;
    bool is_first;
    struct id_table entries; /* struct waiting_clients *, by the inode of each listener */
};

static struct listener_totals *totals_of(struct census *census,
                                         const struct waiting_clients *clients)
{
    return ID_TABLE_GET(&census->view.sockets->listeners, clients->inode, struct listener_totals);
}

static struct waiting_clients *entry_for(struct census *census, const struct socket_table *table,
                                         const struct socket_row *listener)
{
    struct waiting_clients **known =
        ID_TABLE_GET(&census->entries, listener->inode, struct waiting_clients *);
    if (*known)
        return *known;
    uint64_t id = table_listener_id(table, listener, census->held);
    struct waiting_clients **entry = ID_TABLE_GET(&census->entries, id, struct waiting_clients *);
    if (!*entry) {
        struct arena *arena = &census->snapshot->arena;
        *entry = ARENA_NEW(arena, struct waiting_clients);
        **entry = (struct waiting_clients){
            listener->family == AF_UNIX ? arena_strdup(arena, listener->local.name)
                                        : arena_printf(arena, "port %u", listener->tcp.local.port),
            id,
            .longest_unread_ms = listener->timed ? 0 : -1,
            .longest_unanswered_ms = listener->timed ? 0 : -1,
        };
        DL_APPEND(census->snapshot->clients, *entry);
    }
    return *known = *entry;
}

/* The kernel has only the time of the newest byte, which a client that keeps sending renews. So the
 * oldest is dated by the look that first saw it. */
static void date_unread_bytes(struct connection *last, const struct socket_row *row,
                              int64_t heard_at_ms)
{
    uint64_t consumed = row->received - MIN((uint64_t)row->pending, row->received);
    if (!last->is_known || consumed >= last->received)
        last->oldest_unread_at_ms = heard_at_ms;
    else if (consumed != last->consumed)
        last->oldest_unread_at_ms = last->heard_at_ms;
    last->consumed = consumed;
    last->heard_at_ms = heard_at_ms;
}

enum debt { OWES_NOTHING, OWES_ANSWER, MAY_OWE };

/* Of a connection that has nothing left to read. */
static enum debt debt_of(const struct connection *last, const struct socket_row *row)
{
    if (!row->timed)
        return MAY_OWE;
    if (row->spoke_last == SPOKE_NOBODY || row->spoke_last == SPOKE_SELF)
        return OWES_NOTHING;
    bool is_request = !row->sent || row->spoke_ms - row->heard_ms > RECEIPT_WITHIN_MS ||
                      row->received - last->received_by_reply > RECEIPT_BYTES;
    return is_request ? OWES_ANSWER : MAY_OWE;
}

/* Brings what is remembered of a connection up to date, and with it the listener's totals. */
static struct connection *follow(struct census *census, const struct socket_row *row,
                                 int64_t now_ms, struct listener_totals *totals)
{
    uint64_t key = row->family == AF_UNIX
                       ? row->inode
                       : endpoint_hash(endpoint_hash(HASH_SEED, &row->tcp.local), &row->tcp.remote);
    struct connection *last =
        ID_TABLE_GET(&census->view.sockets->connections, key, struct connection);
    if (row->received < last->received) /* a new connection between the same ports */
        *last = (struct connection){0};
    date_unread_bytes(last, row, now_ms - row->heard_ms);
    if (!last->is_known || row->sent != last->sent) {
        totals->answers += row->sent > last->sent && !census->is_first;
        last->received_by_reply = row->received;
    }
    bool waits = row->pending || debt_of(last, row) == OWES_ANSWER;
    bool gave_up = waits && (row->timed ? row->heard_ms >= LEAST_PATIENCE_MS : last->waited);
    if (row->peer_left && !last->has_left && (gave_up || census->is_first)) {
        totals->gave_up += !census->is_first;
        last->has_left = true;
    }
    last->received = row->received;
    last->sent = row->sent;
    last->waited = waits;
    last->is_known = true;
    return last;
}

static void count_connection(struct census *census, const struct socket_row *row, int64_t now_ms,
                             struct served_socket *served)
{
    struct waiting_clients *clients = served->clients;
    struct connection *last = follow(census, row, now_ms, totals_of(census, clients));
    last->owed_by = row->open && last->waited ? clients->inode : 0;
    last->seen_us = census->view.since_us;
    clients->connections++;
    if (!row->open) /* nobody is left to wait, and healthy servers leak such sockets */
        return;
    served->heard_ms = row->timed ? row->heard_ms : -1;
    enum debt debt = debt_of(last, row);
    if (row->pending) {
        clients->unread++;
        if (row->timed)
            clients->longest_unread_ms =
                MAX(clients->longest_unread_ms, now_ms - last->oldest_unread_at_ms);
    } else if (debt == OWES_ANSWER) {
        served->is_unanswered = true;
        clients->unanswered++;
        clients->longest_unanswered_ms = MAX(clients->longest_unanswered_ms, row->heard_ms);
    } else if (debt == MAY_OWE) {
        served->is_unsure = true;
        clients->unsure += row->timed;
    }
}

static int ascending(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* The rows of connections not yet accepted do not say whose queue they are in. Where listeners
 * share a port, each is therefore given the youngest. Returns how many rows there are. */
static size_t date_queue(struct census *census, const struct socket_table *table,
                         const struct socket_row *listener, struct waiting_clients *clients)
{
    SCOPED_FREE int64_t *ages = XNEWVEC(int64_t, utarray_len(&table->rows));
    size_t count = 0;
    for (const struct socket_row *row = NULL;
         (row = utarray_next(&table->rows, row)) && !row->inode;) {
        if (!(row->open || row->peer_left) || !socket_arrived_at(listener, row))
            continue;
        ages[count++] = row->spoke_ms;
        if (row->timed && listener->pending)
            follow(census, row, table->read_us / 1000, totals_of(census, clients));
    }
    qsort(ages, count, sizeof *ages, ascending);
    if (listener->timed && count && listener->pending)
        clients->longest_unread_ms =
            MAX(clients->longest_unread_ms, ages[MIN(count, (size_t)listener->pending) - 1]);
    return count;
}

static void count_listener(struct census *census, const struct socket_table *table,
                           const struct socket_row *listener, struct waiting_clients *clients)
{
    bool is_unix = listener->family == AF_UNIX;
    size_t rows = listener->pending || is_unix ? date_queue(census, table, listener, clients) : 0;
    int queued = (int)(listener->pending ?: (int64_t)rows); /* /proc/net/unix has only the rows */
    clients->listens = true;
    clients->unaccepted += queued;
    clients->unread += queued;

    struct connection *last =
        ID_TABLE_GET(&census->view.sockets->connections, listener->inode, struct connection);
    if (last->is_known && listener->pending) /* or else they were dropped for another reason */
        totals_of(census, clients)->turned_away += (uint32_t)(listener->dropped - last->received);
    *last = (struct connection){.received = listener->dropped, .is_known = true};
}

/* `table` is the process's own, which has its listeners. */
static void count_socket(struct census *census, const struct socket_table *table,
                         const struct open_file *file, const struct socket_row *row)
{
    const struct socket_row *listener =
        row->listening ? row : table_listener_of(table, row, census->held);
    if (!listener)
        return;
    struct served_socket served = {file->fd, entry_for(census, table, listener), row->listening,
                                   .heard_ms = -1};
    bool is_duplicate = file != census->held.files && file[-1].inode == file->inode;
    if (!is_duplicate && row->listening)
        count_listener(census, table, row, served.clients);
    else if (!is_duplicate)
        count_connection(census, row, table->read_us / 1000, &served);
    utarray_push_back(&census->view.sockets->served, &served);
}

/* A process in the namespace that lists a Unix socket which the process's own does not; or 0. */
static pid_t find_stranger(const struct socket_view *view, const struct open_file *file)
{
    for (struct network *other = NULL; (other = networks_next(other, view->since_us));) {
        const struct socket_table *table = network_table(other, AF_UNIX, view->since_us);
        const struct socket_row *row = socket_rows_find(&table->rows, file->inode);
        if (row)
            return *row->local.name ? other->member : 0;
    }
    return 0;
}

/* The server's end of a Unix socket is listed in the client's namespace. */
static void count_strangers(struct census *census, const struct socket_table *table)
{
    const struct socket_view *view = &census->view;
    FOR_EACH(file, census->held.files, census->held.count) {
        if (socket_rows_find(&table->rows, file->inode))
            continue;
        bool is_new = !id_table_find(&view->sockets->strangers, file->inode);
        pid_t *member = ID_TABLE_GET(&view->sockets->strangers, file->inode, pid_t);
        if (is_new && view_protocol(view, file->fd) == PROTOCOL_UNIX)
            *member = find_stranger(view, file);
        const struct socket_table *theirs =
            *member ? network_table(network_of(*member), AF_UNIX, view->since_us) : table;
        const struct socket_row *row = socket_rows_find(&theirs->rows, file->inode);
        if (row)
            count_socket(census, table, file, row);
    }
}

static bool holds_a_listener(const struct census *census, const struct socket_table *table)
{
    for (const struct socket_row *at = NULL; (at = utarray_next(&table->listeners, at));)
        if (open_files_find(census->held, at->inode))
            return true;
    return false;
}

/* Whether a socket that the table lacks is only newer than the table. */
static bool may_be_outdated(const struct census *census, const struct socket_table *table)
{
    FOR_EACH(file, census->held.files, census->held.count)
        if (!socket_rows_find(&table->rows, file->inode) &&
            !id_table_find(&census->view.sockets->strangers, file->inode) &&
            view_protocol(&census->view, file->fd) == PROTOCOL_UNIX)
            return true;
    return false;
}

/* Multipath connections take a second question, which is spared where nobody listens for them. */
static bool finds_multipath(const struct census *census, const struct socket_table *table)
{
    const struct socket_view *view = &census->view;
    for (const struct socket_row *at = NULL;
         !view->network->has_multipath && (at = utarray_next(&table->listeners, at));) {
        const struct open_file *file = open_files_find(census->held, at->inode);
        if (file && view_protocol(view, file->fd) == PROTOCOL_MPTCP)
            return view->network->has_multipath = true;
    }
    return false;
}

/* Returns whether the process serves any. */
static bool count_family(struct census *census, int family)
{
    const struct socket_view *view = &census->view;
    size_t before = utarray_len(&view->sockets->served);
    const struct socket_table *table = view_table(view, family);
    bool takes_strangers = family == AF_UNIX && holds_a_listener(census, table);
    if (takes_strangers ? may_be_outdated(census, table) : finds_multipath(census, table))
        table = network_table(view->network, family, table->read_us + 1);
    FOR_EACH(file, census->held.files, census->held.count) {
        const struct socket_row *row = socket_rows_find(&table->rows, file->inode);
        if (row)
            count_socket(census, table, file, row);
    }
    if (takes_strangers)
        count_strangers(census, table);
    return utarray_len(&view->sockets->served) > before;
}

static int by_fd(const void *left, const void *right)
{
    const struct served_socket *a = left, *b = right;
    return a->fd - b->fd;
}

static void finish(struct census *census)
{
    struct sockets *sockets = census->view.sockets;
    /* Where each request has a connection of its own, an answer shows only as the end of that. */
    ID_TABLE_FOR_EACH(struct connection, last, &sockets->connections)
        if (last->owed_by && last->seen_us != census->view.since_us)
            ID_TABLE_GET(&sockets->listeners, last->owed_by, struct listener_totals)->answers++;
    for (struct waiting_clients *each = census->snapshot->clients; each; each = each->next) {
        const struct listener_totals *totals = totals_of(census, each);
        each->answers = totals->answers;
        each->gave_up = totals->gave_up;
        each->turned_away = totals->turned_away;
    }
    if (utarray_len(&sockets->served))
        utarray_sort(&sockets->served, by_fd);
    id_table_clear(&census->entries, NULL);
    id_table_sweep(&sockets->connections, NULL);
    id_table_sweep(&sockets->strangers, NULL);
    id_table_sweep(&sockets->listeners, NULL);
}

void target_read_clients(struct target *target, struct snapshot *snapshot)
{
    snapshot->clients = NULL;
    if (!target_is_live(target))
        return;
    struct live *live = live_of(target);
    if (live->sockets) /* nothing that the last look has used will do for this one */
        live->sockets->since_us = live->sockets->used_us + 1;
    struct census census = {.view = sockets_view(live), .snapshot = snapshot};
    struct sockets *sockets = live->sockets;
    census.is_first = !sockets->searched_us;
    utarray_clear(&sockets->served);

    int64_t now = monotonic_us();
    bool searches = census.is_first || now - sockets->searched_us >= SEARCH_PERIOD_US;
    if (searches)
        sockets->searched_us = now;
    if (searches || sockets->serves_tcp || sockets->serves_unix)
        census.held = view_sockets(&census.view);
    if (census.held.count && (searches || sockets->serves_tcp))
        sockets->serves_tcp = count_family(&census, AF_INET);
    if (census.held.count && (searches || sockets->serves_unix))
        sockets->serves_unix = count_family(&census, AF_UNIX);
    finish(&census);
    sockets->used_us = monotonic_us();
}

const struct served_socket *target_served_sockets(struct target *target, size_t *count)
{
    struct sockets *sockets = target_is_live(target) ? live_of(target)->sockets : NULL;
    *count = sockets ? utarray_len(&sockets->served) : 0;
    return *count ? utarray_front(&sockets->served) : NULL;
}

const struct served_socket *target_served_socket(struct target *target, int fd)
{
    size_t count;
    const struct served_socket *served = target_served_sockets(target, &count);
    return count ? bsearch(&(struct served_socket){.fd = fd}, served, count, sizeof *served, by_fd)
                 : NULL;
}

size_t target_epoll_sets(struct target *target, int *fds, size_t capacity)
{
    if (!target_is_live(target))
        return 0;
    struct socket_view view = sockets_view(live_of(target));
    struct open_files sets = open_files_of(view.task, FILE_EPOLL, view.since_us);
    for (size_t i = 0; i < MIN(sets.count, capacity); i++)
        fds[i] = sets.files[i].fd;
    return MIN(sets.count, capacity);
}
