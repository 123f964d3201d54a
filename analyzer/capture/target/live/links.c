#include "capture/target/links.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/clients.h"
#include "capture/target/files.h"
#include "capture/target/live/callers.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <utlist.h>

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
    link->peers = pids_keep(&snapshot->arena, peers, &link->peer_count);
    link->end = link->peer_count ? END_LOCAL : END_UNKNOWN;
    DL_APPEND(snapshot->links, link);
    return link;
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
        view_find_holders(view, end.listener->inode, view->pid, peers);
    if (is_accepted) {
        pid_t near = utarray_len(peers) ? *(const pid_t *)peers->d : view->pid;
        utarray_clear(peers);
        view_find_holders(view, end.row->inode, near, peers);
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

/* An id may have been given out again, so the owner counts only if it has the lock's file open. */
struct link *target_link_mutex(struct target *target, struct snapshot *snapshot,
                               const struct mapping *mapping, pid_t owner)
{
    struct sought_file file = {FILE_NAMED, mapping->inode, .device = mapping->device};
    struct link *link = find_link(snapshot, LINK_FILE_LOCK, owner);
    SCOPED_FREE char *status = link || live_of(target)->nested ? NULL : proc_read_status(owner);
    pid_t pid = status ? (pid_t)strtol(status_field(status, "Tgid"), NULL, 10) : 0;
    if (!pid || !process_holds(pid, &file, sockets_view(live_of(target)).since_us))
        return link;
    SCOPED_PIDS(peers);
    utarray_push_back(&peers, &pid);
    link = add_link(snapshot, LINK_FILE_LOCK, owner, -1, &peers);
    link->label = arena_strdup(&snapshot->arena, mapping->path);
    return link;
}

struct link *target_link_children(struct target *target, struct snapshot *snapshot, pid_t inner_pid)
{
    struct live *live = live_of(target);
    SCOPED_PIDS(children);
    SCOPED_PIDS(awaited);
    family_children(target->pid, sockets_view(live).since_us, &children);
    for (const pid_t *child = NULL; (child = utarray_next(&children, child));) {
        SCOPED_FREE char *status = live->nested ? proc_read_status(*child) : NULL;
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
        const struct socket_row *row = view_find_row(&view, file->inode);
        if (row && !target_served_socket(target, file->fd) &&
            (awaits_answer(&view, row) || may_keep_clients(&view, snapshot, row)) &&
            !table_listener_of(view_table(&view, row->family), row, held) &&
            added++ < MOST_CONNECTIONS)
            link_socket(&view, snapshot, row, file->fd)->is_quiet = !awaits_answer(&view, row);
    }
    callers_find(&view, target, snapshot);
}
