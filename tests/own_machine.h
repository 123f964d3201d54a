/* A suite that includes this runs in PID and network namespaces of its own. So what looks at every
 * process and socket finds only those that the suite has made. */
#pragma once

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void must(int succeeded, const char *step)
{
    if (!succeeded) {
        perror(step);
        _exit(EXIT_FAILURE);
    }
}

static void map_to_root(const char *path, unsigned id)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    must(dprintf(fd, "0 %u 1", id) > 0 && close(fd) == 0, path);
}

/* Returns only in the child. The parent reaps whatever ends, and passes on the child's status. */
static void go_on_in_a_child(void)
{
    pid_t child = fork();
    must(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }
    int status = 0;
    while (wait(&status) != child)
        continue;
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static void bring_up_loopback(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    must(ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 && close(fd) == 0, "lo");
}

/* Criterion names a socket in /tmp after its pid, so suites that run at once must not share one. */
static void take_next_pid(pid_t pid)
{
    int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC); /* of this namespace */
    must(dprintf(fd, "%d", pid - 1) > 0 && close(fd) == 0, "ns_last_pid");
}

/* Criterion starts the program anew for each test, and those are inside already. */
__attribute__((constructor)) static void enter_own_machine(void)
{
    if (getenv("TEST_HAS_OWN_MACHINE"))
        return;
    setenv("TEST_HAS_OWN_MACHINE", "1", 1);
    pid_t outer_pid = getpid();
    unsigned user = geteuid(), group = getegid();
    must(unshare(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWNS | (user ? CLONE_NEWUSER : 0)) == 0,
         "unshare");
    if (user) {
        int fd = open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC);
        must(dprintf(fd, "deny") > 0 && close(fd) == 0, "setgroups");
        map_to_root("/proc/self/uid_map", user);
        map_to_root("/proc/self/gid_map", group);
    }
    go_on_in_a_child();
    must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
             mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0,
         "mount /proc");
    /* Criterion names each test's shared memory after a pid, which other suites use too. */
    must(mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, NULL) == 0, "mount /dev/shm");
    bring_up_loopback();
    take_next_pid(outer_pid);
    go_on_in_a_child();
}
