#include "capture/target/live/open_files.h"

#include "base/clock.h"
#include "base/id_table.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/task_stat.h"
#include "capture/target/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum {
    MOST_RELATIVES = 1 << 15,
    /* What is known of the whole machine may be this much older than was asked for. */
    MACHINE_GRACE_US = 1000000,
};

struct known_files {
    UT_array files, children;
    int64_t files_us, children_us;
};

static struct id_table known; /* by pid */

bool listing_serves(int64_t read_us, size_t entries, int64_t since_us)
{
    enum { MANY = 1000, LIFE_PER_ENTRY_US = 100, LONGEST_LIFE_US = 2000000 };
    int64_t life = entries < MANY ? 0 : MIN((int64_t)entries * LIFE_PER_ENTRY_US, LONGEST_LIFE_US);
    return read_us && read_us + life >= since_us;
}

static struct known_files *known_of(pid_t pid)
{
    static const UT_icd file_icd = {.sz = sizeof(struct open_file)};
    struct known_files *process = ID_TABLE_GET(&known, pid, struct known_files);
    if (!process->files.icd.sz) {
        utarray_init(&process->files, &file_icd);
        utarray_init(&process->children, &ut_int_icd);
    }
    return process;
}

static void release(void *entry)
{
    struct known_files *process = entry;
    utarray_done(&process->files);
    utarray_done(&process->children);
}

void open_files_sweep(void)
{
    id_table_sweep(&known, release);
}

static DIR *open_folder(pid_t pid, const char *name)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return opendir(path);
}

static bool parse_link(const char *link, struct open_file *file)
{
    static const char *const prefixes[] = {[FILE_SOCKET] = "socket:[",
                                           [FILE_PIPE] = "pipe:[",
                                           [FILE_EPOLL] = "anon_inode:[eventpoll",
                                           [FILE_NAMED] = "/"};
    for (file->type = 0; file->type < COUNT_OF(prefixes); file->type++) {
        size_t length = strlen(prefixes[file->type]);
        if (strncmp(link, prefixes[file->type], length) == 0) {
            file->inode = file->type <= FILE_PIPE ? strtoull(link + length, NULL, 10) : 0;
            return true;
        }
    }
    return false;
}

static int by_type_and_inode(const void *left, const void *right)
{
    const struct open_file *a = left, *b = right;
    return (int)a->type - (int)b->type ?: (a->inode > b->inode) - (a->inode < b->inode);
}

static void list_files(pid_t pid, UT_array *files)
{
    utarray_clear(files);
    DIR *fds = open_folder(pid, "fd");
    if (!fds)
        return;
    for (const struct dirent *entry; (entry = readdir(fds));) {
        char link[32] = "";
        struct open_file file = {.fd = (int)strtol(entry->d_name, NULL, 10)};
        if (entry->d_type != DT_DIR &&
            readlinkat(dirfd(fds), entry->d_name, link, sizeof link - 1) > 0 &&
            parse_link(link, &file))
            utarray_push_back(files, &file);
    }
    closedir(fds);
    if (utarray_len(files))
        utarray_sort(files, by_type_and_inode);
}

/* The index of the first that does not sort before `key`. */
static size_t lower_bound(struct open_files files, struct open_file key)
{
    size_t low = 0;
    for (size_t high = files.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (by_type_and_inode(&files.files[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct open_files slice(struct open_files files, struct open_file from, struct open_file to)
{
    size_t first = lower_bound(files, from), count = lower_bound(files, to) - first;
    return (struct open_files){count ? files.files + first : NULL, count};
}

struct open_files open_files_of(pid_t pid, enum file_type type, int64_t since_us)
{
    struct known_files *process = known_of(pid);
    if (!listing_serves(process->files_us, utarray_len(&process->files), since_us)) {
        list_files(pid, &process->files);
        process->files_us = MAX(monotonic_us(), since_us);
    }
    struct open_files all = {utarray_front(&process->files), utarray_len(&process->files)};
    return slice(all, (struct open_file){.type = type}, (struct open_file){.type = type + 1});
}

static struct open_files with_inode(struct open_files files, uint64_t inode)
{
    if (!files.files)
        return (struct open_files){0};
    enum file_type type = files.files->type;
    return slice(files, (struct open_file){type, .inode = inode},
                 (struct open_file){type, .inode = inode + 1});
}

const struct open_file *open_files_find(struct open_files files, uint64_t inode)
{
    return with_inode(files, inode).files;
}

static void list_children(pid_t pid, UT_array *children)
{
    utarray_clear(children);
    DIR *tasks = open_folder(pid, "task");
    if (!tasks)
        return;
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        char name[sizeof entry->d_name + sizeof "/children"];
        snprintf(name, sizeof name, "%s/children", entry->d_name);
        SCOPED_FD int fd = openat(dirfd(tasks), name, O_RDONLY | O_CLOEXEC);
        SCOPED_FREE char *text = fd < 0 ? NULL : read_whole(fd);
        char *rest = text;
        for (pid_t child; rest && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            utarray_push_back(children, &child);
    }
    closedir(tasks);
}

void family_children(pid_t pid, int64_t since_us, UT_array *pids)
{
    struct known_files *process = known_of(pid);
    if (!listing_serves(process->children_us, 0, since_us)) {
        list_children(pid, &process->children);
        process->children_us = MAX(monotonic_us(), since_us);
    }
    utarray_concat(pids, &process->children);
}

void family_of(pid_t pid, int64_t since_us, UT_array *pids)
{
    size_t next = utarray_len(pids);
    utarray_push_back(pids, &pid);
    for (; next < MIN(utarray_len(pids), MOST_RELATIVES); next++)
        family_children(((const pid_t *)pids->d)[next], since_us, pids);
}

void machine_processes(UT_array *pids)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            utarray_push_back(pids, &pid);
    }
    closedir(proc);
}

static bool holds_a_lock(pid_t pid, int fd)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", pid, fd);
    SCOPED_FD int info = open(path, O_RDONLY | O_CLOEXEC);
    SCOPED_FREE char *text = read_whole(info);
    return text && strstr(text, "\nlock:");
}

static bool is_sought(pid_t pid, int fd, const struct sought_file *file)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    struct statx named; /* from the cache, since the file's server may be what hangs */
    if (file->type == FILE_NAMED &&
        (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &named) != 0 ||
         named.stx_ino != file->inode ||
         makedev(named.stx_dev_major, named.stx_dev_minor) != file->device))
        return false;
    struct stat link; /* whose mode tells how the file was opened */
    if (file->access && (lstat(path, &link) != 0 || !(link.st_mode & file->access)))
        return false;
    return !file->is_locked || holds_a_lock(pid, fd);
}

bool process_holds(pid_t pid, const struct sought_file *file, int64_t since_us)
{
    struct open_files files = open_files_of(pid, file->type, since_us);
    if (file->type != FILE_NAMED)
        files = with_inode(files, file->inode);
    FOR_EACH(each, files.files, files.count)
        if (file->type == FILE_SOCKET || is_sought(pid, each->fd, file))
            return true;
    return false;
}

static pid_t parent_of(pid_t pid)
{
    struct task_stat stat;
    return task_stat_read(pid, &stat) ? stat.parent : 0;
}

bool open_files_holders_among(pid_t head, const struct sought_file *file, int64_t since_us,
                              UT_array *pids)
{
    SCOPED_PIDS(candidates);
    if (head)
        family_of(head, since_us, &candidates);
    else
        machine_processes(&candidates);
    size_t before = utarray_len(pids);
    for (const pid_t *pid = NULL; (pid = utarray_next(&candidates, pid));)
        if (process_holds(*pid, file, since_us))
            utarray_push_back(pids, pid);
    return utarray_len(pids) > before;
}

void open_files_holders(const struct sought_file *file, pid_t near, int64_t since_us,
                        UT_array *pids)
{
    pid_t head = near, parent;
    for (int steps = 0; (parent = parent_of(head)) && process_holds(parent, file, since_us) &&
                        steps < MOST_RELATIVES;
         steps++)
        head = parent;
    /* The family of process 1 is the whole machine. */
    if (!open_files_holders_among(head, file, since_us, pids) &&
        !(parent > 1 && open_files_holders_among(parent, file, since_us, pids)))
        open_files_holders_among(0, file, since_us - MACHINE_GRACE_US, pids);
}

static int ascending(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

pid_t *pids_keep(struct arena *arena, UT_array *pids, size_t *count)
{
    pid_t *kept = ARENA_ARRAY(arena, pid_t, utarray_len(pids));
    if (utarray_len(pids))
        utarray_sort(pids, ascending);
    *count = 0;
    for (const pid_t *pid = NULL; (pid = utarray_next(pids, pid));)
        if (!*count || kept[*count - 1] != *pid)
            kept[(*count)++] = *pid;
    return kept;
}
