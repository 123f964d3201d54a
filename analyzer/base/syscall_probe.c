#include "base/syscall_probe.h"

#include "base/hash.h"
#include "base/id_table.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void try_call(long number, long argument)
{
    prctl(PR_SET_DUMPABLE, 0); /* or its death would leave a core file */
    bool refused = syscall(number, argument, -1L, 0L, 0L, 0L, 0L) < 0 &&
                   (errno == EPERM || errno == EACCES || errno == ENOSYS);
    for (;;)
        syscall(SYS_exit_group, refused ? SYSCALL_REFUSED : SYSCALL_ALLOWED);
}

/* False if there is no child to ask, which says nothing of the filter. */
static bool ask_child(long number, long argument, enum syscall_fate *fate)
{
    /* With no exit signal, no other wait() in this process can take its status. */
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0)
        try_call(number, argument);
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE)) < 0)
        return false;
    *fate = WIFEXITED(status) ? WEXITSTATUS(status) : SYSCALL_KILLS;
    return true;
}

enum syscall_fate syscall_probe(long number, long argument)
{
    static struct id_table answers;
    uint64_t id = hash_number(hash_number(HASH_SEED, number), argument);
    enum syscall_fate *fate = id_table_find(&answers, id);
    if (fate)
        return *fate;
    if (prctl(PR_GET_SECCOMP) <= 0)
        return SYSCALL_ALLOWED;
    enum syscall_fate answer = SYSCALL_KILLS;
    if (ask_child(number, argument, &answer))
        *ID_TABLE_GET(&answers, id, enum syscall_fate) = answer;
    return answer;
}
