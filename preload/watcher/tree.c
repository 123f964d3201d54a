#include "watcher/tree.h"

#include "host.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { DEEPEST_TREE = 64, MOST_VARIABLES = 24, PARENT_FIELD = 4, START_TIME_FIELD = 22 };

static int first_pid;
static uid_t first_user;
static struct {
    uint8_t token[TOKEN_LENGTH / 2];
    uint64_t name;
} secret;
static char library[PATH_MAX];

/* Copies, because servers overwrite their environment with a title for ps(1). */
static char variable_text[16 * 1024];
static const char *variables[MOST_VARIABLES + 1];

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_for_watcher(const char *variable)
{
    static const char *const prefixes[] = {
        "POOLWATCH_", "DEBUGINFOD_", "NO_COLOR=", "TERM=", "PATH=", "HOME="};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (*variable == *prefixes[i] && starts_with(variable, prefixes[i]))
            return true;
    return false;
}

static void keep_environment(void)
{
    size_t count = 0, used = 0;
    for (char **variable = environ; variable && *variable && count < MOST_VARIABLES; variable++) {
        size_t size = is_for_watcher(*variable) ? strlen(*variable) + 1 : 0;
        if (size && size <= sizeof variable_text - used) {
            variables[count++] = memcpy(variable_text + used, *variable, size);
            used += size;
        }
    }
}

static const char *variable(const char *prefix)
{
    for (const char **kept = variables; *kept; kept++)
        if (starts_with(*kept, prefix))
            return *kept + strlen(prefix);
    return "";
}

/* The host may change directory before it makes a thread. */
static void keep_library_path(void)
{
    Dl_info info;
    if (!dladdr(library, &info))
        return;
    long length = *info.dli_fname == '/' ? 0 : SYSCALL(getcwd, library, sizeof library);
    if (length < 0 || length + strlen(info.dli_fname) >= sizeof library)
        return;
    if (length)
        library[length - 1] = '/';
    strcpy(library + length, info.dli_fname);
}

void tree_begin(void)
{
    first_pid = (int)SYSCALL(getpid);
    first_user = SYSCALL(geteuid);
    SYSCALL(getrandom, &secret, sizeof secret, GRND_NONBLOCK);
    keep_environment();
    keep_library_path();
}

const char *tree_library(void)
{
    return library;
}

const char *const *tree_environment(void)
{
    return variables;
}

bool tree_trusts(uid_t user)
{
    return user == 0 || user == first_user || user == SYSCALL(geteuid);
}

bool tree_invitation(struct rendezvous *rendezvous)
{
    const char *invitation = variable(WATCHER_VARIABLE "=");
    if (strlen(invitation) <= TOKEN_LENGTH + 1)
        return false;
    memcpy(rendezvous->token, invitation, TOKEN_LENGTH);
    snprintf(rendezvous->name, sizeof rendezvous->name, "%s", invitation + TOKEN_LENGTH + 1);
    return true;
}

static long open_proc(int pid, const char *file)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    return SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

/* 0 if the process is gone. Fields are numbered as in proc(5). */
static unsigned long stat_field(int pid, int number)
{
    char stat[1024] = "";
    long fd = open_proc(pid, "stat");
    if (fd < 0)
        return 0;
    SYSCALL(read, fd, stat, sizeof stat - 1);
    SYSCALL(close, fd);
    const char *field = strrchr(stat, ')');
    for (int at = 2; field && at < number; at++)
        field = strchr(field + 1, ' ');
    return field ? strtoul(field, NULL, 10) : 0;
}

static bool is_preloaded(int pid)
{
    static const char mark[] = "libpoolwatch.so";
    enum { OVERLAP = sizeof mark - 1 };
    char chunk[2048] = "";
    long fd = open_proc(pid, "environ"), got;
    bool found = false;
    while (fd >= 0 && !found &&
           (got = SYSCALL(read, fd, chunk + OVERLAP, sizeof chunk - OVERLAP)) > 0) {
        found = memmem(chunk, OVERLAP + got, mark, OVERLAP) != NULL;
        memmove(chunk, chunk + got, OVERLAP);
    }
    if (fd >= 0)
        SYSCALL(close, fd);
    return found;
}

void tree_side_process(struct rendezvous *rendezvous)
{
    int root = first_pid;
    for (int depth = 0; depth < DEEPEST_TREE; depth++) {
        int parent = (int)stat_field(root, PARENT_FIELD);
        if (!parent || !is_preloaded(parent))
            break;
        root = parent;
    }
    /* A daemon has lost its root, and with it any relatives but those forked from that root. */
    uint64_t identity = stat_field(root, START_TIME_FIELD);
    identity = identity ? identity : secret.name;
    for (const char *option = variable("POOLWATCH_OPTIONS="); *option; option++)
        identity = identity * 131 + (uint8_t)*option;

    rendezvous->root = root;
    spell_token(rendezvous->token, secret.token);
    snprintf(rendezvous->name, sizeof rendezvous->name, "poolwatch.%d.%u.%lx", root, first_user,
             identity);
}
