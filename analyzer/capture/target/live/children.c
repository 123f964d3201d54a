#include "capture/target/children.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/live/sockets.h"

#include <dirent.h>

/* A look must stay cheap beside a tree of any size. A build has a running task within so many. */
enum { MOST_TASKS = 256 };

static bool any_runs(const char *children, int *tasks_left);

static bool task_or_child_runs(pid_t pid, pid_t tid, int *tasks_left)
{
    struct task_stat stat;
    if (task_stat_read(tid, &stat) && stat.state == 'R')
        return true;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, tid);
    SCOPED_FILE FILE *file = fopen(path, "re");
    SCOPED_FREE char *children = NULL;
    size_t size = 0;
    return file && getline(&children, &size, file) > 0 && any_runs(children, tasks_left);
}

static bool process_runs(pid_t pid, int *tasks_left)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return false;
    bool runs = false;
    for (const struct dirent *entry; !runs && *tasks_left > 0 && (entry = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        *tasks_left -= tid > 0;
        runs = tid > 0 && task_or_child_runs(pid, tid, tasks_left);
    }
    closedir(tasks);
    return runs;
}

/* `children` is a list of process ids, parted by spaces. */
static bool any_runs(const char *children, int *tasks_left)
{
    char *rest;
    for (pid_t pid; *tasks_left > 0 && (pid = (pid_t)strtol(children, &rest, 10)) > 0;
         children = rest)
        if (process_runs(pid, tasks_left))
            return true;
    return false;
}

enum children target_children(struct target *target, pid_t tid)
{
    char children[STATUS_BYTES];
    if (!target_is_live(target) ||
        !proc_read(live_of(target), tid, "children", children, sizeof children) || !*children)
        return CHILDREN_NONE;
    int tasks_left = MOST_TASKS;
    return any_runs(children, &tasks_left) ? CHILDREN_RUNNING : CHILDREN_WAITING;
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
        SCOPED_FREE char *status = proc_read_status(*each);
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
