/* Queued tasks that read memory which the process itself has never touched. */
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { STRIDE = 2 << 20, SPARSE_BYTES = 256 * STRIDE };

static void scan(long start)
{
    for (long at = 0; at < SPARSE_BYTES; at += STRIDE)
        (void)*(volatile char *)(start + at);
}

static void queue_scan(int flags, int fd)
{
    void *start = mmap(NULL, SPARSE_BYTES, PROT_READ, flags | MAP_NORESERVE, fd, 0);
    assert(start != MAP_FAILED);
    enqueue(scan, (long)start);
}

void queue_sparse_scans(void)
{
    int file = open("sparse", O_RDWR | O_CREAT, 0600);
    assert(ftruncate(file, SPARSE_BYTES) == 0);
    queue_scan(MAP_SHARED | MAP_ANONYMOUS, -1);
    queue_scan(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    queue_scan(MAP_SHARED, file);
    queue_scan(MAP_PRIVATE, file);
    queue_scan(MAP_PRIVATE, open("/dev/zero", O_RDONLY));
}

void map_data_file(void)
{
    assert(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY), 0) != MAP_FAILED);
}

static void reply(int device, const struct fuse_in_header *request, const void *body, size_t size)
{
    struct fuse_out_header header = {sizeof header + size, body ? 0 : -ENOSYS, request->unique};
    (void)!writev(device, (struct iovec[]){{&header, sizeof header}, {(void *)body, size}}, 2);
}

/* A file system of one file. It tells on whoever reads that, or opens it a second time. */
static _Noreturn void serve_file(int device)
{
    enum { FOREVER_S = 3600 };
    static union {
        struct fuse_in_header header;
        char bytes[1 << 20];
    } request;
    struct fuse_init_out init = {.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION};
    struct fuse_entry_out entry = {
        .nodeid = 2,
        .entry_valid = FOREVER_S,
        .attr_valid = FOREVER_S,
        .attr = {.ino = 2, .size = SPARSE_BYTES, .mode = S_IFREG | 0444}};
    for (int opens = 0; read(device, &request, sizeof request) > 0;) {
        uint32_t operation = request.header.opcode;
        if (operation == FUSE_READ || operation == FUSE_STATFS ||
            (operation == FUSE_OPEN && opens++))
            printf("disturbed: operation %u\n", operation);
        if (operation == FUSE_INIT)
            reply(device, &request.header, &init, sizeof init);
        else if (operation == FUSE_LOOKUP)
            reply(device, &request.header, &entry, sizeof entry);
        else if (operation == FUSE_OPEN)
            reply(device, &request.header, &(struct fuse_open_out){0},
                  sizeof(struct fuse_open_out));
        else
            reply(device, &request.header, NULL, 0);
    }
    _exit(0);
}

/* The mount is in a namespace of this process's own. */
void queue_remote_read(void)
{
    char options[96];
    int device = open("/dev/fuse", O_RDWR);
    (void)snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    if (device < 0 || unshare(CLONE_NEWNS) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 || mkdir("remote", 0700) != 0 ||
        mount("remote", "remote", "fuse", 0, options) != 0) {
        puts("no FUSE");
        return;
    }
    if (fork() == 0)
        serve_file(device);
    close(device);
    queue_scan(MAP_PRIVATE, open("remote/file", O_RDONLY));
}
