/* Which files a process has open, and so which processes have a given file open. One memory serves
 * all the processes that are watched.
 *
 * A function that takes `since_us` reads again what was last read before that time. So what it has
 * returned stays valid for as long as no call is given a later time. */
#pragma once

#include "base/arena.h"
#include "capture/target/machine.h"

enum file_type { FILE_SOCKET, FILE_PIPE, FILE_EPOLL, FILE_NAMED };

struct open_file {
    enum file_type type;
    int fd;
    uint64_t inode; /* of a socket or a pipe */
};

struct open_files {
    const struct open_file *files; /* by type, then inode */
    size_t count;
};

/* A list of thousands is dear to read, so it serves for longer: 0.1 ms for each entry, which is
 * some fifty times what the entry took. */
bool listing_serves(int64_t read_us, size_t entries, int64_t since_us);

/* Those of one type. There are none if the process may not be read. */
struct open_files open_files_of(pid_t pid, enum file_type type, int64_t since_us);
/* The first descriptor for that socket or pipe, or NULL. */
const struct open_file *open_files_find(struct open_files files, uint64_t inode);

/* Each appends pids. A family is a process and its descendants. */
void family_children(pid_t pid, int64_t since_us, UT_array *pids);
void family_of(pid_t pid, int64_t since_us, UT_array *pids);

/* Copies them to the arena in order, and each once. */
pid_t *pids_keep(struct arena *arena, UT_array *pids, size_t *count);

struct sought_file {
    enum file_type type;
    uint64_t inode;
    dev_t device;   /* of a named file */
    mode_t access;  /* S_IRUSR or S_IWUSR for one end of a pipe; else 0 */
    bool is_locked; /* through that descriptor */
};

bool process_holds(pid_t pid, const struct sought_file *file, int64_t since_us);
/* Appends those in the family of `head`, or for 0 on the whole machine. False if there is none. */
bool open_files_holders_among(pid_t head, const struct sought_file *file, int64_t since_us,
                              UT_array *pids);
/* Appends the holders that are nearest to `near`: those in its family, or else in its parent's, or
 * else on the whole machine. Where an ancestor has handed the file down, its family counts too. */
void open_files_holders(const struct sought_file *file, pid_t near, int64_t since_us,
                        UT_array *pids);

/* Forgets the processes that have not been asked about since the last call. */
void open_files_sweep(void);
