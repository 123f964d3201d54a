#include "target/live/sockets.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "target/files.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/xattr.h>

/* Within a look, a table serves for this many times as long as it took to read. */
enum { LIFE_PER_COST = 20, LONGEST_LIFE_US = 1000000 };

struct table {
    UT_array rows;      /* by inode */
    UT_array listeners; /* the same rows again, since there are few */
    UT_array ends;      /* TCP connections again, by their two ends */
    int64_t expires_us;
};

struct own_socket {
    uint64_t inode;
    int fd;
};

struct sockets {
    struct table tcp, local;
    UT_array own; /* by inode */
    int64_t own_expires_us;
};

static const UT_icd row_icd = {.sz = sizeof(struct socket_row)};
static const UT_icd own_icd = {.sz = sizeof(struct own_socket)};

static void table_init(struct table *table)
{
    utarray_init(&table->rows, &row_icd);
    utarray_init(&table->listeners, &row_icd);
    utarray_init(&table->ends, &row_icd);
}

static void table_deinit(struct table *table)
{
    utarray_done(&table->rows);
    utarray_done(&table->listeners);
    utarray_done(&table->ends);
}

static struct sockets *sockets_new(void)
{
    struct sockets *sockets = XCNEW(struct sockets);
    table_init(&sockets->tcp);
    table_init(&sockets->local);
    utarray_init(&sockets->own, &own_icd);
    return sockets;
}

void sockets_free(struct sockets *sockets)
{
    if (!sockets)
        return;
    table_deinit(&sockets->tcp);
    table_deinit(&sockets->local);
    utarray_done(&sockets->own);
    free(sockets);
}

static int64_t expiry(int64_t began_us)
{
    int64_t now = monotonic_us();
    return now + MIN((now - began_us) * LIFE_PER_COST, LONGEST_LIFE_US);
}

static int by_own_inode(const void *left, const void *right)
{
    const struct own_socket *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static void list_own_sockets(struct live *live, UT_array *own)
{
    static const char prefix[] = "socket:[";
    utarray_clear(own);
    DIR *fds = fdopendir(proc_open(live, "fd", O_RDONLY));
    if (!fds)
        return;
    for (const struct dirent *entry; (entry = readdir(fds));) {
        char link[48] = "";
        if (readlinkat(dirfd(fds), entry->d_name, link, sizeof link - 1) < 0 ||
            strncmp(link, prefix, strlen(prefix)) != 0)
            continue;
        struct own_socket socket = {strtoull(link + strlen(prefix), NULL, 10),
                                    (int)strtol(entry->d_name, NULL, 10)};
        utarray_push_back(own, &socket);
    }
    closedir(fds);
    if (utarray_len(own))
        utarray_sort(own, by_own_inode);
}

/* The process's descriptor for a socket, or -1. */
static int own_fd(struct live *live, uint64_t inode)
{
    struct sockets *sockets = live->sockets;
    int64_t began = monotonic_us();
    if (began >= sockets->own_expires_us) {
        list_own_sockets(live, &sockets->own);
        sockets->own_expires_us = expiry(began);
    }
    struct own_socket key = {.inode = inode};
    const struct own_socket *own =
        utarray_len(&sockets->own) ? utarray_find(&sockets->own, &key, by_own_inode) : NULL;
    return own ? own->fd : -1;
}

static int by_ends(const void *left, const void *right)
{
    const struct socket_row *a = left, *b = right;
    int order = a->tcp.local.port - b->tcp.local.port;
    if (!order)
        order = a->tcp.remote.port - b->tcp.remote.port;
    if (!order)
        order = memcmp(&a->tcp.local.address, &b->tcp.local.address, sizeof(struct in6_addr));
    if (!order)
        order = memcmp(&a->tcp.remote.address, &b->tcp.remote.address, sizeof(struct in6_addr));
    return order;
}

static void read_tcp_table(struct live *live, struct table *table)
{
    static const char *const files[] = {"net/tcp", "net/tcp6"};
    FOR_EACH(file, files, COUNT_OF(files)) {
        SCOPED_FD int fd = proc_open(live, *file, O_RDONLY);
        SCOPED_FREE char *text = read_whole(fd);
        tcp_rows_parse(text, &table->rows);
    }
    socket_rows_sort(&table->rows);
    utarray_concat(&table->ends, &table->rows);
    if (utarray_len(&table->ends))
        utarray_sort(&table->ends, by_ends);
}

static void refresh(struct live *live, struct table *table)
{
    int64_t began = monotonic_us();
    if (began < table->expires_us)
        return;
    table_deinit(table);
    table_init(table);
    if (table == &live->sockets->tcp)
        read_tcp_table(live, table);
    else
        unix_rows_read(live, &table->rows);
    for (const struct socket_row *row = NULL; (row = utarray_next(&table->rows, row));)
        if (row->listening)
            utarray_push_back(&table->listeners, row);
    table->expires_us = expiry(began);
}

static bool is_wildcard(const struct in6_addr *address)
{
    return IN6_IS_ADDR_UNSPECIFIED(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr32[3] == INADDR_ANY);
}

static bool accepts(const struct endpoint *listener, const struct endpoint *called)
{
    if (listener->port != called->port)
        return false;
    if (!is_wildcard(&listener->address))
        return IN6_ARE_ADDR_EQUAL(&listener->address, &called->address);
    return !IN6_IS_ADDR_V4MAPPED(&listener->address) || IN6_IS_ADDR_V4MAPPED(&called->address);
}

static bool stays_on_this_machine(const struct socket_row *row)
{
    const struct in6_addr *remote = &row->tcp.remote.address;
    return IN6_ARE_ADDR_EQUAL(remote, &row->tcp.local.address) ||
           (IN6_IS_ADDR_V4MAPPED(remote) && remote->s6_addr[12] == IN_LOOPBACKNET);
}

/* The process's own listener for an endpoint, or -1. With `alone`, it must share the port with no
 * other process. Of several, one that has connections waiting says the most. */
static int own_tcp_listener(struct live *live, const struct endpoint *called, bool alone)
{
    const UT_array *listeners = &live->sockets->tcp.listeners;
    int fd = -1;
    for (const struct socket_row *at = NULL; (at = utarray_next(listeners, at));) {
        if (!accepts(&at->tcp.local, called))
            continue;
        int own = own_fd(live, at->inode);
        if (own < 0 && alone)
            return -1;
        if (own >= 0 && (fd < 0 || at->pending))
            fd = own;
    }
    return fd;
}

static void follow_tcp(struct live *live, const struct socket_row *row,
                       struct descriptor *descriptor)
{
    struct socket_row mirror = {.tcp = {row->tcp.remote, row->tcp.local}};
    const struct socket_row *peer = utarray_find(&live->sockets->tcp.ends, &mirror, by_ends);
    bool accepted = peer && peer->inode;
    descriptor->accepted_from = own_tcp_listener(live, &row->tcp.local, false);
    /* With a full accept queue there is no other end yet. */
    if (accepted ? own_fd(live, peer->inode) < 0 : !peer && !stays_on_this_machine(row))
        return;
    descriptor->own_listener = own_tcp_listener(live, &row->tcp.remote, !accepted);
    descriptor->unanswered = descriptor->own_listener >= 0 && (!accepted || peer->pending);
}

static void describe_tcp(struct live *live, const struct socket_row *row,
                         struct descriptor *descriptor)
{
    const struct endpoint *shown = row->listening ? &row->tcp.local : &row->tcp.remote;
    bool v4 = IN6_IS_ADDR_V4MAPPED(&shown->address);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(v4 ? AF_INET : AF_INET6, &shown->address.s6_addr32[v4 ? 3 : 0], address,
              sizeof address);
    snprintf(descriptor->label, sizeof descriptor->label, "%s %s%s%s:%u",
             row->listening ? "socket listening on" : "socket to", v4 ? "" : "[", address,
             v4 ? "" : "]", shown->port);
    if (!row->listening)
        follow_tcp(live, row, descriptor);
}

/* An accepted socket bears its listener's name. */
static const struct socket_row *unix_listener(const struct table *table,
                                              const struct socket_row *accepted)
{
    for (const struct socket_row *at = NULL; (at = utarray_next(&table->listeners, at));)
        if (at->inode != accepted->inode && strcmp(at->local.name, accepted->local.name) == 0)
            return at;
    return NULL;
}

static void describe_unix(struct live *live, const struct socket_row *row,
                          struct descriptor *descriptor)
{
    const struct table *table = &live->sockets->local;
    const struct socket_row *peer = socket_rows_find(&table->rows, row->local.peer);
    const struct socket_row *listener =
        peer ? unix_listener(table, peer) : socket_rows_find(&table->rows, row->local.queued_at);
    const struct socket_row *called = peer ? peer : listener;
    if (called && called->local.name[0])
        snprintf(descriptor->label, sizeof descriptor->label, "socket to %s", called->local.name);
    else if (row->local.name[0])
        snprintf(descriptor->label, sizeof descriptor->label, "socket %s %s",
                 row->listening ? "listening on" : "at", row->local.name);
    if (listener && (!peer || own_fd(live, peer->inode) >= 0))
        descriptor->own_listener = own_fd(live, listener->inode);
    descriptor->unanswered = descriptor->own_listener >= 0 && (!peer || peer->pending);
    const struct socket_row *origin = row->listening ? NULL : unix_listener(table, row);
    if (origin)
        descriptor->accepted_from = own_fd(live, origin->inode);
}

void sockets_describe(struct live *live, const char *link, struct descriptor *descriptor)
{
    char protocol[32] = "";
    getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1);
    bool tcp = strstr(protocol, "TCP");
    if (!tcp && !strstr(protocol, "UNIX"))
        return;
    if (!live->sockets)
        live->sockets = sockets_new();
    struct table *table = tcp ? &live->sockets->tcp : &live->sockets->local;
    refresh(live, table);
    const struct socket_row *row = socket_rows_find(&table->rows, descriptor->inode);
    if (!row)
        return;
    if (row->listening)
        descriptor->kind = DESCRIPTOR_LISTENER;
    descriptor->pending = row->pending;
    (tcp ? describe_tcp : describe_unix)(live, row, descriptor);
}
