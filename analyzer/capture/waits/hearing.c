/* Which waits would a client end? */
#include "capture/waits/io.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/clients.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

#include <libiberty/libiberty.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

enum {
    /* With more connections than this, the sets are too dear to read at every look. Whatever polls
     * a set in such a process is taken to hear them all. */
    MOST_SERVED = 2048,
    MOST_WATCHES = 2 * MOST_SERVED,
    MOST_SETS = 256,
};

enum attention { IGNORED, IN_A_SET, AWAITED };

struct hearing {
    struct target *target;
    const struct served_socket *served;
    size_t served_count;
    enum attention *attention; /* parallel to `served` */
    bool all_awaited;          /* by a poll whose members cannot be listed */
    int sets[MOST_SETS];
    size_t set_count;
    struct set_answer {
        enum attention asked;
        bool hears;
    } answers[MOST_SETS];
};

static bool attend(struct hearing *hearing, int fd, enum attention attention);

static bool attend_to_set(struct hearing *hearing, size_t index, enum attention attention)
{
    struct set_answer *answer = &hearing->answers[index];
    if (answer->asked >= attention)
        return answer->hears;
    answer->asked = attention;
    if (hearing->served_count > MOST_SERVED)
        return answer->hears = hearing->all_awaited = true;
    SCOPED_FREE struct epoll_watch *watches = XNEWVEC(struct epoll_watch, MOST_WATCHES);
    size_t count =
        target_epoll_watches(hearing->target, hearing->sets[index], watches, MOST_WATCHES);
    FOR_EACH(watch, watches, count)
        if (watch->events & EPOLLIN)
            answer->hears |= attend(hearing, watch->fd, attention);
    return answer->hears;
}

/* Returns whether a client can make the descriptor ready. */
static bool attend(struct hearing *hearing, int fd, enum attention attention)
{
    const struct served_socket *served = target_served_socket(hearing->target, fd);
    if (served) {
        enum attention *given = &hearing->attention[served - hearing->served];
        *given = MAX(*given, attention);
        return true;
    }
    for (size_t i = 0; i < hearing->set_count; i++)
        if (hearing->sets[i] == fd)
            return attend_to_set(hearing, i, attention);
    return false;
}

static bool hears(struct hearing *hearing, const struct thread *thread)
{
    const struct wait *wait = &thread->wait;
    if (wait->kind != WAIT_ACCEPT && wait->kind != WAIT_READ && wait->kind != WAIT_POLL)
        return false;
    int fds[FEW_DESCRIPTORS] = {wait->fd};
    size_t count = wait->fd >= 0 ? 1 : syscall_descriptors(hearing->target, thread, fds);
    bool any = wait->kind == WAIT_ACCEPT;
    FOR_EACH(fd, fds, count)
        any |= attend(hearing, *fd, AWAITED);
    /* So many descriptors that they are not listed make an event loop. */
    if (!count && wait->kind == WAIT_POLL && thread->kernel.state == RUN_WAITING &&
        syscall_number(hearing->target, thread) != SYS_io_getevents)
        any = hearing->all_awaited = true;
    return any;
}

/* What an io_uring waits for cannot be seen. A database has one for its files, so it is taken to be
 * the server's loop only if no other thread hears the clients. */
static void hear_by_rings(struct hearing *hearing, struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->wait.hears_clients)
            return;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->wait.kind == WAIT_POLL && thread->kernel.syscall == SYS_io_uring_enter)
            thread->wait.hears_clients = hearing->all_awaited = true;
}

/* A server that does not listen for more on a connection is at work on its last request. But it may
 * be an event loop that is away from its poll. So some thread must be at a poll, or there must be a
 * waiting thread for each such connection. */
static void settle_unsure(struct hearing *hearing, const struct snapshot *snapshot)
{
    size_t unsure = 0, waiting = 0, ignored = 0;
    FOR_EACH(served, hearing->served, hearing->served_count)
        unsure += served->is_unsure && hearing->attention[served - hearing->served] != AWAITED;
    bool any_hears = false;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        any_hears |= thread->wait.hears_clients;
        waiting += thread->wait.kind != WAIT_NONE;
    }
    /* A PostgreSQL backend leaves its one connection in a set while it waits elsewhere. */
    bool serves_one = hearing->served_count == 1 && waiting == snapshot->thread_count;
    for (size_t i = 0; unsure && !serves_one && i < hearing->set_count; i++)
        attend_to_set(hearing, i, IN_A_SET);
    FOR_EACH(served, hearing->served, hearing->served_count)
        ignored += served->is_unsure && !hearing->attention[served - hearing->served];
    if (hearing->all_awaited || (!any_hears && ignored > waiting))
        return;
    FOR_EACH(served, hearing->served, hearing->served_count) {
        struct waiting_clients *clients = served->clients;
        bool is_ignored = !hearing->attention[served - hearing->served];
        clients->set_aside +=
            is_ignored && any_hears && (served->is_unsure || served->is_unanswered);
        if (!served->is_unsure || !is_ignored)
            continue;
        clients->unanswered++;
        clients->unsure -= served->heard_ms >= 0;
        clients->longest_unanswered_ms = MAX(clients->longest_unanswered_ms, served->heard_ms);
    }
}

void links_note_listeners(struct look_context *look)
{
    struct snapshot *snapshot = look->snapshot;
    if (!snapshot->clients)
        return;
    struct hearing hearing = {.target = look->target};
    hearing.served = target_served_sockets(look->target, &hearing.served_count);
    hearing.set_count = target_epoll_sets(look->target, hearing.sets, MOST_SETS);
    SCOPED_FREE enum attention *attention = XCNEWVEC(enum attention, hearing.served_count);
    hearing.attention = attention;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        thread->wait.hears_clients = hears(&hearing, thread);
    for (struct thread *each = snapshot->coroutines; each; each = each->next_coroutine)
        each->wait.hears_clients |= hears(&hearing, each);
    hear_by_rings(&hearing, snapshot);
    settle_unsure(&hearing, snapshot);
}
