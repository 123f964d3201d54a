#include "watcher/tree.h"

#include "host.h"
#include "watcher/procfs.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

enum { DEEPEST_TREE = 64, MOST_VARIABLES = 24 };

static int first_pid;
static uid_t first_user;
static unsigned long first_filters;
static struct {
    uint8_t token[TOKEN_LENGTH / 2];
    uint64_t name;
} secret;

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
        "POOLWATCH_", "DEBUGINFOD_", "INVOCATION_ID=", "SYSTEMD_EXEC_PID=",
        "NO_COLOR=",  "TERM=",       "PATH=",          "HOME="};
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

/* A filter may kill on getrandom(), but not on the calls that the loader has just made. */
static void make_secret(void)
{
    long fd = first_filters ? SYSCALL(openat, AT_FDCWD, "/dev/urandom", O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) {
        SYSCALL(getrandom, &secret, sizeof secret, GRND_NONBLOCK);
        return;
    }
    SYSCALL(read, fd, &secret, sizeof secret);
    SYSCALL(close, fd);
}

void tree_begin(int pid)
{
    first_pid = pid;
    first_filters = seccomp_filters_of(0);
    first_user = getauxval(AT_EUID);
    make_secret();
    keep_environment();
}

const char *const *tree_environment(void)
{
    return variables;
}

uid_t tree_first_user(void)
{
    return first_user;
}

bool tree_has_new_filter(void)
{
    return seccomp_filters_of(0) > first_filters;
}

bool tree_trusts(uid_t user)
{
    return user == 0 || user == first_user || user == SYSCALL(geteuid);
}

bool tree_invitation(struct rendezvous *rendezvous)
{
    *rendezvous = (struct rendezvous){.invites = true};
    const char *invitation = variable(WATCHER_VARIABLE "=");
    if (strlen(invitation) <= TOKEN_LENGTH + 1)
        return false;
    memcpy(rendezvous->token, invitation, TOKEN_LENGTH);
    snprintf(rendezvous->name, sizeof rendezvous->name, "%s", invitation + TOKEN_LENGTH + 1);
    return true;
}

static int find_root(void)
{
    int root = first_pid;
    for (int depth = 0; depth < DEEPEST_TREE; depth++) {
        int parent = parent_of(root);
        if (!parent || !environment_holds(parent, "libpoolwatch.so"))
            break;
        root = parent;
    }
    return root;
}

bool tree_began_filtered(void)
{
    return first_filters != 0;
}

bool tree_added_filter(void)
{
    if (!first_filters)
        return false;
    struct rendezvous invitation;
    int top = tree_invitation(&invitation)
                  ? (int)parse_number(invitation.name + strlen(WATCHER_NAME_PREFIX))
                  : 0;
    if (!top || !start_time_of(top))
        top = find_root();
    return start_time_of(top) && first_filters > seccomp_filters_of(top);
}

bool tree_is_service(void)
{
    return *variable("INVOCATION_ID=") && !has_terminal();
}

bool tree_is_first_of_service(void)
{
    return (long)parse_number(variable("SYSTEMD_EXEC_PID=")) == SYSCALL(getpid);
}

void tree_name_ptracer(void)
{
    const char *text = variable(PTRACER_VARIABLE "="), *colon = strchr(text, ':');
    int pid = (int)parse_number(text);
    if (colon && pid && start_time_of(pid) == parse_number(colon + 1) && !tree_added_filter())
        SYSCALL(prctl, PR_SET_PTRACER, pid);
}

void tree_side_process(struct rendezvous *rendezvous, bool in_secret)
{
    int root = find_root();
    /* A daemon has lost its root, and with it any relatives but those forked from that root. */
    uint64_t began = start_time_of(root), identity = began && !in_secret ? began : secret.name;
    for (const char *option = variable("POOLWATCH_OPTIONS="); *option; option++)
        identity = identity * 131 + (uint8_t)*option;

    rendezvous->invites = false;
    rendezvous->root = began ? root : 0;
    spell_token(rendezvous->token, secret.token);
    snprintf(rendezvous->name, sizeof rendezvous->name, "poolwatch.%d.%u.%lx", root, first_user,
             identity);
}
