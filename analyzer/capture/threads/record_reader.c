#include "capture/threads/record_reader.h"

#include "base/macros.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct reader {
    struct record *mapped; /* or NULL: then `target` has it, where the header says */
    struct target *target;
    size_t size;
    struct record_header header;
};

#define LARGEST_RECORD (sizeof(struct record) + RECORD_SLOTS * sizeof(struct slot))

/* No read spans two parts. */
static bool read_from_target(struct reader *reader, size_t offset, void *buffer, size_t size)
{
    unsigned part = 0;
    while (part + 1 < RECORD_PARTS && part_offset(part + 1) <= offset)
        part++;
    uint64_t start = reader->header.parts[part];
    return start && target_read(reader->target, start + offset - part_offset(part), buffer, size);
}

void reader_copy(struct reader *reader, size_t offset, void *buffer, size_t size)
{
    bool within = offset <= reader->size && size <= reader->size - offset;
    if (within && reader->mapped)
        memcpy(buffer, (const char *)reader->mapped + offset, size);
    else if (!within || !read_from_target(reader, offset, buffer, size))
        memset(buffer, 0, size);
}

/* The last sound header is kept, since a host may end between any two reads. */
bool reader_refresh(struct reader *reader)
{
    struct record_header header;
    READ_RECORD(reader, header, &header);
    if (header.magic != RECORD_MAGIC || header.version != RECORD_VERSION)
        return false;
    size_t room = (reader->size - sizeof(struct record)) / sizeof(struct slot);
    header.slots_used = MIN(header.slots_used, room);
    header.program[sizeof header.program - 1] = '\0';
    reader->header = header;
    return true;
}

const struct record_header *reader_header(const struct reader *reader)
{
    return &reader->header;
}

static struct reader *open_reader(struct reader model, struct error *error)
{
    struct reader *reader = xmemdup(&model, sizeof model, sizeof model);
    if (reader_refresh(reader))
        return reader;
    reader_close(reader);
    fail(error, "its record is damaged, or from another version of libpoolwatch.so");
    return NULL;
}

struct reader *reader_map(int fd, struct error *error)
{
    /* A file that could shrink would let the host end the watcher with SIGBUS. */
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) != 0 ||
        (size_t)status.st_size < sizeof(struct record) || (size_t)status.st_size > LARGEST_RECORD) {
        fail(error, "what it sent is not a record");
        return NULL;
    }
    void *mapped = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        fail(error, "cannot map its record: %m");
        return NULL;
    }
    return open_reader((struct reader){.mapped = mapped, .size = status.st_size}, error);
}

struct reader *reader_find(struct target *target)
{
    size_t count;
    const struct mapping *mappings = target_mappings(target, &count);
    FOR_EACH(mapping, mappings, count)
        if (!mapping->file_offset && strcmp(mapping->path, "/memfd:" RECORD_NAME) == 0)
            return open_reader((struct reader){.target = target,
                                               .size = LARGEST_RECORD,
                                               .header.parts = {mapping->start}},
                               NULL);
    return NULL;
}

void reader_close(struct reader *reader)
{
    if (reader && reader->mapped)
        munmap(reader->mapped, reader->size);
    free(reader);
}

void reader_free_latch(struct reader *reader, int latch)
{
    reader->header.latch_states[latch] = LATCH_FREE;
    if (reader->mapped)
        __atomic_store_n(&reader->mapped->header.latch_states[latch], LATCH_FREE, __ATOMIC_RELEASE);
}
