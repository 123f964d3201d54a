/* The lower level of a target, which only unwinding and the dry run need. */
#pragma once

#include "capture/target/architecture.h"
#include "capture/target/target.h"

#define VDSO_PATH "[vdso]"

/* As many bytes as can be read from `address` on. */
size_t target_read_some(struct target *target, uint64_t address, void *buffer, size_t size);

struct memory_map {
    struct mapping *mappings; /* by ascending address */
    size_t count;
    uint64_t files; /* changes when the set of mapped files does */
    char *text;     /* that the paths point into */
};

/* The newest map. With `reread`, it is read again unless that was done a moment ago, which ends the
 * life of the last result but not of what target_mappings() has handed out. */
const struct memory_map *target_memory_map(struct target *target, bool reread);
const struct mapping *memory_map_find(const struct memory_map *map, uint64_t address);
/* The mapping of the start of the same file, or NULL. */
const struct mapping *memory_map_file_start(const struct memory_map *map,
                                            const struct mapping *mapping);

/* The very file that is mapped, even if it was deleted or replaced; or -1. A core file cannot tell
 * files apart, so there it is the file now at that path. */
int target_open_mapped(struct target *target, const struct mapping *mapping);
/* A core leaves out what the mapped files hold. This reads it when they are no longer in place. */
typedef size_t file_reader(void *context, uint64_t address, void *buffer, size_t size);
/* NULL takes it away again. */
void target_set_file_reader(struct target *target, file_reader *reader, void *context);
/* A regular file on this machine, by a path of the user's own choice; or -1. */
int open_regular_file(const char *path);

/* True if the mapping is of the program itself, rather than of a library. */
bool target_is_program(const struct target *target, const struct mapping *mapping);

/* All registers of a thread, and as much of its stack as could change while it is unwound. */
struct capture {
    struct registers registers;
    uint64_t thread_pointer;
    uint64_t stack_address;
    uint8_t *stack; /* for the caller to free */
    size_t stack_size;
    bool was_stopped; /* for this, and so has woken */
};

/* Works in a core file. In a live process it needs the ptrace option, and disturbs the thread. */
bool target_capture_thread(struct target *target, pid_t tid, struct capture *capture);
/* Of an inspected thread that is still in the same wait. A live one is read through BPF where
 * that is allowed, and else needs the ptrace option. */
bool target_capture_sleeper(struct target *target, const struct thread *thread,
                            struct capture *capture);
/* Whether that can work at all. */
bool target_shows_registers(struct target *target);
/* The address that a thread gave to set_robust_list(2); 0 if unknown. */
uint64_t target_robust_list(struct target *target, pid_t tid);

/* How a descriptor behaves when it is read, and what a pipe holds. Nothing is consumed. */
struct descriptor_state {
    bool nonblocking, semaphore;
    size_t size; /* of what was copied to `buffer` */
};

struct descriptor_state target_peek_fd(struct target *target, int fd, void *buffer, size_t size);

struct epoll_watch {
    int fd;
    uint32_t events;
    uint64_t data;
};

/* The members of an epoll set, as many as fit. Returns the count. */
size_t target_epoll_watches(struct target *target, int fd, struct epoll_watch *watches,
                            size_t capacity);

/* Whether the process has a handler for a signal that another process or a timer may send. */
bool target_catches_signals(struct target *target);
