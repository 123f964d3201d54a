/* Reading a page through /proc/PID/mem faults it in, as if the host had touched it. In a shared
 * mapping the host then keeps a new page, on a slow file system we wait for as long as that likes,
 * and a device may act. So only pages that the host has are read there, which /proc/PID/pagemap
 * tells, and which a device's never are. The others are zeroes, or are read from their file. */
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/live.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>

static size_t read_at(int fd, uint64_t offset, void *buffer, size_t size)
{
    ssize_t got = pread(fd, buffer, size, (off_t)offset);
    return MAX(got, 0);
}

static bool is_anonymous(const struct mapping *mapping)
{
    return mapping && !*mapping->path && !mapping->inode && !mapping->shared;
}

/* The program or a library, whose few mappings lie side by side. */
static bool is_of_code(const struct memory_map *map, const struct mapping *mapping)
{
    const struct mapping *piece = memory_map_file_start(map, mapping);
    for (; piece && piece < map->mappings + map->count && piece->inode == mapping->inode; piece++)
        if (piece->executable)
            return !mapping->shared;
    return false;
}

static bool is_remote_type(const char *type)
{
    static const char *const starts[] = {"fuse", "virtiofs", "nfs", "cifs",  "smb",
                                         "9p",   "ceph",     "afs", "lustre"};
    FOR_EACH(start, starts, COUNT_OF(starts))
        if (strncmp(type, *start, strlen(*start)) == 0)
            return true;
    return false;
}

/* Whether a daemon or a server would have to answer. Even statfs() would ask it. */
static bool is_remote(struct live *live, dev_t device)
{
    bool *answer = id_table_find(&live->remote_devices, device);
    if (answer)
        return *answer;
    SCOPED_FD int fd = proc_open(live, "mountinfo", O_RDONLY);
    SCOPED_FREE char *mounts = read_whole(fd);
    if (!mounts)
        return true;
    char number[32]; /* "id parent major:minor root ... - type ..." */
    snprintf(number, sizeof number, " %u:%u /", major(device), minor(device));
    const char *mount = strstr(mounts, number), *type = mount ? strstr(mount, " - ") : NULL;
    answer = ID_TABLE_GET(&live->remote_devices, device, bool);
    return *answer = type && is_remote_type(type + strlen(" - "));
}

/* It has no file, but every process has the same one. */
static size_t read_own_vdso(uint64_t offset, void *buffer, size_t size)
{
    SCOPED_FD int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    return read_at(fd, getauxval(AT_SYSINFO_EHDR) + offset, buffer, size);
}

/* Code is read wherever it lies, since nothing can be unwound without it. If its file has been
 * replaced, only the host can still get at it. */
static size_t read_from_file(struct live *live, const struct mapping *mapping, uint64_t address,
                             void *buffer, size_t size)
{
    if (strcmp(mapping->path, "[vdso]") == 0)
        return read_own_vdso(address - mapping->start, buffer, size);
    bool is_code = is_of_code(live->target.newest, mapping);
    if (!is_code && is_remote(live, mapping->device))
        return 0;
    SCOPED_FD int fd = target_open_mapped(&live->target, mapping);
    if (fd < 0)
        return is_code ? read_at(live->mem_fd, address, buffer, size) : 0;
    size_t got = read_at(fd, mapping->file_offset + (address - mapping->start), buffer, size);
    size_t padded = MIN(size, roundup(address + got, page_bytes()) - address);
    memset((char *)buffer + got, 0, padded - got); /* as the last page of a file is */
    return padded;
}

/* Whether the host has the page at `address`, in memory or in swap. Cuts `size` down to the pages
 * that are like it. */
static bool has_page(struct live *live, const struct mapping *mapping, uint64_t address,
                     size_t *size)
{
    enum { PAGES_AT_ONCE = 64, SWAPPED_BIT = 62 }; /* the bit above says that it is present */
    if (live->pagemap_fd < 0)
        live->pagemap_fd = proc_open(live, "pagemap", O_RDONLY);
    /* A host that is not dumpable hides that. Its own variables are read all the same. */
    if (live->pagemap_fd < 0)
        return !mapping || is_anonymous(mapping) || is_of_code(live->target.newest, mapping);
    uint64_t entries[PAGES_AT_ONCE], into = address % page_bytes();
    size_t wanted = MIN(howmany(into + *size, page_bytes()), PAGES_AT_ONCE), alike = 1;
    size_t count = read_at(live->pagemap_fd, address / page_bytes() * sizeof *entries, entries,
                           wanted * sizeof *entries) /
                   sizeof *entries;
    if (!count) { /* the process has ended, or the address is none of a process */
        *size = 0;
        return true;
    }
    bool has = *entries >> SWAPPED_BIT;
    while (alike < count && (entries[alike] >> SWAPPED_BIT != 0) == has)
        alike++;
    *size = MIN(*size, alike * page_bytes() - into);
    return has;
}

size_t live_read(struct target *target, uint64_t address, void *buffer, size_t size)
{
    struct live *live = live_of(target);
    /* The map may be out of date. */
    const struct mapping *mapping = memory_map_find(target_memory_map(target, false), address);
    size = mapping ? MIN(size, mapping->end - address) : size;
    /* Untouched anonymous memory is the kernel's one page of zeroes, which costs the host only page
     * tables. That is not worth a second system call for a variable or a few frames. */
    if ((is_anonymous(mapping) && size < PAGE_BYTES) || has_page(live, mapping, address, &size))
        return read_at(live->mem_fd, address, buffer, size);
    if (mapping && !is_anonymous(mapping))
        return read_from_file(live, mapping, address, buffer, size);
    target_note_absence(target, address);
    if (!mapping)
        return 0;
    memset(buffer, 0, size);
    return size;
}
