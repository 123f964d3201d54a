#include "base/as_user.h"

#include "base/macros.h"
#include "base/syscall_probe.h"

#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For this thread only, hence the raw call. True if it took effect. */
static bool assume(const struct credentials *user)
{
    bool grouped = syscall(SYS_setgroups, user->group_count, user->groups) == 0;
    setfsgid(user->group);
    setfsuid(user->user);
    return grouped && (gid_t)setfsgid(-1) == user->group && (uid_t)setfsuid(-1) == user->user;
}

int open_as_user(const struct credentials *user, int (*opener)(const void *), const void *argument)
{
    struct credentials own = {.user = geteuid(), .group = getegid()};
    if (own.user != 0 || user->user == 0)
        return opener(argument);
    if (syscall_probe(SYS_setgroups, -1) == SYSCALL_KILLS ||
        syscall_probe(SYS_setfsuid, -1) == SYSCALL_KILLS)
        return -1;
    own.group_count = MAX(getgroups(MOST_GROUPS, own.groups), 0);
    int fd = assume(user) ? opener(argument) : -1;
    assume(&own);
    return fd;
}
