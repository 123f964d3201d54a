#include "cli/descendants.h"

#include "cli/option_types.h"

#include <dirent.h>
#include <libiberty/libiberty.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* The analyzer's own children, in which it does its dry runs. */
#define SANDBOX_NAME "poolwatch-dry"

static bool may_have_any(const struct descendants *descendants)
{
    siginfo_t child;
    return descendants->root != getpid() ||
           waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* After `unshare --pid`, /proc may still list the processes of the namespace outside. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && parse_positive(self) == getpid();
}

static struct known_process *find(const struct descendants *descendants, pid_t pid)
{
    struct known_process *process;
    HASH_FIND_INT(descendants->known, &pid, process);
    return process;
}

static void forget(struct descendants *descendants, struct known_process *process)
{
    HASH_DEL(descendants->known, process);
    free(process);
}

static struct known_process *refresh(struct descendants *descendants, pid_t pid);

/* NULL if it has gone. A parent that cannot be read is hidden from this user, or has just ended
 * and left the process to another. */
static struct known_process *add(struct descendants *descendants, pid_t pid)
{
    struct known_process *process = xcalloc(1, sizeof *process);
    process->pid = pid;
    process->first_scan = process->last_scan = descendants->scans;
    HASH_ADD_INT(descendants->known, pid, process);
    if (!task_stat_read(pid, &process->stat)) {
        forget(descendants, process);
        return NULL;
    }
    pid_t parent_pid = process->stat.parent;
    bool is_near = pid == descendants->root || parent_pid == descendants->root ||
                   id_table_find(&descendants->other_roots, pid);
    const struct known_process *parent =
        is_near || !parent_pid ? NULL : refresh(descendants, parent_pid);
    process->descends = pid != getpid() && (is_near || (parent && parent->descends));

    struct task_stat now;
    if (!process->descends && !parent && task_stat_read(pid, &now) && now.parent != parent_pid) {
        forget(descendants, process);
        return add(descendants, pid);
    }
    return process;
}

static struct known_process *refresh(struct descendants *descendants, pid_t pid)
{
    struct known_process *process = find(descendants, pid);
    if (process && process->descends && process->last_scan != descendants->scans) {
        uint64_t started = process->stat.started;
        if (!task_stat_read(pid, &process->stat) || process->stat.started != started) {
            forget(descendants, process);
            process = NULL;
        }
    }
    if (!process)
        return add(descendants, pid);
    bool lasts = process->stat.is_fork && process->first_scan != descendants->scans;
    struct known_process *parent = lasts ? find(descendants, process->stat.parent) : NULL;
    if (parent)
        parent->keeps_forks = true;
    process->last_scan = descendants->scans;
    return process;
}

void descendants_scan(struct descendants *descendants)
{
    descendants->scans++;
    DIR *proc = may_have_any(descendants) && proc_is_ours() ? opendir("/proc") : NULL;
    if (proc) {
        for (const struct dirent *entry; (entry = readdir(proc));) {
            pid_t pid = parse_positive(entry->d_name);
            if (pid)
                refresh(descendants, pid);
        }
        closedir(proc);
    }
    struct known_process *process, *next;
    HASH_ITER(hh, descendants->known, process, next)
        if (process->last_scan != descendants->scans)
            forget(descendants, process);
}

static bool counts(const struct known_process *process)
{
    return process->descends && !task_stat_process_ended(&process->stat) &&
           strcmp(process->stat.name, SANDBOX_NAME) != 0;
}

struct known_process *descendants_next(const struct descendants *descendants,
                                       const struct known_process *process)
{
    struct known_process *next = process ? process->hh.next : descendants->known;
    while (next && !counts(next))
        next = next->hh.next;
    return next;
}

const struct known_process *descendants_parent(const struct descendants *descendants,
                                               const struct known_process *process)
{
    const struct known_process *parent = find(descendants, process->stat.parent);
    /* One that is younger only has the id of the parent. */
    return parent && parent->descends && parent->stat.started <= process->stat.started ? parent
                                                                                       : NULL;
}

int descendants_signal(struct descendants *descendants, int signal)
{
    descendants_scan(descendants);
    int count = 0;
    for (const struct known_process *each = NULL; (each = descendants_next(descendants, each));
         count++)
        kill(each->pid, signal);
    return count;
}

void descendants_init(struct descendants *descendants, pid_t root)
{
    *descendants = (struct descendants){.root = root};
    if (root != getpid())
        return;
    descendants_scan(descendants);
    for (struct known_process *process = descendants->known; process; process = process->hh.next)
        process->descends = false;
}

void descendants_add_root(struct descendants *descendants, pid_t root)
{
    id_table_get(&descendants->other_roots, root, 0);
}

void descendants_deinit(struct descendants *descendants)
{
    id_table_clear(&descendants->other_roots, NULL);
    while (descendants->known)
        forget(descendants, descendants->known);
}
