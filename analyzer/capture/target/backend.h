/* What each kind of target provides. It embeds `struct target` as its first member. */
#pragma once

#include "base/id_table.h"
#include "capture/target/raw.h"

/* Only `close` is required. */
struct target_backend {
    /* It may stop early, and is then asked for the rest, until it gives nothing. */
    size_t (*read)(struct target *target, uint64_t address, void *buffer, size_t size);
    struct memory_map *(*read_map)(struct target *target);
    bool (*list_threads)(struct target *target, struct snapshot *snapshot, struct error *error);
    bool (*inspect_thread)(struct target *target, struct arena *arena, struct thread *thread);
    bool (*time_thread)(struct target *target, struct thread *thread);
    bool (*capture_thread)(struct target *target, pid_t tid, struct capture *capture);
    bool (*capture_sleeper)(struct target *target, const struct thread *thread,
                            struct capture *capture);
    bool (*shows_registers)(struct target *target); /* true if left out */
    uid_t (*user)(struct target *target);
    uint64_t (*robust_list)(struct target *target, pid_t tid);
    struct descriptor_state (*peek_fd)(struct target *target, int fd, void *buffer, size_t size);
    size_t (*epoll_watches)(struct target *target, int fd, struct epoll_watch *watches,
                            size_t capacity);
    bool (*catches_signals)(struct target *target);
    int (*open_file)(struct target *target, const char *path);
    int (*open_mapped)(struct target *target, const struct mapping *mapping);
    bool (*describe_fd)(struct target *target, int fd, struct descriptor *descriptor);
    void (*close)(struct target *target);
};

enum { THREAD_NAME_BYTES = 16 };

struct target {
    const struct target_backend *backend;
    bool live;
    pid_t pid, inner_pid;
    char program[256];
    uint64_t program_address; /* its entry point, or else any address in it; 0 if unknown */
    /* Often one and the same. The published map changes only in target_refresh_mappings(). */
    struct memory_map *newest, *published;
    bool refreshed; /* ever */
    int64_t reread_after_us;
    struct id_table absences; /* of target_note_absence(), since the map was read */
    bool has_misread;
    int64_t patience_us;
    file_reader *read_file;
    void *read_file_context;
};

/* The host has no page at `address`, and the map shows no file there, so a read gave zeroes or
 * nothing. That was wrong if a file has been mapped there since the map was read. */
void target_note_absence(struct target *target, uint64_t address);

/* Takes over `text`, which is as in /proc/PID/maps. Lines that make no sense are left out. */
struct memory_map *memory_map_parse(char *text);
/* Takes over both. Sorts the mappings, and leaves out the empty and the overlapping. */
struct memory_map *memory_map_new(struct mapping *mappings, size_t count, char *text);
void memory_map_free(struct memory_map *map);
void drop_deleted_mark(char *path);

/* Gives the snapshot `count` threads, to be filled in with their ids. */
struct thread *threads_allocate(struct snapshot *snapshot, size_t count);
