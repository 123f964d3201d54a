#include "waits/sockets.h"

#include "base/macros.h"
#include "threads/syscalls.h"

#include <limits.h>
#include <uthash.h>

/* Who serves one of the process's listening sockets. */
struct server {
    int listener;
    struct pool *pool;       /* by the record */
    struct thread *acceptor; /* that waits for more connections now */
    struct pool **helpers;   /* without a record: the pools that the acceptor may feed */
    size_t helper_count;
    UT_hash_handle hh;
};

static struct server *server_of(struct look_context *look, struct server **servers, int listener)
{
    struct server *server;
    HASH_FIND_INT(*servers, &listener, server);
    if (!server) {
        server = ARENA_NEW(&look->snapshot->arena, struct server);
        server->listener = listener;
        HASH_ADD_INT(*servers, listener, server);
    }
    return server;
}

static struct server *find_servers(struct look_context *look)
{
    struct server *servers = NULL;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        enum wait_kind kind = thread->wait.kind;
        if (kind == WAIT_ACCEPT || (kind == WAIT_POLL && thread->wait.fd >= 0))
            server_of(look, &servers, thread->wait.fd)->acceptor = thread;
        if (thread->accepts_on < 0)
            continue;
        /* A worker that is back at the listener has handed its connection on, if it feeds a pool.
         */
        struct server *server = server_of(look, &servers, thread->accepts_on);
        if (thread->feeds && (!thread->pool || kind == WAIT_ACCEPT))
            server->pool = thread->feeds;
        else if (!server->pool)
            server->pool = thread->pool;
    }
    return servers;
}

/* The length of the class or namespace in a function's name; 0 if it has none. */
static size_t scope_length(const char *function)
{
    const char *colon = function ? memrchr(function, ':', strcspn(function, "<({")) : NULL;
    return colon && strncmp(function, "std::", strlen("std::")) != 0
               ? (size_t)(colon - function) + 1
               : 0;
}

/* Whether the worker runs under code of the class that called accept. */
static bool works_for(const struct stack *worker, const struct stack *acceptor)
{
    const struct frame *caller = stack_culprit(acceptor);
    size_t length = caller ? scope_length(caller->function) : 0;
    for (size_t i = 0; length && worker && i < worker->depth; i++) {
        const char *function = worker->frames[i].function;
        if (function && strncmp(function, caller->function, length) == 0)
            return true;
    }
    return false;
}

static void find_helpers(struct look_context *look, struct server *server)
{
    struct snapshot *snapshot = look->snapshot;
    server->helpers = ARENA_ARRAY(&snapshot->arena, struct pool *, snapshot->pool_count + 1);
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next)
        if (pool_is_all_blocked(pool) && !pool->tentative &&
            works_for(pool->workers->stack, look_stack(look, server->acceptor)))
            server->helpers[server->helper_count++] = pool;
}

/* A request that was accepted and never read lies in the queue of a pool with no worker to spare.
 * One that was read may be answered from elsewhere: enough to name a victim, not to close a cycle.
 */
static struct need *need_any_helper(struct look_context *look, struct server *server,
                                    const struct thread *client, bool unread)
{
    static const char evidence[] = "the socket leads to an acceptor that this pool works for";
    if (!server->helpers)
        find_helpers(look, server);
    FOR_EACH(helper, server->helpers, server->helper_count)
        if (!unread && *helper == client->pool)
            return NULL;
    if (server->helper_count <= 1)
        return server->helper_count ? need_pool(look->snapshot, *server->helpers, evidence) : NULL;
    struct need *any = need_new(look->snapshot, NEED_ANY);
    FOR_EACH(helper, server->helpers, server->helper_count)
        need_add_part(any, need_pool(look->snapshot, *helper, evidence));
    return any;
}

/* The one descriptor that the wait is about: HTTP clients poll a wake-up pipe beside the socket. */
static bool describe_subject(struct target *target, const struct thread *thread,
                             struct descriptor *subject)
{
    if (thread->wait.fd >= 0)
        return target_describe_fd(target, thread->wait.fd, subject);
    int fds[FEW_DESCRIPTORS];
    size_t count = syscall_descriptors(target, thread, fds), own = 0;
    FOR_EACH(fd, fds, count) {
        struct descriptor other;
        if (!target_describe_fd(target, *fd, &other) || other.kind == DESCRIPTOR_LISTENER)
            return false;
        if (other.own_listener >= 0 && own++ == 0)
            *subject = other;
    }
    return own == 1 && thread->activity == ACTIVITY_BLOCKED;
}

static const char *describe_call(struct look_context *look, const struct thread *thread,
                                 const char *label)
{
    const char *name = syscall_name(thread);
    char path[PATH_MAX];
    if (name && syscall_path(thread) &&
        target_read_text(look->target, syscall_path(thread), path, sizeof path))
        label = path;
    if (name && label)
        return arena_printf(&look->snapshot->arena, "%s %s", name, label);
    return name ? name : arena_strdup(&look->snapshot->arena, label);
}

static void follow(struct look_context *look, struct server *servers, struct thread *thread)
{
    struct wait *wait = &thread->wait;
    struct descriptor subject;
    bool described = describe_subject(look->target, thread, &subject);
    if (!wait->detail)
        wait->detail = describe_call(look, thread, described ? subject.label : NULL);
    if (!described || wait->need || subject.own_listener < 0 || wait->kind == WAIT_SYSTEM)
        return;
    wait->peer_is_self = true;
    struct server *server;
    HASH_FIND_INT(servers, &subject.own_listener, server);
    if (server && !server->pool && server->acceptor)
        wait->need = need_any_helper(look, server, thread, subject.unanswered);
    else if (server && server->pool)
        wait->need = need_pool(look->snapshot, server->pool,
                               "the socket is connected to a port that this pool serves");
}

void sockets_follow(struct look_context *look)
{
    struct server *servers = find_servers(look);
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        if (wait_is_io(thread->wait.kind) && thread->activity != ACTIVITY_IDLE)
            follow(look, servers, thread);
    HASH_CLEAR(hh, servers);
}
