#include "capture/target/links.h"

#include "base/id_table.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/children.h"
#include "capture/target/clients.h"
#include "capture/target/files.h"
#include "capture/target/live/sockets.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <utlist.h>

/* Beyond so many, further connections of one process tell nothing new. */
enum { MOST_CONNECTIONS = 512 };

static int ascending(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

/* Each pid once. */
static pid_t *keep_pids(struct snapshot *snapshot, UT_array *pids, size_t *count)
{
    pid_t *kept = ARENA_ARRAY(&snapshot->arena, pid_t, utarray_len(pids));
    if (utarray_len(pids))
        utarray_sort(pids, ascending);
    *count = 0;
    for (const pid_t *pid = NULL; (pid = utarray_next(pids, pid));)
        if (!*count || kept[*count - 1] != *pid)
            kept[(*count)++] = *pid;
    return kept;
}

static struct link *find_link(const struct snapshot *snapshot, enum link_kind kind, uint64_t id)
{
    struct link *link;
    DL_FOREACH(snapshot->links, link)
        if (link->kind == kind && link->id == id)
            break;
    return link;
}

static struct link *add_link(struct snapshot *snapshot, enum link_kind kind, uint64_t id, int fd,
                             UT_array *peers)
{
    struct link *link = ARENA_NEW(&snapshot->arena, struct link);
    *link = (struct link){.kind = kind, .id = id, .fd = fd, .waited_ms = -1};
    link->peers = keep_pids(snapshot, peers, &link->peer_count);
    link->end = link->peer_count ? END_LOCAL : END_UNKNOWN;
    DL_APPEND(snapshot->links, link);
    return link;
}

static void find_socket(const struct socket_view *view, uint64_t inode, pid_t near, UT_array *pids)
{
    open_files_holders(&(struct sought_file){FILE_SOCKET, .inode = inode}, near, view->since_us,
                       pids);
}

/* A listener lasts, so its holders are remembered, and whoever accepted from it is near them. */
static void find_peers(const struct socket_view *view, struct far_end end, UT_array *peers)
{
    bool is_accepted = end.row && end.row->inode;
    if (is_accepted && open_files_find(view_sockets(view), end.row->inode)) {
        utarray_push_back(peers, &view->pid);
        return;
    }
    if (end.listener)
        find_socket(view, end.listener->inode, view->pid, peers);
    if (is_accepted) {
        pid_t near = utarray_len(peers) ? *(const pid_t *)peers->d : view->pid;
        utarray_clear(peers);
        find_socket(view, end.row->inode, near, peers);
    }
}

/* As the peer's own `waiting_clients` has it. */
static uint64_t listener_id(const struct socket_view *view, struct far_end end, pid_t peer)
{
    const struct socket_row *called = end.row ?: end.listener;
    if (!called)
        return 0;
    const struct socket_table *table =
        network_table(network_of(peer), called->family, view->since_us);
    struct open_files held = open_files_of(peer, FILE_SOCKET, view->since_us);
    const struct socket_row *listener = table_listener_of(table, called, held);
    return listener ? table_listener_id(table, listener, held) : 0;
}

static bool is_unread(struct far_end end)
{
    return end.network && (!end.row || !end.row->inode || end.row->pending);
}

static void label_socket(struct arena *arena, struct link *link, const struct socket_row *row,
                         struct far_end end)
{
    char text[ENDPOINT_TEXT_BYTES];
    const struct socket_row *called = end.row ?: end.listener;
    if (row->family != AF_UNIX) {
        link->label = arena_strdup(arena, endpoint_text(&row->tcp.remote, text));
        link->from = arena_strdup(arena, endpoint_text(&row->tcp.local, text));
    } else {
        const char *name = called && *called->local.name ? called->local.name : row->local.name;
        link->label = *name ? arena_strdup(arena, name) : "socket";
    }
}

static struct link *link_socket(const struct socket_view *view, struct snapshot *snapshot,
                                const struct socket_row *row, int fd)
{
    struct link *link = find_link(snapshot, LINK_SOCKET, row->inode);
    if (link)
        return link;
    struct far_end end = networks_far_end(view->network, row, view->since_us);
    SCOPED_PIDS(peers);
    find_peers(view, end, &peers);
    link = add_link(snapshot, LINK_SOCKET, row->inode, fd, &peers);
    label_socket(&snapshot->arena, link, row, end);
    if (!end.network && row->family != AF_UNIX && !endpoint_is_loopback(&row->tcp.remote))
        link->end = END_REMOTE;
    if (link->peer_count)
        link->listener = listener_id(view, end, link->peers[0]);
    link->is_unread = is_unread(end);
    link->received = row->received;
    if (row->timed && !row->connecting)
        link->waited_ms = MIN(row->spoke_ms, row->heard_ms);
    return link;
}

/* An open file of the process, as another process would be searched for it. */
struct own_file {
    struct sought_file sought;
    mode_t type;
    char path[PATH_MAX];
};

static bool read_own_file(const struct socket_view *view, int fd, struct own_file *file)
{
    char link[48];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", view->task, fd);
    struct statx status;
    struct stat opened;
    ssize_t length = readlink(link, file->path, sizeof file->path - 1);
    if (length < 0 || lstat(link, &opened) != 0 ||
        statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0)
        return false;
    file->path[length] = '\0';
    file->type = status.stx_mode & S_IFMT;
    file->sought = (struct sought_file){
        .type = file->path[0] == '/' ? FILE_NAMED : FILE_PIPE,
        .inode = status.stx_ino,
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .access = opened.st_mode & S_IRUSR ? S_IWUSR : S_IRUSR,
    };
    return true;
}

static const struct socket_row *own_connection(const struct socket_view *view, int fd,
                                               uint64_t inode)
{
    enum protocol protocol = view_protocol(view, fd);
    if (protocol == PROTOCOL_OTHER)
        return NULL;
    const struct socket_table *table =
        view_table(view, protocol == PROTOCOL_UNIX ? AF_UNIX : AF_INET);
    const struct socket_row *row = socket_rows_find(&table->rows, inode);
    return row && !row->listening ? row : NULL;
}

static struct link *link_file(const struct socket_view *view, struct snapshot *snapshot,
                              enum link_kind kind, const struct own_file *file, int fd)
{
    struct link *link = find_link(snapshot, kind, file->sought.inode);
    if (link && (link->fd == fd || kind == LINK_FILE_LOCK)) /* a pipe has two ends */
        return link;
    SCOPED_PIDS(peers);
    open_files_holders(&file->sought, view->pid, view->since_us, &peers);
    link = add_link(snapshot, kind, file->sought.inode, fd, &peers);
    link->label = file->path[0] == '/' ? arena_strdup(&snapshot->arena, file->path) : "pipe";
    return link;
}

struct link *target_link_descriptor(struct target *target, struct snapshot *snapshot, int fd)
{
    struct socket_view view = sockets_view(live_of(target));
    struct own_file file;
    if (!read_own_file(&view, fd, &file))
        return NULL;
    if (file.type == S_IFIFO)
        return link_file(&view, snapshot, LINK_PIPE, &file, fd);
    const struct socket_row *row =
        file.type == S_IFSOCK ? own_connection(&view, fd, file.sought.inode) : NULL;
    return row ? link_socket(&view, snapshot, row, fd) : NULL;
}

/* /proc/locks names whoever took a lock, which may be a `flock` command that has long ended. */
struct link *target_link_lock(struct target *target, struct snapshot *snapshot, int fd)
{
    struct socket_view view = sockets_view(live_of(target));
    struct own_file file;
    if (!read_own_file(&view, fd, &file) || file.sought.type != FILE_NAMED)
        return NULL;
    file.sought.access = 0;
    file.sought.is_locked = true;
    return link_file(&view, snapshot, LINK_FILE_LOCK, &file, fd);
}

struct link *target_link_fifo(struct target *target, struct snapshot *snapshot, const char *path)
{
    SCOPED_FD int start = proc_open(live_of(target), *path == '/' ? "root" : "cwd", O_PATH);
    SCOPED_FD int located = locate_in_root(start, path);
    struct statx status;
    if (statx(located, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) !=
            0 ||
        !S_ISFIFO(status.stx_mode))
        return NULL;
    struct link *link = find_link(snapshot, LINK_PIPE, status.stx_ino);
    if (link)
        return link;
    SCOPED_PIDS(nobody);
    link = add_link(snapshot, LINK_PIPE, status.stx_ino, -1, &nobody);
    link->label = arena_strdup(&snapshot->arena, path);
    link->end = END_NOBODY;
    return link;
}

static char *status_of(pid_t id)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", id);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_whole(fd);
}

/* An id may have been given out again, so the owner counts only if it has the lock's file open. */
struct link *target_link_mutex(struct target *target, struct snapshot *snapshot,
                               const struct mapping *mapping, pid_t owner)
{
    struct sought_file file = {FILE_NAMED, mapping->inode, .device = mapping->device};
    struct link *link = find_link(snapshot, LINK_FILE_LOCK, owner);
    SCOPED_FREE char *status = link || live_of(target)->nested ? NULL : status_of(owner);
    pid_t pid = status ? (pid_t)strtol(status_field(status, "Tgid"), NULL, 10) : 0;
    if (!pid || !process_holds(pid, &file, sockets_view(live_of(target)).since_us))
        return link;
    SCOPED_PIDS(peers);
    utarray_push_back(&peers, &pid);
    link = add_link(snapshot, LINK_FILE_LOCK, owner, -1, &peers);
    link->label = arena_strdup(&snapshot->arena, mapping->path);
    return link;
}

bool target_find_descendants(struct target *target, pid_t *ids, size_t count)
{
    if (!target_is_live(target) || !live_of(target)->nested)
        return target_is_live(target);
    SCOPED_PIDS(family);
    family_of(target->pid, sockets_view(live_of(target)).since_us, &family);
    struct id_table outer_ids = {0};
    /* The nearest come last, and so win over any with the same id in a namespace further in. */
    for (const pid_t *each = NULL; (each = utarray_prev(&family, each));) {
        SCOPED_FREE char *status = status_of(*each);
        if (status)
            *ID_TABLE_GET(&outer_ids, status_inner_id(status, *each), pid_t) = *each;
    }
    bool all_found = true;
    FOR_EACH(id, ids, count) {
        *id = *ID_TABLE_GET(&outer_ids, *id, pid_t);
        all_found &= *id != 0;
    }
    id_table_clear(&outer_ids, NULL);
    return all_found;
}

struct link *target_link_children(struct target *target, struct snapshot *snapshot, pid_t inner_pid)
{
    struct live *live = live_of(target);
    SCOPED_PIDS(children);
    SCOPED_PIDS(awaited);
    family_children(target->pid, sockets_view(live).since_us, &children);
    for (const pid_t *child = NULL; (child = utarray_next(&children, child));) {
        SCOPED_FREE char *status = live->nested ? status_of(*child) : NULL;
        if (inner_pid == (status ? status_inner_id(status, *child) : *child))
            utarray_push_back(&awaited, child);
    }
    UT_array *peers = utarray_len(&awaited) ? &awaited : &children;
    const pid_t *first = utarray_front(peers);
    if (!first)
        return NULL;
    struct link *link = find_link(snapshot, LINK_CHILD, *first);
    return link && link->peer_count == utarray_len(peers)
               ? link
               : add_link(snapshot, LINK_CHILD, *first, -1, peers);
}

static enum reach reach_of_far_end(const struct socket_view *view, const struct sought_file *end)
{
    struct task_stat stat;
    /* A worker process polls a pipe from its parent beside all else, to learn of its death. */
    if (!process_holds(view->task, end, view->since_us))
        return task_stat_read(view->pid, &stat) && process_holds(stat.parent, end, view->since_us)
                   ? REACH_OTHER
                   : REACH_OUTWARD;
    SCOPED_PIDS(holders);
    if (end->type != FILE_NAMED) /* anyone may open a FIFO later */
        open_files_holders(end, view->task, view->since_us, &holders);
    return utarray_len(&holders) == 1 ? REACH_INWARD : REACH_OTHER;
}

enum reach target_reach(struct target *target, int fd)
{
    struct socket_view view = sockets_view(live_of(target));
    struct own_file file;
    if (!read_own_file(&view, fd, &file))
        return REACH_OTHER;
    if (file.type == S_IFIFO)
        return reach_of_far_end(&view, &file.sought);
    const struct socket_row *row =
        file.type == S_IFSOCK ? own_connection(&view, fd, file.sought.inode) : NULL;
    if (!row)
        return strcmp(file.path, "anon_inode:[eventfd]") == 0 ? REACH_INWARD : REACH_OTHER;
    struct far_end end = network_far_end(view.network, row, true, view.since_us);
    if (end.listener || !end.row)
        return REACH_OUTWARD;
    return reach_of_far_end(&view, &(struct sought_file){FILE_SOCKET, .inode = end.row->inode});
}

/* Of a Unix socket, that is known only until the peer has read the request. */
static bool awaits_answer(const struct socket_view *view, const struct socket_row *row)
{
    if (row->connecting)
        return true;
    if (!row->open || row->pending)
        return false;
    if (row->spoke_last == SPOKE_SELF)
        return true;
    struct far_end end = network_far_end(view->network, row, true, view->since_us);
    bool is_queued = row->family == AF_UNIX && !row->local.peer && !*row->local.name;
    return end.listener ? is_unread(end) : is_queued;
}

static const struct socket_row *find_row(const struct socket_view *view, uint64_t inode)
{
    return socket_rows_find(&view_table(view, AF_INET)->rows, inode)
               ?: socket_rows_find(&view_table(view, AF_UNIX)->rows, inode);
}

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
    const struct socket_row *listener = find_row(view, clients->inode);
    SCOPED_PIDS(servers);
    SCOPED_PIDS(family);
    if (listener)
        find_socket(view, listener->inode, view->pid, &servers);
    if (utarray_len(&servers))
        family_of(*(const pid_t *)servers.d, view->since_us, &family);
    for (const pid_t *pid = NULL; (pid = utarray_next(&family, pid));)
        if (serves(view, listener, *pid))
            utarray_push_back(&servers, pid);
    utarray_push_back(&servers, &view->pid);
    clients->servers = keep_pids(snapshot, &servers, &clients->server_count);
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
            served && served->clients == clients ? find_row(view, file->inode) : NULL;
        if (!row || !row->open || asked++ >= MOST_CONNECTIONS)
            continue;
        const struct socket_row *far = networks_far_end(view->network, row, view->since_us).row;
        if (far && far->inode && !any_holds(view, &callers, far->inode))
            find_socket(view, far->inode, view->pid, &callers);
    }
    clients->callers = keep_pids(snapshot, &callers, &clients->caller_count);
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

/* Where clients wait, a connection with no request in sight may still be why. It may be one of a
 * pool that is all lent out, or a socket pair to a helper that has read its request. */
static bool may_keep_clients(const struct socket_view *view, const struct snapshot *snapshot,
                             const struct socket_row *row)
{
    for (const struct waiting_clients *each = snapshot->clients; each; each = each->next)
        if (row->open && each->unanswered + each->unsure > 1 &&
            (each->set_aside ||
             (row->family == AF_UNIX &&
              !network_far_end(view->network, row, true, view->since_us).listener)))
            return !find_link(snapshot, LINK_SOCKET, row->inode);
    return false;
}

void target_link_connections(struct target *target, struct snapshot *snapshot)
{
    struct socket_view view = sockets_view(live_of(target));
    struct open_files held = view_sockets(&view);
    int added = 0;
    FOR_EACH(file, held.files, held.count) {
        const struct socket_row *row = find_row(&view, file->inode);
        if (row && !target_served_socket(target, file->fd) &&
            (awaits_answer(&view, row) || may_keep_clients(&view, snapshot, row)) &&
            !table_listener_of(view_table(&view, row->family), row, held) &&
            added++ < MOST_CONNECTIONS)
            link_socket(&view, snapshot, row, file->fd)->is_quiet = !awaits_answer(&view, row);
    }
    for (struct waiting_clients *each = snapshot->clients; each; each = each->next) {
        find_servers(&view, snapshot, each);
        find_callers(&view, target, snapshot, each);
        const struct socket_row *listener = find_row(&view, each->inode);
        if (listener && listener->family != AF_UNIX)
            note_arrivals(&view, snapshot, listener);
    }
}
