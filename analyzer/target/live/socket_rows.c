#include "base/macros.h"
#include "base/scoped.h"
#include "target/live/sockets.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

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

static bool parse_tcp_row(char *line, struct socket_row *row)
{
    enum { LOCAL = 1, REMOTE, STATE, QUEUES, INODE = 9, FIELDS };
    char *fields[FIELDS], *rest;
    for (int i = 0; i < FIELDS; i++) {
        fields[i] = strtok_r(i ? NULL : line, " ", &rest);
        if (!fields[i])
            return false;
    }
    long state = strtol(fields[STATE], NULL, 16);
    const char *received = strchr(fields[QUEUES], ':');
    if (state == TCP_TIME_WAIT || !received)
        return false;
    row->inode = strtoull(fields[INODE], NULL, 10);
    row->listening = state == TCP_LISTEN;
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

struct queued_client {
    uint64_t client, listener;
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

static void take_message(const struct nlmsghdr *message, UT_array *rows, UT_array *queued)
{
    const struct unix_diag_msg *socket = NLMSG_DATA(message);
    struct socket_row row = {.inode = socket->udiag_ino,
                             .listening = socket->udiag_state == TCP_LISTEN};
    int size = (int)NLMSG_PAYLOAD(message, sizeof *socket);
    for (const struct rtattr *attribute = (const void *)(socket + 1); RTA_OK(attribute, size);
         attribute = RTA_NEXT(attribute, size))
        take_attribute(attribute, &row, queued);
    utarray_push_back(rows, &row);
}

/* A socket stays in the namespace that it was made in. */
static int open_diagnostics(struct live *live)
{
    SCOPED_FD int ours = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    SCOPED_FD int theirs = proc_open(live, "ns/net", O_RDONLY);
    struct stat our_space, their_space;
    bool differ = fstat(ours, &our_space) == 0 && fstat(theirs, &their_space) == 0 &&
                  our_space.st_ino != their_space.st_ino;
    /* The first call proves that there is a way back. */
    if (differ && (setns(ours, CLONE_NEWNET) != 0 || setns(theirs, CLONE_NEWNET) != 0))
        return -1;
    int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (differ)
        setns(ours, CLONE_NEWNET);
    return kernel;
}

static void dump_unix_sockets(struct live *live, UT_array *rows, UT_array *queued)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
        {.sdiag_family = AF_UNIX,
         .udiag_states = -1U,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN},
    };
    SCOPED_FD int kernel = open_diagnostics(live);
    if (kernel < 0 || send(kernel, &request, sizeof request, 0) < 0)
        return;
    struct nlmsghdr reply[2048];
    /* A dump never needs waiting for: each recv() makes the kernel write the next part. */
    for (ssize_t size; (size = recv(kernel, reply, sizeof reply, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *message = reply; NLMSG_OK(message, size);
             message = NLMSG_NEXT(message, size))
            if (message->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                take_message(message, rows, queued);
}

void unix_rows_read(struct live *live, UT_array *rows)
{
    static const UT_icd queued_icd = {.sz = sizeof(struct queued_client)};
    UT_array queued;
    utarray_init(&queued, &queued_icd);
    dump_unix_sockets(live, rows, &queued);
    socket_rows_sort(rows);
    for (const struct queued_client *entry = NULL; (entry = utarray_next(&queued, entry));) {
        struct socket_row *client = socket_rows_find(rows, entry->client);
        if (client)
            client->local.queued_at = entry->listener;
    }
    utarray_done(&queued);
}
