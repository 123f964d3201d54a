#include "capture/target/live/identity.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/clients.h"
#include "capture/target/live/live.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libiberty/libiberty.h>
#include <limits.h>

enum { MOST_TITLE_BYTES = 120, CONTAINER_ID_DIGITS = 64, SHORT_ID_DIGITS = 12 };

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* A title is one string, with padding after it or else running over the end of the arguments. */
static bool is_overwritten(const char *command, size_t length, size_t room)
{
    size_t first = strlen(command);
    for (size_t i = first; i < length; i++)
        if (command[i] && command[i] != ' ')
            return false;
    return first && room && (first + 1 != room || command[first - 1] == ' ');
}

/* Some titles go on to repeat the command line, so one ends before whatever may begin that: an
 * option, a path, a setting or an address with a password. */
const char *identity_title(struct arena *arena, const char *program, const char *command,
                           size_t length, size_t room)
{
    size_t first_word = strcspn(command, " "), end = 0;
    bool begins_as_command =
        first_word == strlen(program) && !strncmp(command, program, first_word);
    if (!is_overwritten(command, length, room) || begins_as_command)
        return NULL;
    for (size_t at = 0; command[at]; at = end + strspn(command + end, " ")) {
        size_t word = strcspn(command + at, " ");
        if (command[at + strspn(command + at, "([")] == '-' ||
            strcspn(command + at, "/=@") < word || at + word > MOST_TITLE_BYTES)
            break;
        end = at + word;
    }
    return end ? arena_printf(arena, "%.*s", (int)end, command) : NULL;
}

/* After an option, the first other word may be that option's value. Then only its ending tells. */
const char *identity_script(struct arena *arena, const char *program, const char *command,
                            size_t length)
{
    if (!matches("@(python|pypy|node|nodejs|ruby|perl|php|java|dotnet|lua|?(ba|da|z)sh)*([0-9.])",
                 program))
        return NULL;
    const char *first = command + strlen(command) + 1, *word = first, *end = command + length;
    for (; word < end && *word == '-'; word += strlen(word) + 1)
        if (matches("-*([a-z])[cemr]", word) && strcmp(word, "-jar") != 0)
            return NULL; /* the next is code, or a module */
    if (word >= end || !*word || strpbrk(word, " \t\n="))
        return NULL;
    bool is_script = (word == first && strchr(word, '/')) ||
                     matches("*.@(py|js|mjs|cjs|ts|rb|pl|php|jar|java|dll|lua|sh)", word);
    return is_script ? arena_strdup(arena, lbasename(word)) : NULL;
}

/* The innermost of each counts: "user@0.service/app.slice/web.service" is web.service. */
bool identity_place(struct arena *arena, char *cgroups, struct process_identity *identity)
{
    static const char digits[] = "0123456789abcdef";
    bool is_in_pod = false;
    for (char *rest = NULL, *part = strtok_r(cgroups, "/\n", &rest); part;
         part = strtok_r(NULL, "/\n", &rest)) {
        const char *dash = strrchr(part, '-'), *id = dash ? dash + 1 : part;
        if (strspn(id, digits) == CONTAINER_ID_DIGITS)
            identity->container = arena_printf(arena, "%.*s", SHORT_ID_DIGITS, id);
        else if (matches("!(user@*).service", part))
            identity->unit = arena_strdup(arena, part);
        is_in_pod |= matches("?(kubepods*-)pod+([0-9a-f_-])?(.slice)", part);
    }
    return is_in_pod;
}

/* Its cgroup has only the pod's id, but Kubernetes makes its name the host name. */
static const char *pod_of(struct target *target, struct arena *arena)
{
    char name[HOST_NAME_MAX + 1] = "";
    SCOPED_FD int fd = target_open_file(target, "/etc/hostname");
    return read(fd, name, sizeof name - 1) > 0
               ? arena_printf(arena, "%.*s", (int)strcspn(name, "\n"), name)
               : NULL;
}

static const char *machine;

void identity_name_machine(const char *name)
{
    machine = name;
}

static size_t room_for_arguments(const char *stat)
{
    enum { NAME = 2, ARGUMENTS_START = 48 }; /* as proc_pid_stat(5) numbers the fields */
    const char *field = strrchr(stat, ')');
    for (int number = NAME; field && number < ARGUMENTS_START; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    char *next;
    uint64_t start = strtoull(field, &next, 10);
    return strtoull(next, NULL, 10) - start;
}

void target_read_identity(struct target *target, struct snapshot *snapshot)
{
    if (!target_is_live(target))
        return;
    struct live *live = live_of(target);
    struct process_identity *identity = &snapshot->identity;
    char text[STATUS_BYTES], path[32], program[PATH_MAX] = "";
    struct task_stat stat;
    if (!proc_read(live, live->delegate, "stat", text, sizeof text) ||
        !task_stat_parse(text, &stat))
        return;
    identity->parent = stat.parent;
    identity->is_fork = stat.is_fork;
    size_t room = room_for_arguments(text);
    identity->machine = machine;
    if (proc_read(live, live->delegate, "cgroup", text, sizeof text) &&
        identity_place(&snapshot->arena, text, identity))
        identity->pod = pod_of(target, &snapshot->arena);

    snprintf(path, sizeof path, "%d/exe", live->delegate);
    SCOPED_FD int fd = proc_open(live, "cmdline", O_RDONLY);
    ssize_t length = read(fd, text, sizeof text - 1);
    if (length <= 0 || readlinkat(live->tasks, path, program, sizeof program - 1) < 0)
        return;
    text[length] = '\0';
    drop_deleted_mark(program);
    identity->title = identity_title(&snapshot->arena, lbasename(program), text, length, room);
    identity->script = identity_script(&snapshot->arena, lbasename(program), text, length);
}
