#include "record/record.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { SLOT_STEP = 256, ADDRESS_SPACE_SHARE = 64 };

struct record *record;

static void *region; /* outlives a fork, so that the child maps its own record in the same place */
static size_t region_size;
static uint32_t capacity, provided;

static size_t size_with(uint32_t slots)
{
    return sizeof(struct record) + slots * sizeof(struct slot);
}

static uint64_t limit_of(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    SYSCALL(getrlimit, resource, &limit);
    return limit.rlim_cur;
}

/* Past its file size limit the host would get SIGXFSZ, and it needs its address space itself. */
static uint32_t affordable_slots(void)
{
    uint64_t share = MAX(limit_of(RLIMIT_AS) / ADDRESS_SPACE_SHARE, size_with(SLOT_STEP));
    uint64_t bytes = MIN(limit_of(RLIMIT_FSIZE), region ? MIN(share, region_size) : share);
    if (bytes < size_with(1))
        return 0;
    return MIN((bytes - size_with(0)) / sizeof(struct slot), RECORD_SLOTS);
}

static long map_record(int fd)
{
    long failure = SYSCALL(ftruncate, fd, size_with(capacity));
    if (failure)
        return failure;
    SYSCALL(fchmod, fd, 0600);
    SYSCALL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    /* Slots stay inaccessible until needed, or mlockall() would make them all resident. */
    long address = SYSCALL(mmap, region, size_with(capacity), PROT_NONE,
                           MAP_SHARED | (region ? MAP_FIXED : 0), fd, 0);
    if (address < 0)
        return address;
    region = (void *)address;
    region_size = MAX(region_size, size_with(capacity));
    SYSCALL(madvise, region, size_with(capacity), MADV_DONTDUMP);
    return record_provide_slots(1) ? 0 : -ENOMEM;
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

int record_create(void)
{
    capacity = affordable_slots();
    provided = 0;
    if (!capacity)
        return -EFBIG;
    int fd = (int)SYSCALL(memfd_create, RECORD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return fd;
    long failure = map_record(fd);
    if (failure) {
        SYSCALL(close, fd);
        return (int)failure;
    }

    struct record *fresh = region;
    fresh->header = (struct record_header){
        .magic = RECORD_MAGIC,
        .version = RECORD_VERSION,
        .address = (uintptr_t)fresh,
    };
    SYSCALL(prctl, PR_GET_NAME, fresh->header.program);
    copy_maps(fresh->maps);
    STORE(record, fresh);
    return fd;
}

uint32_t record_provide_slots(uint32_t wanted)
{
    wanted = MIN(roundup(wanted, SLOT_STEP), capacity);
    for (uint32_t had; (had = LOAD(provided)) < wanted;) {
        if (SYSCALL(mprotect, region, size_with(wanted), PROT_READ | PROT_WRITE) != 0)
            break;
        CLAIM(provided, had, wanted);
    }
    return LOAD(provided);
}

uint32_t record_slot_count(void)
{
    return LOAD(provided);
}

void record_disown(void)
{
    if (!record)
        return;
    record = NULL;
    /* Not unmapped: the fork may have come from within a hook, which still holds its slot. */
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    SYSCALL(mmap, region, size_with(capacity), PROT_NONE, flags, -1, 0);
    SYSCALL(mprotect, region, size_with(provided), PROT_READ | PROT_WRITE);
}
