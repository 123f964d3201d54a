#include "base/clock.h"
#include "base/macros.h"
#include "capture/target/backend.h"

#include <fnmatch.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>

/* Unwinding may spend one part in this many of the time on reading the map again. */
enum { REREAD_SHARE = 50 };

void target_close(struct target *target)
{
    if (!target)
        return;
    if (target->newest != target->published)
        memory_map_free(target->newest);
    memory_map_free(target->published);
    id_table_clear(&target->absences, NULL);
    target->backend->close(target);
}

pid_t target_pid(const struct target *target)
{
    return target->pid;
}

pid_t target_inner_pid(const struct target *target)
{
    return target->inner_pid;
}

const char *target_program(const struct target *target)
{
    return target->program;
}

uint64_t target_entry(const struct target *target)
{
    return target->program_address;
}

uid_t target_user(struct target *target)
{
    return target->backend->user ? target->backend->user(target) : USER_NOBODY;
}

bool target_is_live(const struct target *target)
{
    return target->live;
}

bool target_is_core(const struct target *target)
{
    return !target->live && target->backend->read;
}

size_t target_read_some(struct target *target, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    address = plain_address(address);
    for (size_t got = 1; target->backend->read && got && done < size; done += got)
        got = target->backend->read(target, address + done, (char *)buffer + done, size - done);
    return done;
}

bool target_read(struct target *target, uint64_t address, void *buffer, size_t size)
{
    return target_read_some(target, address, buffer, size) == size;
}

bool target_read_text(struct target *target, uint64_t address, char *buffer, size_t size)
{
    if (!size)
        return false;
    size_t length = target_read_some(target, address, buffer, size - 1);
    buffer[length] = '\0';
    return length == size - 1 || strlen(buffer) < length;
}

struct thread *threads_allocate(struct snapshot *snapshot, size_t count)
{
    snapshot->threads = ARENA_ARRAY(&snapshot->arena, struct thread, count);
    snapshot->thread_count = count;
    FOR_EACH(thread, snapshot->threads, count)
        thread->wait.fd = -1;
    return snapshot->threads;
}

static int by_inner_tid(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    return (a->inner_tid > b->inner_tid) - (a->inner_tid < b->inner_tid);
}

bool target_list_threads(struct target *target, struct snapshot *snapshot, struct error *error)
{
    if (!target->backend->list_threads)
        threads_allocate(snapshot, 0);
    else if (!target->backend->list_threads(target, snapshot, error))
        return false;
    qsort(snapshot->threads, snapshot->thread_count, sizeof *snapshot->threads, by_inner_tid);
    return true;
}

bool target_inspect_thread(struct target *target, struct arena *arena, struct thread *thread)
{
    return target->backend->inspect_thread &&
           target->backend->inspect_thread(target, arena, thread);
}

bool target_time_thread(struct target *target, struct thread *thread)
{
    return target->backend->time_thread && target->backend->time_thread(target, thread);
}

bool target_capture_thread(struct target *target, pid_t tid, struct capture *capture)
{
    *capture = (struct capture){0};
    return target->backend->capture_thread && target->backend->capture_thread(target, tid, capture);
}

bool target_capture_sleeper(struct target *target, const struct thread *thread,
                            struct capture *capture)
{
    *capture = (struct capture){0};
    return target->backend->capture_sleeper
               ? target->backend->capture_sleeper(target, thread, capture)
               : target_capture_thread(target, thread->tid, capture);
}

bool target_shows_registers(struct target *target)
{
    return !target->backend->shows_registers || target->backend->shows_registers(target);
}

uint64_t target_robust_list(struct target *target, pid_t tid)
{
    return target->backend->robust_list ? target->backend->robust_list(target, tid) : 0;
}

struct descriptor_state target_peek_fd(struct target *target, int fd, void *buffer, size_t size)
{
    return target->backend->peek_fd ? target->backend->peek_fd(target, fd, buffer, size)
                                    : (struct descriptor_state){0};
}

size_t target_epoll_watches(struct target *target, int fd, struct epoll_watch *watches,
                            size_t capacity)
{
    return target->backend->epoll_watches
               ? target->backend->epoll_watches(target, fd, watches, capacity)
               : 0;
}

bool target_catches_signals(struct target *target)
{
    return target->backend->catches_signals && target->backend->catches_signals(target);
}

void target_note_absence(struct target *target, uint64_t address)
{
    *ID_TABLE_GET(&target->absences, address / PAGE_BYTES, uint64_t) = address;
}

static void check_absences(struct target *target)
{
    ID_TABLE_FOR_EACH(uint64_t, address, &target->absences) {
        const struct mapping *mapping = memory_map_find(target->newest, *address);
        target->has_misread |= mapping && *mapping->path;
    }
    id_table_clear(&target->absences, NULL);
}

bool target_may_have_misread(const struct target *target)
{
    return target->has_misread || id_table_count(&target->absences);
}

bool target_take_misreading(struct target *target)
{
    bool has_misread = target->has_misread;
    target->has_misread = false;
    return has_misread;
}

/* A process that has ended keeps the last map that it had. */
static void read_map(struct target *target)
{
    int64_t began = monotonic_us();
    struct memory_map *map = target->backend->read_map ? target->backend->read_map(target) : NULL;
    target->reread_after_us = began + (monotonic_us() - began) * REREAD_SHARE;
    if (!map && target->newest)
        return;
    if (target->newest != target->published)
        memory_map_free(target->newest);
    target->newest = map ? map : memory_map_parse(xstrdup(""));
    if (!target->published)
        target->published = target->newest;
    check_absences(target);
}

const struct memory_map *target_memory_map(struct target *target, bool reread)
{
    if (!target->newest || (reread && monotonic_us() >= target->reread_after_us))
        read_map(target);
    return target->newest;
}

const struct mapping *target_mappings(struct target *target, size_t *count)
{
    target_memory_map(target, false);
    *count = target->published->count;
    return target->published->mappings;
}

bool target_refresh_mappings(struct target *target)
{
    bool first = !target->refreshed;
    target->refreshed = true;
    /* The first call often follows the first use, and a map of many threads is slow to read. */
    if (!first || !target->newest || monotonic_us() >= target->reread_after_us)
        read_map(target);
    if (target->newest->files == target->published->files)
        return first;
    memory_map_free(target->published);
    target->published = target->newest;
    return true;
}

const struct mapping *target_find_mapping(struct target *target, const char *glob)
{
    size_t count;
    const struct mapping *mappings = target_mappings(target, &count);
    FOR_EACH(mapping, mappings, count)
        if (*mapping->path == '/' && fnmatch(glob, lbasename(mapping->path), 0) == 0)
            return mapping;
    return NULL;
}

bool target_is_program(const struct target *target, const struct mapping *mapping)
{
    const struct mapping *program = memory_map_find(target->newest, target->program_address);
    if (program)
        return strcmp(program->path, mapping->path) == 0;
    return !strstr(lbasename(mapping->path), ".so") && *mapping->path == '/';
}

int target_open_mapped(struct target *target, const struct mapping *mapping)
{
    return *mapping->path == '/' ? target->backend->open_mapped(target, mapping) : -1;
}

void target_set_file_reader(struct target *target, file_reader *reader, void *context)
{
    target->read_file = reader;
    target->read_file_context = context;
}

/* The path of a mapped file means that file, whatever has taken its place since. */
int target_open_file(struct target *target, const char *path)
{
    const struct memory_map *map = target_memory_map(target, false);
    FOR_EACH(mapping, map->mappings, map->count)
        if (strcmp(mapping->path, path) == 0)
            return target_open_mapped(target, mapping);
    return target->backend->open_file ? target->backend->open_file(target, path) : -1;
}

bool target_describe_fd(struct target *target, int fd, struct descriptor *descriptor)
{
    *descriptor = (struct descriptor){.pending = -1, .own_listener = -1, .accepted_from = -1};
    return fd >= 0 && target->backend->describe_fd &&
           target->backend->describe_fd(target, fd, descriptor);
}
