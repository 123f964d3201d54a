#include "capture/target/machine.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/identity.h"
#include "capture/target/live/sockets.h"
#include "capture/target/live/task_iterator.h"
#include "processor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    /* A healthy service always has requests that have only just arrived. */
    LEAST_WAIT_MS = 1000,
    LEAST_FIRST_WAIT_MS = 250,
    /* What namespaces there are and who holds a listener seldom change, and take a walk to tell. */
    LIST_LIFE_US = 30000000,
};

static const int families[] = {AF_INET, AF_UNIX};

bool machine_new_processes(pid_t newest_ids[static 2], UT_array *pids)
{
    enum { MOST_IDS = 2000 };
    SCOPED_FD int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    char text[128] = "";
    const char *field = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ' ') : NULL;
    /* Each id is tried twice, as it is given out before its process can be seen. */
    pid_t before = newest_ids[1] ?: newest_ids[0];
    pid_t newest = field ? (pid_t)strtol(field, NULL, 10) : 0;
    newest_ids[1] = newest_ids[0];
    newest_ids[0] = newest;
    if (!before || newest < before || newest - before > MOST_IDS)
        return false;
    for (pid_t id = before + 1; id <= newest; id++) {
        if (!machine_cpu_ns(id)) /* which only a process has, not its other threads */
            continue;
        utarray_push_back(pids, &id);
        network_of(id); /* it may be the first in a new container */
    }
    return true;
}

void machine_children(pid_t pid, UT_array *pids)
{
    family_children(pid, sockets_recent_us(), pids);
}

static bool find_holders(const struct socket_row *listener, int64_t since_us, UT_array *pids)
{
    return open_files_holders_among(0, &(struct sought_file){FILE_SOCKET, .inode = listener->inode},
                                    since_us, pids);
}

static bool find_port(struct network *network, uint16_t port, int64_t since_us, UT_array *pids)
{
    const UT_array *listeners = &network_table(network, AF_INET, since_us)->listeners;
    bool found = false;
    for (const struct socket_row *at = NULL; (at = utarray_next(listeners, at));)
        found |= at->tcp.local.port == port && find_holders(at, since_us, pids);
    return found;
}

void machine_port_holders(uint16_t port, UT_array *pids)
{
    int64_t since_us = sockets_recent_us();
    if (find_port(network_of(getpid()), port, since_us, pids))
        return;
    for (struct network *other = NULL; (other = networks_next(other, since_us));)
        find_port(other, port, since_us, pids);
}

static char *read_file_of(pid_t pid, const char *name)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_whole(fd);
}

/* Each line is "NUMBER:CONTROLLERS:/PATH". */
void machine_group_members(const char *group, UT_array *pids)
{
    SCOPED_FREE char *sought = xasprintf("%c%s", *group == '/' ? ':' : '/', group);
    size_t length = strlen(sought);
    length -= sought[length - 1] == '/';
    sought[length] = '\0';
    SCOPED_PIDS(all);
    machine_processes(&all);
    for (const pid_t *pid = NULL; (pid = utarray_next(&all, pid));) {
        SCOPED_FREE char *text = read_file_of(*pid, "cgroup");
        const char *at = text;
        while (at && (at = strstr(at, sought)) && at[length] != '/' && at[length] != '\n')
            at++;
        if (at)
            utarray_push_back(pids, pid);
    }
}

/* A listener counts as having arrived at itself. */
static bool holds_any_from(pid_t pid, const struct socket_table *table,
                           const struct socket_row *listener, int64_t since_us)
{
    struct open_files held = open_files_of(pid, FILE_SOCKET, since_us);
    FOR_EACH(file, held.files, held.count) {
        const struct socket_row *row = socket_rows_find(&table->rows, file->inode);
        if (row &&
            (listener ? socket_arrived_at(listener, row) : !!table_listener_of(table, row, held)))
            return true;
    }
    return false;
}

bool machine_is_server(pid_t pid)
{
    int64_t since_us = sockets_recent_us();
    if (open_files_of(pid, FILE_EPOLL, since_us).count)
        return true;
    /* The stdout and stderr of a service are often sockets, and no reason to ask the kernel. */
    struct open_files held = open_files_of(pid, FILE_SOCKET, since_us);
    bool has_others = false;
    FOR_EACH(file, held.files, held.count)
        has_others |= file->fd != STDOUT_FILENO && file->fd != STDERR_FILENO;
    FOR_EACH(family, families, has_others ? COUNT_OF(families) : 0)
        if (holds_any_from(pid, network_table(network_of(pid), *family, since_us), NULL, since_us))
            return true;
    return false;
}

/* A client that keeps sending renews the age of its request, and a Unix socket has none. */
static bool stays_unread(struct client_search *search, const struct socket_row *row)
{
    bool has_queue = row->family == AF_UNIX && row->local.queued_count;
    uint64_t oldest = has_queue    ? *row->local.queued
                      : row->timed ? row->received - row->pending
                                   : 0;
    uint64_t key =
        row->inode ? hash_number(row->inode, oldest) : endpoint_hash(HASH_SEED, &row->tcp.remote);
    int64_t *seen_after_ms = ID_TABLE_GET(&search->unread, key, int64_t);
    *seen_after_ms = *seen_after_ms ?: search->searched_ms + 1;
    return !search->searched_ms || *seen_after_ms <= search->searched_ms;
}

static bool may_wait(struct client_search *search, const struct socket_row *row, int64_t gap_ms)
{
    /* A listener that has times leaves it to the rows of its queue. */
    if (row->listening)
        return row->pending && !row->timed && stays_unread(search, row);
    bool is_queued = !row->inode && (row->open || row->peer_left);
    if (!row->open && !is_queued)
        return false;
    if (row->pending || is_queued)
        return (row->timed && row->heard_ms >= LEAST_WAIT_MS) || stays_unread(search, row);
    if (row->timed && row->spoke_last != SPOKE_PEER && row->spoke_last != SPOKE_EITHER)
        return false;
    if (!search->searched_ms)
        return !row->timed || row->heard_ms >= LEAST_FIRST_WAIT_MS;
    return row->spoke_last == SPOKE_PEER && row->heard_ms >= LEAST_WAIT_MS &&
           row->heard_ms <= LEAST_WAIT_MS + 2 * gap_ms;
}

/* Most requests are answered within a tenth of the time that counts as a wait. */
static bool may_come_to_wait(const struct socket_row *row)
{
    return row->pending || (row->open && !row->inode) ||
           (row->spoke_last == SPOKE_PEER && row->heard_ms >= LEAST_WAIT_MS / 10 &&
            row->heard_ms < LEAST_WAIT_MS);
}

/* Whoever is handed a connection descends from a holder of the listener, as a rule. */
static bool find_servers(const struct socket_table *table, const struct socket_row *listener,
                         int64_t since_us, UT_array *pids)
{
    SCOPED_PIDS(holders);
    SCOPED_PIDS(family);
    if (!find_holders(listener, since_us - LIST_LIFE_US, &holders) &&
        !find_holders(listener, since_us, &holders))
        return false;
    for (const pid_t *pid = NULL; (pid = utarray_next(&holders, pid));) {
        utarray_push_back(pids, pid);
        if (*pid != 1) /* which holds the sockets of the services that it starts */
            family_children(*pid, since_us, &family);
    }
    for (const pid_t *pid = NULL; (pid = utarray_next(&family, pid));)
        if (holds_any_from(*pid, table, listener, since_us))
            utarray_push_back(pids, pid);
    return true;
}

static int find_waited_for(struct client_search *search, struct network *network, int family,
                           int64_t since_us, UT_array *pids)
{
    const struct socket_table *table = network_table(network, family, since_us);
    struct id_table asked = {0};
    int64_t gap_ms = monotonic_ms() - network->searched_ms;
    int hidden = 0;
    for (const struct socket_row *row = NULL; (row = utarray_next(&table->rows, row));) {
        bool waits = may_wait(search, row, gap_ms);
        if (!waits && !may_come_to_wait(row))
            continue;
        for (const struct socket_row *at = NULL; (at = utarray_next(&table->listeners, at));) {
            bool is_client = socket_arrived_at(at, row);
            network->had_requests |= is_client;
            if (!is_client || !waits || id_table_find(&asked, at->inode))
                continue;
            id_table_get(&asked, at->inode, 0);
            hidden += !find_servers(table, at, since_us, pids) && at->pending;
        }
    }
    id_table_clear(&asked, NULL);
    return hidden;
}

int machine_waited_for(struct client_search *search, UT_array *pids)
{
    int64_t since_us = sockets_recent_us(), now_ms = monotonic_ms();
    int hidden = 0;
    if (!search->searched_ms)
        sockets_keep();
    for (struct network *each = NULL; (each = networks_next(each, since_us - LIST_LIFE_US));) {
        /* Where none waited, a search can be left out: the next finds a request two seconds old at
         * most, as a search each second would. */
        if (search->searched_ms && each->searched_ms == search->searched_ms && !each->had_requests)
            continue;
        each->had_requests = false;
        FOR_EACH(family, families, COUNT_OF(families))
            hidden += find_waited_for(search, each, *family, since_us, pids);
        each->searched_ms = now_ms;
    }
    id_table_sweep(&search->unread, NULL);
    search->searched_ms = now_ms;
    return hidden;
}

uint64_t machine_cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec spent;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &spent) != 0)
        return 0;
    return MAX(spent.tv_sec * UINT64_C(1000000000) + spent.tv_nsec, 1); /* it may be yet to run */
}

struct place_count {
    uint64_t place, threads;
};

/* Code and the stacks of threads are placed by whole pages, so the low bits of an address in them
 * are the same in each copy of a program. Those of the first thread's stack are not. */
static void sign_thread(struct wait_history *history, pid_t pid, pid_t tid,
                        struct kernel_state kernel)
{
    if (!kernel.pc) /* it runs */
        return;
    uint64_t place =
        hash_number(hash_number(history->program, kernel.syscall), kernel.pc % PAGE_BYTES);
    place = hash_number(place, tid == pid ? 0 : kernel.sp % PAGE_BYTES);
    bool *was_there = ID_TABLE_GET(&history->threads, hash_number(place, tid), bool);
    if (*was_there || !history->has_past) {
        struct place_count *count = ID_TABLE_GET(&history->counts, place, struct place_count);
        *count = (struct place_count){place, count->threads + 1};
    }
    *was_there = true;
}

static bool sign_by_iterator(struct wait_history *history, pid_t pid)
{
    SCOPED_FREE struct task_row *rows = NULL;
    size_t count = task_iterator_read_process(pid, &rows);
    FOR_EACH(row, rows, count)
        sign_thread(history, pid, row->tid, task_row_state(row));
    return count;
}

/* False if that is refused. */
static bool sign_by_proc(struct wait_history *history, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return false;
    bool is_refused = false;
    for (const struct dirent *entry; !is_refused && (entry = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        char text[256] = "";
        struct kernel_state kernel = {0};
        snprintf(path, sizeof path, "%d/syscall", tid);
        SCOPED_FD int fd = tid ? openat(dirfd(tasks), path, O_RDONLY | O_CLOEXEC) : -1;
        if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
            is_refused = tid && (errno == EPERM || errno == EACCES);
        else if (kernel_state_parse(text, &kernel))
            sign_thread(history, pid, tid, kernel);
    }
    closedir(tasks);
    return !is_refused;
}

/* What an interpreter runs is the program, as much as the interpreter is. 0 if unknown. */
static uint64_t hash_of_program(pid_t pid)
{
    char path[32], program[PATH_MAX] = "", command[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (readlink(path, program, sizeof program - 1) < 0)
        return errno == ENOENT ? HASH_SEED : SIGNATURE_REFUSED;
    if (machine_memory_locked_ms(pid))
        return 0;
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, command, sizeof command - 1);
    SCOPED(arena_deinit) struct arena arena;
    arena_init(&arena);
    const char *script = identity_script(&arena, lbasename(program), command, MAX(length, 0));
    return hash_text(hash_text(HASH_SEED, program), script ?: "");
}

uint64_t machine_wait_signature(pid_t pid, struct wait_history *history,
                                const struct id_table *known)
{
    enum { FEW_THREADS = 8 }; /* whose files cost as much to read as the iterator does to open */
    struct task_stat stat;
    id_table_clear(&history->counts, NULL);
    if (!task_stat_read(pid, &stat) || stat.threads < 2 || stat.state == 'T' || stat.state == 't')
        return SIGNATURE_ONE_THREAD;
    history->program = history->program ?: hash_of_program(pid);
    history->has_past = id_table_count(&history->threads);
    if (history->program == SIGNATURE_REFUSED ||
        !((stat.threads > FEW_THREADS && sign_by_iterator(history, pid)) ||
          sign_by_proc(history, pid)))
        return SIGNATURE_REFUSED;
    id_table_sweep(&history->threads, NULL);
    /* One whose program is unknown is like no other, so that it gets a look. */
    uint64_t signature = history->program ?: hash_number(HASH_SEED, pid);
    ID_TABLE_FOR_EACH(const struct place_count, count, &history->counts) {
        const uint64_t *most = id_table_find(known, count->place);
        if (!most || count->threads > *most)
            signature += hash_number(count->place, count->threads); /* in any order */
    }
    return MAX(signature, SIGNATURE_FIRST);
}

void wait_history_teach(const struct wait_history *history, struct id_table *known)
{
    ID_TABLE_FOR_EACH(const struct place_count, count, &history->counts) {
        uint64_t *most = ID_TABLE_GET(known, count->place, uint64_t);
        *most = MAX(*most, history->has_past ? count->threads : 0);
    }
}

void wait_history_clear(struct wait_history *history)
{
    id_table_clear(&history->threads, NULL);
    id_table_clear(&history->counts, NULL);
}
