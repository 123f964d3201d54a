#include "cli/processes.h"

#include "base/scoped.h"

#include <fcntl.h>
#include <string.h>

/* As proc_pid_stat(5) numbers them. */
enum { FIELD_STATE = 3, FIELD_PARENT = 4, FIELD_THREADS = 20, FIELD_STARTED = 22 };

static uint64_t number_in(const char *from_state, int field)
{
    for (int at = FIELD_STATE; at < field && *from_state; at++)
        from_state = strchrnul(from_state + 1, ' ');
    return strtoull(from_state, NULL, 10);
}

bool process_read_facts(pid_t pid, struct process_facts *facts)
{
    char path[32], line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, line, sizeof line - 1);
    if (size <= 0)
        return false;
    line[size] = '\0';

    /* The name may hold anything, parentheses too. */
    const char *opening = strchr(line, '('), *closing = strrchr(line, ')');
    if (!opening || !closing || closing[1] != ' ')
        return false;
    const char *from_state = closing + 2;
    *facts = (struct process_facts){
        .parent = (pid_t)number_in(from_state, FIELD_PARENT),
        .state = *from_state,
        .threads = (int)number_in(from_state, FIELD_THREADS),
        .started = number_in(from_state, FIELD_STARTED),
    };
    snprintf(facts->name, sizeof facts->name, "%.*s", (int)(closing - opening - 1), opening + 1);
    return true;
}
