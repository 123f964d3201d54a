#include "capture/target/live/socket_rows.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>

/* The kernel's numbers. <netinet/tcp.h> has them, but with a struct tcp_info that is too old. */
enum { STATE_ESTABLISHED = 1, STATE_TIME_WAIT = 6, STATE_CLOSE_WAIT = 8, STATE_LISTEN = 10 };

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

static void set_state(struct socket_row *row, long state)
{
    row->listening = state == STATE_LISTEN;
    row->open = state == STATE_ESTABLISHED;
    row->peer_left = state == STATE_CLOSE_WAIT;
}

static uint32_t states_of(const struct socket_query *query)
{
    return query->only_listeners ? 1U << STATE_LISTEN : ~(1U << STATE_TIME_WAIT);
}

static int by_inode(const void *left, const void *right)
{
    const struct socket_row *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

void socket_rows_sort(UT_array *rows)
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
    set_state(row, state);
    row->pending = (uint32_t)strtoul(received + 1, NULL, 16);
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

void unix_rows_parse(char *text, UT_array *rows)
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
                                 .open = state == CONNECTING || state == CONNECTED};
        snprintf(row.local.name, sizeof row.local.name, "%s", name);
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

/* The two times are in ticks of up to 10 ms. Within one tick their order is lost, and the benefit
 * of the doubt goes to the server, unless it has never sent anything. */
static void take_times(const struct rtattr *attribute, struct socket_row *row)
{
    struct tcp_info info = {0};
    memcpy(&info, RTA_DATA(attribute), MIN(RTA_PAYLOAD(attribute), sizeof info));
    row->timed = true;
    row->heard_ms = info.tcpi_last_data_recv;
    row->heard_last =
        info.tcpi_data_segs_in &&
        (!info.tcpi_data_segs_out || info.tcpi_last_data_recv < info.tcpi_last_data_sent);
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
    set_state(&row, socket->idiag_state);
    int size = (int)NLMSG_PAYLOAD(message, sizeof *socket);
    for (const struct rtattr *attribute = (const void *)(socket + 1); RTA_OK(attribute, size);
         attribute = RTA_NEXT(attribute, size))
        if (attribute->rta_type == INET_DIAG_INFO)
            take_times(attribute, &row);
    utarray_push_back((UT_array *)rows, &row);
}

static bool dump_tcp(struct live *live, struct socket_diag *diag, const struct socket_query *query,
                     UT_array *rows)
{
    /* The kernel runs this on each socket. A test takes two words, the second for its operand. To
     * step to the very end accepts the socket, and to jump past it rejects it. */
    enum { WORD = sizeof(struct inet_diag_bc_op), TEST = 2 * WORD };
    struct {
        struct inet_diag_req_v2 body;
        struct rtattr filter;
        struct inet_diag_bc_op code[4];
    } request = {
        {.sdiag_family = query->family,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_ext = query->lowest_port ? 1 << (INET_DIAG_INFO - 1) : 0,
         .idiag_states = states_of(query)},
        {RTA_LENGTH(sizeof request.code), INET_DIAG_REQ_BYTECODE},
        {{INET_DIAG_BC_S_GE, TEST, 2 * TEST + WORD},
         {.no = query->lowest_port},
         {INET_DIAG_BC_S_LE, TEST, TEST + WORD},
         {.no = query->highest_port ?: UINT16_MAX}},
    };
    return socket_diag_dump(live, diag, &request, sizeof request, take_tcp_message, rows);
}

struct queued_client {
    uint64_t client, listener;
};

struct unix_dump {
    UT_array *rows, queued;
};

static void take_name(struct socket_row *row, const char *name, size_t size)
{
    memcpy(row->local.name, name, MIN(size, sizeof row->local.name - 1));
    if (size && !name[0])
        row->local.name[0] = '@'; /* abstract */
}

static void take_attribute(const struct rtattr *attribute, struct socket_row *row, UT_array *queued)
{
    const uint32_t *numbers = RTA_DATA(attribute);
    size_t count = RTA_PAYLOAD(attribute) / sizeof *numbers;
    if (attribute->rta_type == UNIX_DIAG_NAME)
        take_name(row, RTA_DATA(attribute), RTA_PAYLOAD(attribute));
    if (attribute->rta_type == UNIX_DIAG_PEER && count)
        row->local.peer = numbers[0];
    if (attribute->rta_type == UNIX_DIAG_RQLEN && count)
        row->pending = numbers[0];
    for (size_t i = 0; attribute->rta_type == UNIX_DIAG_ICONS && i < count; i++) {
        struct queued_client client = {numbers[i], row->inode};
        utarray_push_back(queued, &client);
    }
}

static void take_unix_message(const struct nlmsghdr *message, void *context)
{
    struct unix_dump *dump = context;
    const struct unix_diag_msg *socket = NLMSG_DATA(message);
    struct socket_row row = {.inode = socket->udiag_ino, .family = AF_UNIX};
    set_state(&row, socket->udiag_state);
    int size = (int)NLMSG_PAYLOAD(message, sizeof *socket);
    for (const struct rtattr *attribute = (const void *)(socket + 1); RTA_OK(attribute, size);
         attribute = RTA_NEXT(attribute, size))
        take_attribute(attribute, &row, &dump->queued);
    row.peer_left = row.open && !row.local.peer;
    row.open &= !row.peer_left;
    utarray_push_back(dump->rows, &row);
}

static bool dump_unix(struct live *live, struct socket_diag *diag, const struct socket_query *query,
                      UT_array *rows)
{
    static const UT_icd queued_icd = {.sz = sizeof(struct queued_client)};
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = states_of(query),
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER |
                                                  UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN};
    struct unix_dump dump = {.rows = rows};
    utarray_init(&dump.queued, &queued_icd);
    bool answered =
        socket_diag_dump(live, diag, &request, sizeof request, take_unix_message, &dump);
    socket_rows_sort(rows);
    for (const struct queued_client *entry = NULL; (entry = utarray_next(&dump.queued, entry));) {
        struct socket_row *client = socket_rows_find(rows, entry->client);
        if (client)
            client->local.queued_at = entry->listener;
    }
    utarray_done(&dump.queued);
    return answered;
}

void socket_rows_read(struct live *live, struct socket_diag *diag, const struct socket_query *query,
                      UT_array *rows)
{
    bool local = query->family == AF_UNIX;
    if (!(local ? dump_unix : dump_tcp)(live, diag, query, rows)) {
        const char *tcp_file = query->family == AF_INET ? "net/tcp" : "net/tcp6";
        SCOPED_FD int fd = proc_open(live, local ? "net/unix" : tcp_file, O_RDONLY);
        SCOPED_FREE char *text = read_whole(fd);
        (local ? unix_rows_parse : tcp_rows_parse)(text, rows);
    }
    socket_rows_sort(rows);
}
