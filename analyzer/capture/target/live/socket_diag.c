#include "capture/target/live/socket_diag.h"

#include "base/scoped.h"
#include "base/syscall_probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/sock_diag.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int open_here(void)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

struct entry_request {
    int space, result;
};

/* Root may enter any namespace. Others may enter those of their own rootless containers, by way of
 * the user namespace that owns them. */
static int enter_and_open(void *argument)
{
    const struct entry_request *request = argument;
    if (setns(request->space, CLONE_NEWNET) != 0) {
        SCOPED_FD int owner = ioctl(request->space, NS_GET_USERNS);
        if (setns(owner, CLONE_NEWUSER) != 0 || setns(request->space, CLONE_NEWNET) != 0)
            return EXIT_FAILURE;
    }
    SCOPED_FD int fd = open_here();
    return dup3(fd, request->result, O_CLOEXEC) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A socket stays in the namespace that it was made in. There is no way back out of a user
 * namespace, so a child makes it, in the descriptor table that it shares with us. The child ends
 * with no signal, which hides it from anyone else's wait(). */
static int open_in(int space)
{
    _Alignas(16) char stack[64 << 10];
    SCOPED_FD int result = fcntl(space, F_DUPFD_CLOEXEC, 0);
    pid_t child = clone(enter_and_open, stack + sizeof stack, CLONE_FILES,
                        &(struct entry_request){space, result});
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE)) < 0 || status != 0)
        return -1;
    return take_fd(&result);
}

int socket_diag_open(int space)
{
    if (syscall_probe(SYS_socket, AF_NETLINK) != SYSCALL_ALLOWED)
        return -1;
    struct stat ours, theirs;
    bool is_ours = fstat(space, &theirs) != 0 || stat("/proc/thread-self/ns/net", &ours) != 0 ||
                   ours.st_ino == theirs.st_ino;
    return is_ours ? open_here() : open_in(space);
}

bool socket_diag_dump(int kernel, int type, const void *request, size_t size, diag_reader *read,
                      void *context)
{
    struct nlmsghdr header = {.nlmsg_len = NLMSG_LENGTH(size),
                              .nlmsg_type = type,
                              .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)request, size}};
    if (kernel < 0 || sendmsg(kernel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) < 0)
        return false;
    struct nlmsghdr reply[2048];
    /* A dump never needs waiting for: each recv() makes the kernel write the next part. */
    for (ssize_t left; (left = recv(kernel, reply, sizeof reply, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *message = reply; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type != type) /* the end, or an error: its errno */
                return *(const int *)NLMSG_DATA(message) == 0;
            read(message, context);
        }
    return false;
}
