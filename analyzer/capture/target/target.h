/* A process to look at: live, in a core file, or gone but for its memory map. Reading one never
 * changes it, and all that it yields is untrusted. */
#pragma once

#include "base/as_user.h"
#include "base/error.h"
#include "facts/snapshot.h"

struct target;

struct live_access {
    /* /proc/PID/mem and /proc/PID/maps as the host opened them, or -1. They keep working when the
     * host turns non-dumpable, and the target takes them over. With them, being refused the rest
     * of /proc is no error. */
    int mem_fd, maps_fd;
    bool ptrace; /* a thread may be stopped for a moment, for its registers */
};

struct target *target_open_live(pid_t pid, struct live_access access, struct error *error);
struct target *target_open_core(const char *path, struct error *error);
/* No threads and no memory, only the files that `maps`, as in /proc/PID/maps, names. */
struct target *target_open_remains(pid_t pid, const char *maps, struct error *error);
void target_close(struct target *target);

pid_t target_pid(const struct target *target);
pid_t target_inner_pid(const struct target *target); /* in its own PID namespace */
const char *target_program(const struct target *target);
uint64_t target_entry(const struct target *target); /* where its program starts; 0 if unknown */
uid_t target_user(struct target *target); /* whose files it may read; USER_NOBODY if unknown */
bool target_is_live(const struct target *target);
bool target_is_core(const struct target *target);

/* All of the bytes, or false. */
bool target_read(struct target *target, uint64_t address, void *buffer, size_t size);
/* At most `size` - 1 bytes, always terminated. */
bool target_read_text(struct target *target, uint64_t address, char *buffer, size_t size);

/* Sets snapshot->threads: both tids, with `wait.fd` -1 and all else zero. Where it is cheaper to
 * inspect them all at once, they come inspected. */
bool target_list_threads(struct target *target, struct snapshot *snapshot, struct error *error);
/* Sets `kernel`, as far as permitted, and `name` if given an arena. False if the thread is gone. */
bool target_inspect_thread(struct target *target, struct arena *arena, struct thread *thread);
/* The cheapest sign of life: only the times and `wakeups` in `kernel`. */
bool target_time_thread(struct target *target, struct thread *thread);

/* Only a thread at rest can be read, and on a busy machine a poller spends much of its time in line
 * for a CPU. This inspects the thread again until it waits: anywhere, or else in the same call as
 * `wanted`. False if it is gone, computes or has settled elsewhere, or if the patience has been
 * used up, which all such waits share. */
bool target_await_rest(struct target *target, struct thread *thread,
                       const struct kernel_state *wanted);
void target_set_patience(struct target *target, int64_t patience_us);

struct mapping {
    uint64_t start, end, file_offset;
    bool executable, read_only;
    bool shared;         /* with other processes; a core does not say */
    bool is_reserved;    /* it may not even be read; nor does a core say this */
    bool is_first_stack; /* nor this */
    const char *path;    /* "" if anonymous; without " (deleted)" */
    uint64_t inode;      /* 0 if unknown */
    dev_t device;
};

/* By ascending address; valid until the next target_refresh_mappings() that returns true. */
const struct mapping *target_mappings(struct target *target, size_t *count);
/* Reads the map again. True the first time, and if the set of mapped files changed. */
bool target_refresh_mappings(struct target *target);
/* A page that the host has not touched is read from its file. If that file is newer than the map,
 * the read fails or gives zeroes, which shows only when the map is read again. */
bool target_may_have_misread(const struct target *target);
/* Whether that has shown since the last call. What was learned from memory may then be wrong. */
bool target_take_misreading(struct target *target);
/* The first mapping of a file whose base name matches the glob, or NULL. */
const struct mapping *target_find_mapping(struct target *target, const char *glob);

/* Opens a regular file to read, by the path that the target knows it under. -1 on failure. */
int target_open_file(struct target *target, const char *path);

enum descriptor_kind {
    DESCRIPTOR_OTHER,
    DESCRIPTOR_FILE,
    DESCRIPTOR_PIPE, /* or FIFO */
    DESCRIPTOR_EVENTFD,
    DESCRIPTOR_EPOLL,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_LISTENER,
};

struct descriptor {
    enum descriptor_kind kind;
    uint64_t inode;
    char label[256];   /* for people: a path, "pipe", "socket to 127.0.0.1:80" */
    int64_t pending;   /* bytes to read, an eventfd's count, connections to accept; -1 if unknown */
    int own_listener;  /* of a socket connected to this same process: the listening fd; else -1 */
    bool unanswered;   /* with `own_listener`: not accepted yet, or what it sent is still unread */
    int accepted_from; /* of a socket that this process accepted: the listening fd; else -1 */
};

bool target_describe_fd(struct target *target, int fd, struct descriptor *descriptor);
