#include "tell/words/names.h"

#include <strings.h>

const char *const kind_names[FINDING_KINDS + 1] = {
    [FINDING_SUSPECT] = "suspect",       [FINDING_HAZARD] = "hazard",
    [FINDING_SATURATION] = "saturation", [FINDING_STARVATION] = "starvation",
    [FINDING_DEADLOCK] = "deadlock",
};

const char *const cause_names[CAUSES + 1] = {
    [CAUSE_BLOCKED] = "blocked",
    [CAUSE_GROWTH] = "growth",
    [CAUSE_SELF] = "self",
    [CAUSE_POOL_CYCLE] = "pool_cycle",
    [CAUSE_LOCK] = "lock",
    [CAUSE_SOCKET] = "socket",
    [CAUSE_THREAD] = "thread",
    [CAUSE_LOCK_CYCLE] = "lock_cycle",
    [CAUSE_RESOURCE] = "resource",
    [CAUSE_CLIENTS] = "clients",
    [CAUSE_STANDSTILL] = "standstill",
    [CAUSE_PILE_UP] = "pile_up",
};

const char *const awaits_names[AWAITS_KINDS + 1] = {
    [AWAITS_UNKNOWN] = "unknown",       [AWAITS_OWN_POOL] = "own_pool",
    [AWAITS_OTHER_POOL] = "other_pool", [AWAITS_THREAD] = "thread",
    [AWAITS_RESOURCE] = "resource",
};

const char *const role_names[ROLES + 1] = {
    [ROLE_CAUSE] = "cause",
    [ROLE_PARTNER] = "partner",
    [ROLE_VICTIM] = "victim",
    [ROLE_BYSTANDER] = "bystander",
};

const char *const activity_names[] = {
    [ACTIVITY_RUNNING] = "running",
    [ACTIVITY_IDLE] = "idle",
    [ACTIVITY_BLOCKED] = "blocked",
    [ACTIVITY_UNKNOWN] = "unknown",
    NULL,
};

const char *const wait_names[WAIT_KINDS + 1] = {
    [WAIT_NONE] = "none",   [WAIT_RESULT] = "result",   [WAIT_ALL] = "all",
    [WAIT_ANY] = "any",     [WAIT_CONDVAR] = "condvar", [WAIT_SEMAPHORE] = "semaphore",
    [WAIT_FUTEX] = "futex", [WAIT_BARRIER] = "barrier", [WAIT_LOCK] = "lock",
    [WAIT_JOIN] = "join",   [WAIT_ROOM] = "room",       [WAIT_SLEEP] = "sleep",
    [WAIT_READ] = "read",   [WAIT_WRITE] = "write",     [WAIT_ACCEPT] = "accept",
    [WAIT_POLL] = "poll",   [WAIT_SYSTEM] = "system",
};

const char *const thread_kind_names[THREAD_KINDS + 1] = {
    [THREAD_OF_KERNEL] = "thread",
    [THREAD_GOROUTINE] = "goroutine",
    [THREAD_VIRTUAL] = "virtual thread",
    [THREAD_ASYNC_TASK] = "async task",
};

const char *const link_names[LINK_KINDS + 1] = {
    [LINK_SOCKET] = "socket",
    [LINK_PIPE] = "pipe",
    [LINK_FILE_LOCK] = "file_lock",
    [LINK_CHILD] = "child",
};

const char *const end_names[LINK_ENDS + 1] = {
    [END_UNKNOWN] = "unknown",
    [END_LOCAL] = "local",
    [END_REMOTE] = "remote",
    [END_NOBODY] = "nobody",
};

const char *const outcome_names[OUTCOMES + 1] = {
    [OUTCOME_PASSED] = "passed",   [OUTCOME_FAILED] = "failed", [OUTCOME_SUSPECT] = "suspect",
    [OUTCOME_TIMEOUT] = "timeout", [OUTCOME_BLIND] = "blind",
};

int name_index(const char *const names[], const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcasecmp(names[i], name) == 0)
            return i;
    return -1;
}
