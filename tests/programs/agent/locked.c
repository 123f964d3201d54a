/* On a line from stdin, has the kernel lock its memory until its child ends, and says "locked".
 *
 * The child serves a file by FUSE. It fails the first read and never answers the second, for which
 * a page fault keeps the lock for reading. A thread that then changes the mapping waits to write,
 * and later readers wait behind it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static void reply(int device, const struct fuse_in_header *request, const void *body, size_t size)
{
    struct fuse_out_header header = {sizeof header + size, body ? 0 : -ENOSYS, request->unique};
    (void)!writev(device, (struct iovec[]){{&header, sizeof header}, {(void *)body, size}}, 2);
}

static void await_sleep_in_kernel(pid_t pid)
{
    char path[32], state = 0;
    (void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (FILE *stat; state != 'D' && (stat = fopen(path, "r")); usleep(1000)) {
        (void)!fscanf(stat, "%*s %*s %c", &state);
        (void)fclose(stat);
    }
}

static _Noreturn void serve(int device, int read_came)
{
    static union {
        struct fuse_in_header header;
        char bytes[1 << 20];
    } request;
    struct fuse_init_out init = {.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION};
    struct fuse_attr_out file = {.attr = {.ino = 1, .size = 1, .mode = S_IFREG | 0444}};
    for (int reads = 0; read(device, &request, sizeof request) > 0;) {
        if (request.header.opcode == FUSE_READ && reads++)
            break;
        if (request.header.opcode == FUSE_INIT)
            reply(device, &request.header, &init, sizeof init);
        else if (request.header.opcode == FUSE_GETATTR)
            reply(device, &request.header, &file, sizeof file);
        else if (request.header.opcode == FUSE_OPEN)
            reply(device, &request.header, &(struct fuse_open_out){0},
                  sizeof(struct fuse_open_out));
        else
            reply(device, &request.header, NULL, 0);
    }
    close(read_came);
    await_sleep_in_kernel(getppid());
    dprintf(STDOUT_FILENO, "locked\n");
    _exit(pause());
}

static void *read_mapping(void *mapping)
{
    char byte;
    if (read(STDIN_FILENO, &byte, 1) == 1)
        (void)!access(mapping, F_OK); /* where a load would end in SIGBUS, this only fails */
    return NULL;
}

int main(void)
{
    char options[96];
    int device = open("/dev/fuse", O_RDWR), read_came[2];
    (void)snprintf(options, sizeof options, "fd=%d,rootmode=100000,user_id=0,group_id=0", device);
    if (pipe(read_came) != 0 || unshare(CLONE_NEWNS) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        close(creat("remote", 0600)) != 0 || mount("remote", "remote", "fuse", 0, options) != 0)
        return puts("not ready: no FUSE");
    if (fork() == 0)
        serve(device, read_came[1]);
    close(device);
    close(read_came[1]);
    int file = open("remote", O_RDONLY);
    if (lseek(file, 0, SEEK_END) != 1) /* which asks for its size */
        abort();
    void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
    pthread_create(&(pthread_t){0}, NULL, read_mapping, mapping);
    dprintf(STDOUT_FILENO, "ready\n");
    if (read(read_came[0], options, 1) != 0 || mprotect(mapping, 1, PROT_NONE) != 0)
        abort();
    return pause();
}
