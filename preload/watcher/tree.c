#include "watcher/tree.h"

#include "host.h"
#include "watcher/procfs.h"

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

void tree_begin(int pid)
{
    first_pid = pid;
    first_filters = seccomp_filters_of(0);
    first_user = getauxval(AT_EUID);
    SYSCALL(getrandom, &secret, sizeof secret, GRND_NONBLOCK);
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
    const char *invitation = variable(WATCHER_VARIABLE "=");
    if (strlen(invitation) <= TOKEN_LENGTH + 1)
        return false;
    memcpy(rendezvous->token, invitation, TOKEN_LENGTH);
    snprintf(rendezvous->name, sizeof rendezvous->name, "%s", invitation + TOKEN_LENGTH + 1);
    return true;
}

void tree_side_process(struct rendezvous *rendezvous, bool in_secret)
{
    int root = first_pid;
    for (int depth = 0; depth < DEEPEST_TREE; depth++) {
        int parent = parent_of(root);
        if (!parent || !environment_holds(parent, "libpoolwatch.so"))
            break;
        root = parent;
    }
    /* A daemon has lost its root, and with it any relatives but those forked from that root. */
    uint64_t began = start_time_of(root), identity = began && !in_secret ? began : secret.name;
    for (const char *option = variable("POOLWATCH_OPTIONS="); *option; option++)
        identity = identity * 131 + (uint8_t)*option;

    rendezvous->root = began ? root : 0;
    rendezvous->may_launch = !began || first_filters <= seccomp_filters_of(root);
    spell_token(rendezvous->token, secret.token);
    snprintf(rendezvous->name, sizeof rendezvous->name, "poolwatch.%d.%u.%lx", root, first_user,
             identity);
}
