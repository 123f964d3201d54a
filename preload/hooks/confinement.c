/* Servers tend to confine themselves first and make their threads later. By then they could neither
 * start a watcher nor let it read their memory. */
#include "hooks/process.h"
#include "hooks/real.h"
#include "watcher/tree.h"

static void before_becoming(uid_t user)
{
    if (user != 0 && user != (uid_t)-1 && user != tree_first_user())
        before_confinement();
}

EXPORT int setuid(uid_t user)
{
    before_becoming(user);
    return REAL(setuid)(user);
}

EXPORT int seteuid(uid_t effective)
{
    before_becoming(effective);
    return REAL(seteuid)(effective);
}

EXPORT int setreuid(uid_t user, uid_t effective)
{
    before_becoming(effective);
    return REAL(setreuid)(user, effective);
}

EXPORT int setresuid(uid_t user, uid_t effective, uid_t saved)
{
    before_becoming(effective);
    return REAL(setresuid)(user, effective, saved);
}

EXPORT int chroot(const char *path)
{
    before_confinement();
    return REAL(chroot)(path);
}
