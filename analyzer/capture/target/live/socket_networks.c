#include "capture/target/live/socket_networks.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/live/socket_diag.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Other namespaces are many and seldom change, so their list may be this much older. */
enum { LIST_GRACE_US = 2000000 };

static struct id_table networks; /* by inode */
static int64_t listed_us;

static void table_clear(struct socket_table *table)
{
    if (!table->read_us)
        return;
    utarray_done(&table->rows);
    utarray_done(&table->listeners);
    id_table_clear(&table->by_key, NULL);
    arena_deinit(&table->names);
}

static void release(void *entry)
{
    struct network *network = entry;
    table_clear(&network->tcp);
    table_clear(&network->local);
    scoped_close(&network->diag);
}

void networks_sweep(void)
{
    id_table_sweep(&networks, release);
    listed_us = 0;
}

static int open_space(pid_t pid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* A process that hides its namespace is taken to be in ours. */
struct network *network_of(pid_t pid)
{
    char path[48];
    struct stat space = {0};
    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    if (stat(path, &space) != 0) {
        pid = getpid();
        stat("/proc/self/ns/net", &space);
    }
    struct network *network = ID_TABLE_GET(&networks, space.st_ino, struct network);
    if (!network->member)
        *network = (struct network){.id = space.st_ino, .diag = -1};
    network->member = pid;
    return network;
}

struct socket_table *network_table(struct network *network, int family, int64_t since_us)
{
    struct socket_table *table = family == AF_UNIX ? &network->local : &network->tcp;
    if (listing_serves(table->read_us, utarray_len(&table->rows), since_us))
        return table;
    if (!network->tcp.read_us && !network->local.read_us) {
        SCOPED_FD int space = open_space(network->member);
        network->diag = space < 0 && network->member != getpid() ? -1 : socket_diag_open(space);
    }
    table_clear(table);
    utarray_init(&table->rows, &socket_row_icd);
    utarray_init(&table->listeners, &socket_row_icd);
    arena_init(&table->names);
    if (family == AF_UNIX)
        unix_rows_read(network->diag, network->member, &table->names, &table->rows);
    else
        tcp_rows_read(network->diag, network->member, network->has_multipath, &table->rows);
    for (const struct socket_row *row = NULL; (row = utarray_next(&table->rows, row));)
        if (row->listening)
            utarray_push_back(&table->listeners, row);
    table->read_us = MAX(monotonic_us(), since_us);
    return table;
}

struct network *networks_next(const struct network *network, int64_t since_us)
{
    if (!network && (!listed_us || listed_us + LIST_GRACE_US < since_us)) {
        SCOPED_PIDS(pids);
        machine_processes(&pids);
        for (const pid_t *pid = NULL; (pid = utarray_next(&pids, pid));)
            network_of(*pid);
        listed_us = monotonic_us();
    }
    return id_table_next(&networks, network);
}

bool socket_arrived_at(const struct socket_row *listener, const struct socket_row *row)
{
    if (row->family != AF_UNIX)
        return endpoint_accepts(&listener->tcp.local, &row->tcp.local);
    return strcmp(row->local.name, listener->local.name) == 0;
}

const struct socket_row *table_listener_of(const struct socket_table *table,
                                           const struct socket_row *row, struct open_files held)
{
    const struct socket_row *best = NULL;
    int best_rank = -1;
    for (const struct socket_row *at = NULL; (at = utarray_next(&table->listeners, at));) {
        if (!socket_arrived_at(at, row))
            continue;
        /* Among those that share a port, one that has connections waiting says the most. */
        int rank = 2 * !!open_files_find(held, at->inode) + !!at->pending;
        if (rank > best_rank) {
            best = at;
            best_rank = rank;
        }
    }
    return best;
}

uint64_t table_listener_id(const struct socket_table *table, const struct socket_row *listener,
                           struct open_files held)
{
    bool is_held = open_files_find(held, listener->inode);
    for (const struct socket_row *at = NULL;
         listener->family != AF_UNIX && (at = utarray_next(&table->listeners, at));)
        if (at->tcp.local.port == listener->tcp.local.port &&
            (!is_held || open_files_find(held, at->inode)))
            return at->inode;
    return listener->inode;
}

static uint64_t key_of_ends(const struct endpoint *local, const struct endpoint *remote)
{
    return endpoint_hash(endpoint_hash(HASH_SEED, local), remote);
}

static const struct endpoint anywhere;

/* A TCP row is found by both its ends, by its remote end, and by its local address. A Unix listener
 * is found by the inode of each client in its queue. */
static void index_row(struct id_table *by_key, const struct socket_row *row)
{
    if (row->family == AF_UNIX) {
        FOR_EACH(client, row->local.queued, row->local.queued_count)
            *ID_TABLE_GET(by_key, *client, const struct socket_row *) = row;
        return;
    }
    uint64_t keys[] = {key_of_ends(&row->tcp.local, &row->tcp.remote),
                       key_of_ends(&anywhere, &row->tcp.remote),
                       key_of_ends(&(struct endpoint){row->tcp.local.address, 0}, &anywhere)};
    FOR_EACH(key, keys, COUNT_OF(keys))
        *ID_TABLE_GET(by_key, *key, const struct socket_row *) = row;
}

static const struct socket_row *find_by_key(struct socket_table *table, uint64_t key)
{
    if (!id_table_count(&table->by_key))
        for (const struct socket_row *row = NULL; (row = utarray_next(&table->rows, row));)
            index_row(&table->by_key, row);
    const struct socket_row **found = id_table_find(&table->by_key, key);
    return found ? *found : NULL;
}

static struct far_end far_tcp_end(struct socket_table *table, const struct socket_row *row,
                                  bool is_home)
{
    const struct endpoint *local = &row->tcp.local, *remote = &row->tcp.remote;
    struct far_end end = {.row = find_by_key(table, key_of_ends(remote, local))};
    /* On its way into a container, the address that was called may have been rewritten. */
    if (!end.row && !is_home)
        end.row = find_by_key(table, key_of_ends(&anywhere, local));
    bool has_address =
        endpoint_is_loopback(remote) ||
        find_by_key(table, key_of_ends(&(struct endpoint){remote->address, 0}, &anywhere));
    struct socket_row expected = {.family = row->family, .tcp.local = *remote};
    if (end.row || has_address)
        end.listener = table_listener_of(table, end.row ?: &expected, (struct open_files){0});
    return end;
}

static struct far_end far_unix_end(struct socket_table *table, const struct socket_row *row)
{
    const struct socket_row *peer = socket_rows_find(&table->rows, row->local.peer);
    if (!peer)
        return (struct far_end){.listener = find_by_key(table, row->inode)};
    return (struct far_end){.row = peer,
                            .listener = table_listener_of(table, peer, (struct open_files){0})};
}

struct far_end network_far_end(struct network *network, const struct socket_row *row, bool is_home,
                               int64_t since_us)
{
    struct socket_table *table = network_table(network, row->family, since_us);
    struct far_end end =
        row->family == AF_UNIX ? far_unix_end(table, row) : far_tcp_end(table, row, is_home);
    end.network = end.row || end.listener ? network : NULL;
    return end;
}

struct far_end networks_far_end(struct network *home, const struct socket_row *row,
                                int64_t since_us)
{
    struct far_end end = network_far_end(home, row, true, since_us);
    /* Both ends of a Unix socket are in the client's namespace, though its listener may not be. */
    bool stays_home = row->family == AF_UNIX ? row->local.peer || !row->open
                                             : endpoint_is_loopback(&row->tcp.remote);
    for (struct network *other = NULL;
         !end.network && !stays_home && (other = networks_next(other, since_us));)
        if (other != home)
            end = network_far_end(other, row, false, since_us);
    return end;
}
