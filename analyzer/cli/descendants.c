#include "cli/descendants.h"

#include "cli/option_types.h"

#include <dirent.h>
#include <libiberty/libiberty.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_children(void)
{
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* After `unshare --pid`, /proc may still list the processes of the namespace outside. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && parse_positive(self) == getpid();
}

static void forget(struct tree *tree, struct member *member)
{
    HASH_DEL(tree->members, member);
    free(member);
}

static struct member *meet(struct tree *tree, pid_t pid);

/* NULL if it has gone. A parent that cannot be read is hidden from this user, or has just ended
 * and left the process to another. */
static struct member *meet_stranger(struct tree *tree, pid_t pid)
{
    struct member *member = xcalloc(1, sizeof *member);
    *member = (struct member){.pid = pid, .last_scan = tree->scans};
    HASH_ADD_INT(tree->members, pid, member);
    if (!task_stat_read(pid, &member->stat)) {
        forget(tree, member);
        return NULL;
    }
    pid_t parent_pid = member->stat.parent;
    bool is_child = parent_pid == getpid();
    const struct member *parent = is_child || !parent_pid ? NULL : meet(tree, parent_pid);
    member->ours = is_child || (parent && parent->ours);

    struct task_stat now;
    if (!member->ours && !parent && task_stat_read(pid, &now) && now.parent != parent_pid) {
        forget(tree, member);
        return meet_stranger(tree, pid);
    }
    return member;
}

static struct member *meet(struct tree *tree, pid_t pid)
{
    struct member *member;
    HASH_FIND_INT(tree->members, &pid, member);
    if (member && member->ours && member->last_scan != tree->scans) {
        uint64_t started = member->stat.started;
        if (!task_stat_read(pid, &member->stat) || member->stat.started != started) {
            forget(tree, member);
            member = NULL;
        }
    }
    if (!member)
        return meet_stranger(tree, pid);
    member->last_scan = tree->scans;
    return member;
}

void tree_scan(struct tree *tree)
{
    tree->scans++;
    DIR *proc = has_children() && proc_is_ours() ? opendir("/proc") : NULL;
    if (proc) {
        for (const struct dirent *entry; (entry = readdir(proc));) {
            pid_t pid = parse_positive(entry->d_name);
            if (pid)
                meet(tree, pid);
        }
        closedir(proc);
    }
    struct member *member, *next;
    HASH_ITER(hh, tree->members, member, next)
        if (member->last_scan != tree->scans)
            forget(tree, member);
}

struct member *tree_next(const struct tree *tree, const struct member *member)
{
    struct member *next = member ? member->hh.next : tree->members;
    while (next && (!next->ours || task_stat_process_ended(&next->stat)))
        next = next->hh.next;
    return next;
}

int tree_signal(struct tree *tree, int signal)
{
    tree_scan(tree);
    int count = 0;
    for (const struct member *member = NULL; (member = tree_next(tree, member)); count++)
        kill(member->pid, signal);
    return count;
}

void tree_init(struct tree *tree)
{
    *tree = (struct tree){0};
    tree_scan(tree);
    for (struct member *member = tree->members; member; member = member->hh.next)
        member->ours = false;
}

void tree_deinit(struct tree *tree)
{
    while (tree->members)
        forget(tree, tree->members);
}
