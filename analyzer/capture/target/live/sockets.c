#include "capture/target/live/sockets.h"

#include "base/clock.h"
#include "base/macros.h"
#include "capture/target/clients.h"

#include <libiberty/libiberty.h>
#include <sys/xattr.h>

/* The processes that are looked at within this time share one reading of the kernel's tables. */
enum { SHARED_US = 100000 };
enum { SWEEP_PERIOD_US = 30000000 };

static size_t users;
static int64_t swept_us;

static void sweep(void)
{
    networks_sweep();
    open_files_sweep();
    swept_us = monotonic_us();
}

int64_t sockets_recent_us(void)
{
    int64_t now = monotonic_us();
    if (now - swept_us > SWEEP_PERIOD_US)
        sweep();
    return now - SHARED_US;
}

struct socket_view sockets_view(struct live *live)
{
    static const UT_icd served_icd = {.sz = sizeof(struct served_socket)};
    if (!live->sockets) {
        live->sockets = XCNEW(struct sockets);
        utarray_init(&live->sockets->served, &served_icd);
        users++;
    }
    int64_t recent_us = sockets_recent_us();
    int64_t since_us = MAX(live->sockets->since_us, recent_us);
    return (struct socket_view){live->sockets, live->target.pid, live->delegate, since_us,
                                network_of(live->delegate)};
}

void sockets_keep(void)
{
    users++;
}

void sockets_free(struct sockets *sockets)
{
    if (!sockets)
        return;
    id_table_clear(&sockets->listeners, NULL);
    id_table_clear(&sockets->connections, NULL);
    id_table_clear(&sockets->strangers, NULL);
    utarray_done(&sockets->served);
    free(sockets);
    if (--users == 0) { /* twice, as the first spares what is in use */
        sweep();
        sweep();
    }
}

static enum protocol protocol_at(const char *link)
{
    char name[32] = "";
    getxattr(link, "system.sockprotoname", name, sizeof name - 1);
    if (strstr(name, "TCP"))
        return strstr(name, "MPTCP") ? PROTOCOL_MPTCP : PROTOCOL_TCP;
    return strstr(name, "UNIX") ? PROTOCOL_UNIX : PROTOCOL_OTHER;
}

enum protocol view_protocol(const struct socket_view *view, int fd)
{
    char link[48];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", view->task, fd);
    return protocol_at(link);
}

static int fd_of(struct open_files held, const struct socket_row *row)
{
    const struct open_file *file = row ? open_files_find(held, row->inode) : NULL;
    return file ? file->fd : -1;
}

/* The process's listener that a connection leads to, or -1. Until that is accepted, another process
 * that shares the port may be the one to get it. */
static int own_listener(const struct socket_table *table, struct far_end end,
                        struct open_files held)
{
    if (!end.listener)
        return -1;
    if (end.row && end.row->inode)
        return fd_of(held, end.row) < 0 ? -1 : fd_of(held, table_listener_of(table, end.row, held));
    for (const struct socket_row *at = NULL;
         end.listener->family != AF_UNIX && (at = utarray_next(&table->listeners, at));)
        if (socket_arrived_at(at, end.row ?: end.listener) && fd_of(held, at) < 0)
            return -1;
    return fd_of(held, end.listener);
}

static void set_label(struct descriptor *descriptor, const struct socket_row *row,
                      struct far_end end)
{
    char text[ENDPOINT_TEXT_BYTES];
    const struct socket_row *called = end.row ?: end.listener;
    const char *relation = row->listening ? "listening on" : "to", *name;
    if (row->family != AF_UNIX) {
        name = endpoint_text(row->listening ? &row->tcp.local : &row->tcp.remote, text);
    } else if (called && *called->local.name) {
        name = called->local.name;
    } else {
        name = row->local.name;
        relation = row->listening ? relation : "at";
    }
    if (*name)
        snprintf(descriptor->label, sizeof descriptor->label, "socket %s %s", relation, name);
}

void sockets_describe(struct live *live, const char *link, struct descriptor *descriptor)
{
    enum protocol protocol = protocol_at(link);
    if (protocol == PROTOCOL_OTHER)
        return;
    struct socket_view view = sockets_view(live);
    const struct socket_table *table =
        view_table(&view, protocol == PROTOCOL_UNIX ? AF_UNIX : AF_INET);
    const struct socket_row *row = socket_rows_find(&table->rows, descriptor->inode);
    if (!row)
        return;
    descriptor->pending = row->pending;
    struct far_end end = {0};
    if (row->listening) {
        descriptor->kind = DESCRIPTOR_LISTENER;
    } else {
        struct open_files held = view_sockets(&view);
        end = network_far_end(view.network, row, true, view.since_us);
        descriptor->accepted_from = fd_of(held, table_listener_of(table, row, held));
        descriptor->own_listener = own_listener(table, end, held);
        descriptor->unanswered =
            descriptor->own_listener >= 0 && (!end.row || !end.row->inode || end.row->pending);
    }
    set_label(descriptor, row, end);
}
