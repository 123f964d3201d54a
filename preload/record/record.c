#include "record/record.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

struct record *record;
void *record_parts[RECORD_PARTS];

static unsigned part_count; /* that the file has room for */

static size_t part_size(unsigned part)
{
    return part_offset(part + 1) - part_offset(part);
}

/* Past its file size limit the host would get SIGXFSZ. */
static unsigned affordable_parts(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    SYSCALL(getrlimit, RLIMIT_FSIZE, &limit);
    unsigned count = RECORD_PARTS;
    while (count && part_offset(count) > limit.rlim_cur)
        count--;
    return count;
}

/* The host keeps no descriptor of the file. But given an old size of 0, mremap() maps the same file
 * once more from that address on, so each part can be reached from the last page before it. */
static long map_after(const char *end, size_t size)
{
    long address =
        SYSCALL(mremap, end - RECORD_PAGE_BYTES, 0, RECORD_PAGE_BYTES + size, MREMAP_MAYMOVE);
    if (address < 0)
        return address;
    SYSCALL(munmap, address, RECORD_PAGE_BYTES);
    return address + RECORD_PAGE_BYTES;
}

static void *map_part(unsigned part)
{
    if (!record || part >= part_count)
        return NULL;
    char *previous = LOAD(record_parts[part - 1]);
    if (!previous || LOAD(record_parts[part]))
        return LOAD(record_parts[part]);
    long address = map_after(previous + part_size(part - 1), part_size(part));
    if (address < 0)
        return NULL;
    if (CLAIM(record_parts[part], NULL, (void *)address))
        record->header.parts[part] = address;
    else
        SYSCALL(munmap, address, part_size(part));
    return record_parts[part];
}

static long map_from_file(int fd, unsigned part)
{
    long address = SYSCALL(mmap, NULL, part_size(part), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                           part_offset(part));
    if (address < 0)
        return address;
    SYSCALL(madvise, address, part_size(part), MADV_DONTDUMP);
    record_parts[part] = (void *)address;
    return 0;
}

static long map_record(int fd)
{
    long failure = SYSCALL(ftruncate, fd, part_offset(part_count));
    if (failure)
        return failure;
    SYSCALL(fchmod, fd, 0600);
    SYSCALL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    failure = map_from_file(fd, PART_HEAD) ?: map_from_file(fd, PART_FIRST_SLOTS);
    if (failure)
        return failure;

    /* Emulators such as Valgrind lack that use of mremap(), so there it is now or never. */
    bool can_grow = map_after((char *)record_parts[PART_HEAD] + part_size(PART_HEAD), 0) >= 0;
    for (unsigned part = 0; !can_grow && part < part_count; part++)
        if (!record_parts[part])
            map_from_file(fd, part);
    return 0;
}

static void copy_maps(char *text)
{
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    long size = 0, got;
    while ((got = SYSCALL(read, fd, text + size, RECORD_MAPS_BYTES - 1 - size)) > 0)
        size += got;
    while (size > 0 && text[size - 1] != '\n')
        text[--size] = '\0';
    SYSCALL(close, fd);
}

/* The host never calls this. */
static _Noreturn void restart_wait(void **restart)
{
    __builtin_longjmp(restart, 1);
}

int record_create(void)
{
    part_count = affordable_parts();
    if (part_count <= PART_FIRST_SLOTS)
        return -EFBIG;
    int fd = (int)SYSCALL(memfd_create, RECORD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return fd;
    long failure = map_record(fd);
    if (failure) {
        SYSCALL(close, fd);
        return (int)failure;
    }

    struct record *fresh = record_parts[PART_HEAD];
    fresh->header = (struct record_header){
        .magic = RECORD_MAGIC,
        .version = RECORD_VERSION,
        .address = (uintptr_t)fresh,
        .restart_wait = (uintptr_t)restart_wait,
    };
    for (unsigned part = 0; part < part_count; part++)
        fresh->header.parts[part] = (uintptr_t)record_parts[part];
    SYSCALL(prctl, PR_GET_NAME, fresh->header.program);
    copy_maps(fresh->maps);
    STORE(record, fresh);
    return fd;
}

uint32_t record_provide_slots(uint32_t wanted)
{
    uint32_t count = 0;
    for (unsigned part = PART_FIRST_SLOTS; part < RECORD_PARTS; part++, count += SLOTS_A_PART)
        if (!LOAD(record_parts[part]) && (count >= wanted || !map_part(part)))
            break;
    return count;
}

void record_provide_tasks(void)
{
    map_part(PART_TASKS);
}

void record_provide_all(void)
{
    record_provide_tasks();
    record_provide_slots(RECORD_SLOTS);
}

void record_disown(void)
{
    record = NULL;
    for (unsigned part = 0; part < RECORD_PARTS; part++) {
        char *start = record_parts[part];
        if (!start)
            continue;
        /* Not unmapped: the fork may have come from within a hook, which still holds its slot. */
        SYSCALL(mmap, start, part_size(part), PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
        record_parts[part] = NULL;
    }
}
