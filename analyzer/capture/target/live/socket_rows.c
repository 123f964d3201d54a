#include "capture/target/live/socket_rows.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/socket_diag.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>

/* The kernel's numbers. <netinet/tcp.h> has them, but with a struct tcp_info that is too old. */
enum {
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT = 2,
    STATE_SYN_RECEIVED = 3,
    STATE_TIME_WAIT = 6,
    STATE_CLOSE_WAIT = 8,
    STATE_LISTEN = 10,
};

enum { PROTOCOL_MULTIPATH = 262, REQUEST_PROTOCOL = 3 }; /* since Linux 5.9 */

/* No process holds a socket in these two states, and a busy port has thousands. */
static const uint32_t wanted_states = ~(1U << STATE_TIME_WAIT | 1U << STATE_SYN_RECEIVED);

const UT_icd socket_row_icd = {.sz = sizeof(struct socket_row)};

static bool is_wildcard(const struct in6_addr *address)
{
    return IN6_IS_ADDR_UNSPECIFIED(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr32[3] == INADDR_ANY);
}

bool endpoint_accepts(const struct endpoint *listener, const struct endpoint *called)
{
    if (listener->port != called->port)
        return false;
    if (!is_wildcard(&listener->address))
        return IN6_ARE_ADDR_EQUAL(&listener->address, &called->address);
    return !IN6_IS_ADDR_V4MAPPED(&listener->address) || IN6_IS_ADDR_V4MAPPED(&called->address);
}

bool endpoint_is_loopback(const struct endpoint *endpoint)
{
    const struct in6_addr *address = &endpoint->address;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

uint64_t endpoint_hash(uint64_t hash, const struct endpoint *endpoint)
{
    FOR_EACH(word, endpoint->address.s6_addr32, COUNT_OF(endpoint->address.s6_addr32))
        hash = hash_number(hash, *word);
    return hash_number(hash, endpoint->port);
}

const char *endpoint_text(const struct endpoint *endpoint, char text[static ENDPOINT_TEXT_BYTES])
{
    bool v4 = IN6_IS_ADDR_V4MAPPED(&endpoint->address);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(v4 ? AF_INET : AF_INET6, &endpoint->address.s6_addr32[v4 ? 3 : 0], address,
              sizeof address);
    snprintf(text, ENDPOINT_TEXT_BYTES, v4 ? "%s:%u" : "[%s]:%u", address, endpoint->port);
    return text;
}

/* Call it once the counts are set. TCP counts the other end's leaving as one more byte. */
static void set_state(struct socket_row *row, long state)
{
    row->listening = state == STATE_LISTEN;
    row->connecting = state == STATE_SYN_SENT;
    row->open = state == STATE_ESTABLISHED;
    row->peer_left = state == STATE_CLOSE_WAIT;
    row->pending -= row->peer_left && row->pending;
    row->received -= row->peer_left && row->received;
}

static int by_inode(const void *left, const void *right)
{
    const struct socket_row *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static void sort_rows(UT_array *rows)
{
    if (utarray_len(rows))
        utarray_sort(rows, by_inode);
}

struct socket_row *socket_rows_find(const UT_array *rows, uint64_t inode)
{
    struct socket_row key = {.inode = inode};
    return inode && utarray_len(rows) ? utarray_find(rows, &key, by_inode) : NULL;
}

/* One or four 32-bit words as they lie in memory, then the port. */
static bool parse_endpoint(const char *text, struct endpoint *endpoint)
{
    enum { WORD_DIGITS = 8, WORDS = 4 };
    size_t digits = strcspn(text, ":");
    if ((digits != WORD_DIGITS && digits != (size_t)WORDS * WORD_DIGITS) || !text[digits])
        return false;
    uint32_t words[WORDS] = {0, 0, htonl(0xffff), 0};
    for (size_t i = WORDS - digits / WORD_DIGITS; i < WORDS; i++, text += WORD_DIGITS) {
        char word[WORD_DIGITS + 1] = "";
        memcpy(word, text, WORD_DIGITS);
        words[i] = strtoul(word, NULL, 16);
    }
    memcpy(&endpoint->address, words, sizeof words);
    endpoint->port = strtoul(text + 1, NULL, 16);
    return true;
}

/* Returns the rest of the line, or NULL if it has too few fields. */
static char *split_fields(char *line, char **fields, int count)
{
    char *rest = NULL;
    for (int i = 0; i < count; i++) {
        fields[i] = strtok_r(i ? NULL : line, " ", &rest);
        if (!fields[i])
            return NULL;
    }
    return rest;
}

static bool parse_tcp_row(char *line, struct socket_row *row)
{
    enum { LOCAL = 1, REMOTE, STATE, QUEUES, INODE = 9, FIELDS };
    char *fields[FIELDS];
    if (!split_fields(line, fields, FIELDS))
        return false;
    long state = strtol(fields[STATE], NULL, 16);
    const char *received = strchr(fields[QUEUES], ':');
    if (state == STATE_TIME_WAIT || !received)
        return false;
    row->inode = strtoull(fields[INODE], NULL, 10);
    row->family = strlen(fields[LOCAL]) > sizeof "0100007F:0050" ? AF_INET6 : AF_INET;
    row->pending = (uint32_t)strtoul(received + 1, NULL, 16);
    set_state(row, state);
    return parse_endpoint(fields[LOCAL], &row->tcp.local) &&
           parse_endpoint(fields[REMOTE], &row->tcp.remote);
}

void tcp_rows_parse(char *text, UT_array *rows)
{
    while (text) {
        struct socket_row row = {0};
        if (parse_tcp_row(strsep(&text, "\n"), &row))
            utarray_push_back(rows, &row);
    }
}

void unix_rows_parse(char *text, struct arena *names, UT_array *rows)
{
    enum { FLAGS = 3, STATE = 5, INODE, FIELDS };
    enum { ACCEPTS = 0x10000, CONNECTING = 2, CONNECTED };
    while (text) {
        char *fields[FIELDS];
        const char *name = split_fields(strsep(&text, "\n"), fields, FIELDS);
        long state = name ? strtol(fields[STATE], NULL, 16) : 0;
        if (!state)
            continue;
        struct socket_row row = {.inode = strtoull(fields[INODE], NULL, 10),
                                 .family = AF_UNIX,
                                 .listening = strtol(fields[FLAGS], NULL, 16) & ACCEPTS,
                                 .open = state == CONNECTING || state == CONNECTED,
                                 .local.name = arena_strdup(names, name)};
        utarray_push_back(rows, &row);
    }
}

static struct endpoint endpoint_of(int family, const uint32_t *address, uint16_t port)
{
    struct endpoint endpoint = {.address.s6_addr32 = {0, 0, htonl(0xffff), *address}, ntohs(port)};
    if (family == AF_INET6)
        memcpy(&endpoint.address, address, sizeof endpoint.address);
    return endpoint;
}

/* The times are in ticks of up to 10 ms, within which their order is lost. But data of ours that is
 * acknowledged later, or not yet, came after the other end's. */
static enum speaker last_speaker(const struct tcp_info *info, uint32_t unacknowledged)
{
    if (!info->tcpi_data_segs_in || !info->tcpi_data_segs_out)
        return info->tcpi_data_segs_in    ? SPOKE_PEER
               : info->tcpi_data_segs_out ? SPOKE_SELF
                                          : SPOKE_NOBODY;
    if (unacknowledged || info->tcpi_last_data_sent < info->tcpi_last_data_recv)
        return SPOKE_SELF;
    if (info->tcpi_last_data_recv < info->tcpi_last_data_sent)
        return SPOKE_PEER;
    return info->tcpi_last_ack_recv < info->tcpi_last_data_recv ? SPOKE_SELF : SPOKE_EITHER;
}

static void take_counts(const struct rtattr *attribute, uint32_t unacknowledged,
                        struct socket_row *row)
{
    struct tcp_info info = {0};
    memcpy(&info, RTA_DATA(attribute), MIN(RTA_PAYLOAD(attribute), sizeof info));
    row->timed = true;
    row->heard_ms = info.tcpi_last_data_recv;
    row->spoke_ms = info.tcpi_last_data_sent;
    row->received = info.tcpi_bytes_received;
    row->sent = info.tcpi_data_segs_out ? info.tcpi_bytes_acked + unacknowledged : 0;
    row->spoke_last = last_speaker(&info, unacknowledged);
}

static void take_tcp_message(const struct nlmsghdr *message, void *rows)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(message);
    int family = socket->idiag_family;
    struct socket_row row = {
        .inode = socket->idiag_inode,
        .family = family,
        .pending = socket->idiag_rqueue,
        .tcp = {endpoint_of(family, socket->id.idiag_src, socket->id.idiag_sport),
                endpoint_of(family, socket->id.idiag_dst, socket->id.idiag_dport)},
    };
    int size = (int)NLMSG_PAYLOAD(message, sizeof *socket);
    for (const struct rtattr *attribute = (const void *)(socket + 1); RTA_OK(attribute, size);
         attribute = RTA_NEXT(attribute, size)) {
        const uint32_t *numbers = RTA_DATA(attribute);
        if (attribute->rta_type == INET_DIAG_INFO)
            take_counts(attribute, socket->idiag_wqueue, &row);
        if (attribute->rta_type == INET_DIAG_SKMEMINFO &&
            RTA_PAYLOAD(attribute) > SK_MEMINFO_DROPS * sizeof *numbers)
            row.dropped = numbers[SK_MEMINFO_DROPS];
    }
    set_state(&row, socket->idiag_state);
    utarray_push_back((UT_array *)rows, &row);
}

/* A multipath connection has a TCP row, with the same inode. But the bytes move on from there as
 * they arrive, whether or not the process reads them. */
static void take_multipath_message(const struct nlmsghdr *message, void *rows)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(message);
    struct socket_row *row = socket_rows_find(rows, socket->idiag_inode);
    if (row && row->open)
        row->pending += MIN(socket->idiag_rqueue, row->received ?: UINT32_MAX);
}

/* The kernel walks one table of the whole machine's connections for each dump, which takes 0.1 ms.
 * The older form of the request gets IPv4 and IPv6 in one walk. */
static bool dump_tcp(int diag, UT_array *rows)
{
    struct inet_diag_req request = {.idiag_ext =
                                        1 << (INET_DIAG_INFO - 1) | 1 << (INET_DIAG_SKMEMINFO - 1),
                                    .idiag_states = wanted_states};
    return socket_diag_dump(diag, TCPDIAG_GETSOCK, &request, sizeof request, take_tcp_message,
                            rows);
}

static void dump_multipath(int diag, int family, UT_array *rows)
{
    struct {
        struct inet_diag_req_v2 body;
        struct rtattr wide; /* the body has only a byte for the protocol */
        uint32_t protocol;
    } request = {
        {family, (uint8_t)PROTOCOL_MULTIPATH, .idiag_states = wanted_states},
        {RTA_LENGTH(sizeof request.protocol), REQUEST_PROTOCOL},
        PROTOCOL_MULTIPATH,
    };
    socket_diag_dump(diag, SOCK_DIAG_BY_FAMILY, &request, sizeof request, take_multipath_message,
                     rows);
}

static char *read_net_file(pid_t pid, const char *name)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/net/%s", pid, name);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_whole(fd);
}

void tcp_rows_read(int diag, pid_t pid, bool multipath, UT_array *rows)
{
    static const int families[] = {AF_INET, AF_INET6};
    bool is_dumped = dump_tcp(diag, rows);
    FOR_EACH(family, families, is_dumped ? 0 : COUNT_OF(families)) {
        SCOPED_FREE char *text = read_net_file(pid, *family == AF_INET ? "tcp" : "tcp6");
        tcp_rows_parse(text, rows);
    }
    sort_rows(rows);
    FOR_EACH(family, families, multipath ? COUNT_OF(families) : 0)
        dump_multipath(diag, *family, rows);
}

struct unix_dump {
    UT_array *rows;
    struct arena *names;
};

static void take_unix_attribute(const struct rtattr *attribute, struct socket_row *row,
                                struct arena *names)
{
    const uint32_t *numbers = RTA_DATA(attribute);
    const char *bytes = RTA_DATA(attribute);
    int size = (int)RTA_PAYLOAD(attribute);
    size_t count = size / sizeof *numbers;
    if (attribute->rta_type == UNIX_DIAG_NAME && size) /* an abstract one begins with a zero */
        row->local.name = arena_printf(names, "%c%.*s", bytes[0] ?: '@', size - 1, bytes + 1);
    if (attribute->rta_type == UNIX_DIAG_PEER && count)
        row->local.peer = numbers[0];
    if (attribute->rta_type == UNIX_DIAG_RQLEN && count)
        row->pending = numbers[0];
    if (attribute->rta_type == UNIX_DIAG_SHUTDOWN && size && row->open) {
        enum { BOTH_WAYS = 3 };
        row->peer_left = bytes[0] == BOTH_WAYS;
        row->open = !row->peer_left;
    }
    if (attribute->rta_type == UNIX_DIAG_ICONS && count) {
        row->local.queued = memcpy(ARENA_ARRAY(names, uint32_t, count), numbers, size);
        row->local.queued_count = count;
    }
}

static void take_unix_message(const struct nlmsghdr *message, void *context)
{
    struct unix_dump *dump = context;
    const struct unix_diag_msg *socket = NLMSG_DATA(message);
    struct socket_row row = {.inode = socket->udiag_ino, .family = AF_UNIX, .local.name = ""};
    set_state(&row, socket->udiag_state);
    int size = (int)NLMSG_PAYLOAD(message, sizeof *socket);
    for (const struct rtattr *attribute = (const void *)(socket + 1); RTA_OK(attribute, size);
         attribute = RTA_NEXT(attribute, size))
        take_unix_attribute(attribute, &row, dump->names);
    utarray_push_back(dump->rows, &row);
}

void unix_rows_read(int diag, pid_t pid, struct arena *names, UT_array *rows)
{
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = wanted_states,
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER |
                                                  UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN};
    struct unix_dump dump = {rows, names};
    if (!socket_diag_dump(diag, SOCK_DIAG_BY_FAMILY, &request, sizeof request, take_unix_message,
                          &dump)) {
        SCOPED_FREE char *text = read_net_file(pid, "unix");
        unix_rows_parse(text, names, rows);
    }
    sort_rows(rows);
}
