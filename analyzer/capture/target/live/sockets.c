#include "capture/target/live/sockets.h"

#include "base/clock.h"
#include "base/macros.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/xattr.h>

/* Within a look, a table serves for this many times as long as it took to read. */
enum { LIFE_PER_COST = 20, LONGEST_LIFE_US = 1000000 };
/* To find a process's listeners reads each of its descriptors. That is done once a second, or less
 * often if it would take more than 0.2% of the time. */
enum { LISTENERS_LIFE_US = 1000000, LISTENERS_LIFE_PER_COST = 500 };
/* Their connections cost over a microsecond each. Reading them gets 1% of the time. */
enum { SERVED_LIFE_PER_COST = 100 };

struct socket_listing {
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
    struct socket_listing tcp, local;
    UT_array own; /* by inode */
    int64_t own_expires_us;
    UT_array own_listeners, served;
    int64_t own_listeners_expire_us, served_expires_us;
    struct socket_diag diag;
};

static const int families[] = {AF_INET, AF_INET6, AF_UNIX};
static const UT_icd own_icd = {.sz = sizeof(struct own_socket)};

static void table_init(struct socket_listing *table)
{
    utarray_init(&table->rows, &socket_row_icd);
    utarray_init(&table->listeners, &socket_row_icd);
    utarray_init(&table->ends, &socket_row_icd);
}

static void table_deinit(struct socket_listing *table)
{
    utarray_done(&table->rows);
    utarray_done(&table->listeners);
    utarray_done(&table->ends);
}

static void sockets_init(struct live *live)
{
    if (live->sockets)
        return;
    struct sockets *sockets = live->sockets = XCNEW(struct sockets);
    table_init(&sockets->tcp);
    table_init(&sockets->local);
    utarray_init(&sockets->own, &own_icd);
    utarray_init(&sockets->own_listeners, &socket_row_icd);
    utarray_init(&sockets->served, &socket_row_icd);
}

void sockets_free(struct sockets *sockets)
{
    if (!sockets)
        return;
    table_deinit(&sockets->tcp);
    table_deinit(&sockets->local);
    utarray_done(&sockets->own);
    utarray_done(&sockets->own_listeners);
    utarray_done(&sockets->served);
    socket_diag_close(&sockets->diag);
    free(sockets);
}

static int64_t expiry(int64_t began_us)
{
    int64_t now = monotonic_us();
    return now + MIN((now - began_us) * LIFE_PER_COST, LONGEST_LIFE_US);
}

/* A cost that does not grow with the machine's load. */
static int64_t thread_cpu_us(void)
{
    struct timespec spent;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * 1000000 + spent.tv_nsec / 1000;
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

static const UT_array *own_sockets(struct live *live)
{
    struct sockets *sockets = live->sockets;
    int64_t began = monotonic_us();
    if (began >= sockets->own_expires_us) {
        list_own_sockets(live, &sockets->own);
        sockets->own_expires_us = expiry(began);
    }
    return &sockets->own;
}

static int find_fd(const UT_array *sockets, uint64_t inode)
{
    struct own_socket key = {.inode = inode};
    const struct own_socket *own =
        utarray_len(sockets) ? utarray_find(sockets, &key, by_own_inode) : NULL;
    return own ? own->fd : -1;
}

/* The process's descriptor for a socket, or -1. */
static int own_fd(struct live *live, uint64_t inode)
{
    return find_fd(own_sockets(live), inode);
}

static void sockets_query(struct live *live, const struct socket_query *query, UT_array *rows)
{
    socket_rows_read(live, &live->sockets->diag, query, rows);
}

/* Of the listeners that share an address by SO_REUSEPORT, the one with the lowest inode. */
static const struct socket_row *first_on_address(const UT_array *rows,
                                                 const struct socket_row *listener)
{
    for (const struct socket_row *at = NULL; (at = utarray_next(rows, at));)
        if (at->listening && at->family == listener->family && at->family != AF_UNIX &&
            at->tcp.local.port == listener->tcp.local.port &&
            IN6_ARE_ADDR_EQUAL(&at->tcp.local.address, &listener->tcp.local.address))
            return at;
    return listener;
}

static void find_own_listeners(struct live *live, UT_array *listeners)
{
    utarray_clear(listeners);
    const UT_array *own = own_sockets(live);
    if (!utarray_len(own))
        return;
    UT_array rows;
    utarray_init(&rows, &socket_row_icd);
    FOR_EACH(family, families, COUNT_OF(families))
        sockets_query(live, &(struct socket_query){*family, .only_listeners = true}, &rows);
    for (const struct socket_row *row = NULL; (row = utarray_next(&rows, row));) {
        if (!row->listening || find_fd(own, row->inode) < 0)
            continue;
        const struct socket_row *first = first_on_address(&rows, row);
        if (!socket_rows_find(listeners, first->inode)) {
            utarray_push_back(listeners, first);
            socket_rows_sort(listeners);
        }
    }
    utarray_done(&rows);
}

/* One query serves all the listeners of a family, since each walks the kernel's whole table. */
static void read_served(struct live *live, const UT_array *listeners, int family, UT_array *rows)
{
    struct socket_query query = {family, .lowest_port = UINT16_MAX};
    bool listens = false;
    for (const struct socket_row *at = NULL; (at = utarray_next(listeners, at));) {
        listens |= at->family == family;
        if (at->family == family && family != AF_UNIX) {
            query.lowest_port = MIN(query.lowest_port, at->tcp.local.port);
            query.highest_port = MAX(query.highest_port, at->tcp.local.port);
        }
    }
    if (listens)
        sockets_query(live, &query, rows);
}

struct served_sockets sockets_served(struct live *live)
{
    sockets_init(live);
    struct sockets *sockets = live->sockets;
    if (monotonic_us() >= sockets->own_listeners_expire_us) {
        int64_t began = thread_cpu_us();
        find_own_listeners(live, &sockets->own_listeners);
        int64_t life = MAX((thread_cpu_us() - began) * LISTENERS_LIFE_PER_COST, LISTENERS_LIFE_US);
        sockets->own_listeners_expire_us = monotonic_us() + life;
    }
    if (monotonic_us() >= sockets->served_expires_us) {
        int64_t began = thread_cpu_us();
        utarray_clear(&sockets->served);
        FOR_EACH(family, families, COUNT_OF(families))
            read_served(live, &sockets->own_listeners, *family, &sockets->served);
        int64_t life = MIN((thread_cpu_us() - began) * SERVED_LIFE_PER_COST, LONGEST_LIFE_US);
        sockets->served_expires_us = monotonic_us() + life;
    }
    return (struct served_sockets){&sockets->own_listeners, &sockets->served};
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

static void read_tcp_table(struct live *live, struct socket_listing *table)
{
    sockets_query(live, &(struct socket_query){.family = AF_INET}, &table->rows);
    sockets_query(live, &(struct socket_query){.family = AF_INET6}, &table->rows);
    utarray_concat(&table->ends, &table->rows);
    if (utarray_len(&table->ends))
        utarray_sort(&table->ends, by_ends);
}

static void refresh(struct live *live, struct socket_listing *table)
{
    int64_t began = monotonic_us();
    if (began < table->expires_us)
        return;
    table_deinit(table);
    table_init(table);
    if (table == &live->sockets->tcp)
        read_tcp_table(live, table);
    else
        sockets_query(live, &(struct socket_query){.family = AF_UNIX}, &table->rows);
    for (const struct socket_row *row = NULL; (row = utarray_next(&table->rows, row));)
        if (row->listening)
            utarray_push_back(&table->listeners, row);
    table->expires_us = expiry(began);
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
        if (!endpoint_accepts(&at->tcp.local, called))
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
static const struct socket_row *unix_listener(const struct socket_listing *table,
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
    const struct socket_listing *table = &live->sockets->local;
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
    sockets_init(live);
    struct socket_listing *table = tcp ? &live->sockets->tcp : &live->sockets->local;
    refresh(live, table);
    const struct socket_row *row = socket_rows_find(&table->rows, descriptor->inode);
    if (!row)
        return;
    if (row->listening)
        descriptor->kind = DESCRIPTOR_LISTENER;
    descriptor->pending = row->pending;
    (tcp ? describe_tcp : describe_unix)(live, row, descriptor);
}
