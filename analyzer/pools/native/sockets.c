#include "pools/native/sockets.h"

#include "base/macros.h"
#include "pools/native/syscalls.h"

#include <limits.h>
#include <uthash.h>

struct server {
    int listener;
    struct pool *pool;
    UT_hash_handle hh;
};

static void add_server(struct scene *scene, struct server **servers, int listener,
                       struct pool *pool)
{
    struct server *server;
    HASH_FIND_INT(*servers, &listener, server);
    if (server || listener < 0 || !pool)
        return;
    server = ARENA_NEW(&scene->snapshot->arena, struct server);
    *server = (struct server){.listener = listener, .pool = pool};
    HASH_ADD_INT(*servers, listener, server);
}

static int listener_of(const struct thread *thread)
{
    return thread->wait.kind == WAIT_ACCEPT ? thread->wait.fd : thread->accepts_on;
}

/* An acceptor that hands its connections to a pool is served by that pool, unless it is a worker.
 */
static struct server *find_servers(struct scene *scene)
{
    struct server *servers = NULL;
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        add_server(scene, &servers, listener_of(thread), thread->pool);
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        add_server(scene, &servers, listener_of(thread), thread->feeds);
    return servers;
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

static const char *describe_call(struct scene *scene, const struct thread *thread,
                                 const char *label)
{
    const char *name = syscall_name(thread);
    char path[PATH_MAX];
    if (name && syscall_path(thread) &&
        target_read_text(scene->target, syscall_path(thread), path, sizeof path))
        label = path;
    if (name && label)
        return arena_printf(&scene->snapshot->arena, "%s %s", name, label);
    return name ? name : arena_strdup(&scene->snapshot->arena, label);
}

static void follow(struct scene *scene, struct server *servers, struct thread *thread)
{
    struct wait *wait = &thread->wait;
    struct descriptor subject;
    bool described = describe_subject(scene->target, thread, &subject);
    if (!wait->detail)
        wait->detail = describe_call(scene, thread, described ? subject.label : NULL);
    if (!described || wait->need || subject.own_listener < 0 || wait->kind == WAIT_SYSTEM)
        return;
    wait->peer_is_self = true;
    struct server *server;
    HASH_FIND_INT(servers, &subject.own_listener, server);
    if (server)
        wait->need = need_pool(scene->snapshot, server->pool,
                               "the socket is connected to a port that this pool serves");
}

static bool is_io(enum wait_kind kind)
{
    return kind == WAIT_READ || kind == WAIT_WRITE || kind == WAIT_ACCEPT || kind == WAIT_POLL ||
           kind == WAIT_SYSTEM;
}

void sockets_follow(struct scene *scene)
{
    struct server *servers = find_servers(scene);
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        if (is_io(thread->wait.kind) && thread->activity != ACTIVITY_IDLE)
            follow(scene, servers, thread);
    HASH_CLEAR(hh, servers);
}
