#include "runtimes/jvm/attach.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "runtimes/managed/inquiry.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <signal.h>
#include <sys/stat.h>

enum { POLL_US = 500 };

void attachment_init(struct attachment *attachment, const struct target *target)
{
    *attachment = (struct attachment){.pid = target_pid(target), .tmp = -1};
    pid_t inner = target_inner_pid(target);
    snprintf(attachment->socket, sizeof attachment->socket, ".java_pid%d", inner);
    snprintf(attachment->trigger, sizeof attachment->trigger, ".attach_pid%d", inner);
}

static bool is_listening(const struct attachment *attachment, int tmp)
{
    return faccessat(tmp, attachment->socket, F_OK, 0) == 0;
}

struct status {
    bool alive, catches_quit;
    uid_t user;
};

static struct status read_status(pid_t pid)
{
    struct status status = {.user = (uid_t)-1};
    SCOPED_FREE char *path = xasprintf("/proc/%d/status", pid), *line = NULL;
    SCOPED_FILE FILE *file = fopen(path, "re");
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        char *value = line;
        const char *key = strsep(&value, "\t");
        if (!value)
            continue;
        if (strcmp(key, "State:") == 0)
            status.alive = *value != 'Z';
        if (strcmp(key, "SigCgt:") == 0)
            status.catches_quit = strtoull(value, NULL, 16) >> (SIGQUIT - 1) & 1;
        if (strcmp(key, "Uid:") == 0 && strsep(&value, "\t") && value)
            status.user = strtoul(value, NULL, 10); /* the effective one is second */
    }
    return status;
}

static void remove_trigger(struct attachment *attachment)
{
    SCOPED_FD int tmp = take_fd(&attachment->tmp);
    if (tmp >= 0)
        unlinkat(tmp, attachment->trigger, 0);
}

/* A JVM that is yet to act on the signal would print a dump if it found the trigger gone. */
void attachment_deinit(struct attachment *attachment)
{
    if (attachment->tmp >= 0 &&
        (is_listening(attachment, attachment->tmp) || !read_status(attachment->pid).alive))
        remove_trigger(attachment);
    scoped_close(&attachment->tmp);
}

static bool is_safe_to_signal(const struct hotspot *vm, const struct snapshot *snapshot,
                              struct status status, struct error *error)
{
    if (vm->flags[VM_ATTACH_DISABLED] == FLAG_ON)
        return fail(error, "the JVM runs with -XX:+DisableAttachMechanism");
    if (vm->flags[VM_ATTACH_DISABLED] != FLAG_OFF)
        return fail(error, "the JVM's options cannot be read, so it is not safe to signal it");
    if (has_thread_named(snapshot, "Attach Listener"))
        return fail(error, "the JVM's attach socket has been removed from /tmp");
    if (!target_find_mapping(vm->heap.target, "libjli.so"))
        return fail(error, "the JVM is embedded in a program that may have its own use for "
                           "SIGQUIT; add -XX:+StartAttachListener");
    if (vm->flags[VM_FEW_SIGNALS] != FLAG_OFF || !status.catches_quit ||
        !has_thread_named(snapshot, "Signal Dispatch*"))
        return fail(error, "the JVM does not handle SIGQUIT");
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->kernel.state == RUN_STOPPED)
            return fail(error, "the JVM is stopped");
    return true;
}

/* Only one client may signal: the JVM answers a second signal with a dump. */
static bool signal_once(struct attachment *attachment, int tmp, uid_t user, struct error *error)
{
    SCOPED_FREE char *rival = xasprintf("/proc/%d/cwd/%s", attachment->pid, attachment->trigger);
    if (access(rival, F_OK) == 0)
        return true;
    SCOPED_FD int file =
        openat(tmp, attachment->trigger, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    if (file < 0)
        return errno == EEXIST || fail(error, "cannot create /tmp/%s: %m", attachment->trigger);
    attachment->tmp = fcntl(tmp, F_DUPFD_CLOEXEC, 0);
    if (is_listening(attachment, tmp))
        return true;

    /* The JVM ignores a trigger of another user's. */
    attachment->signalled =
        fchown(file, user, (gid_t)-1) == 0 && kill(attachment->pid, SIGQUIT) == 0;
    if (!attachment->signalled) {
        fail(error, "cannot signal the JVM: %m");
        remove_trigger(attachment);
    }
    return attachment->signalled;
}

static bool start_listener(struct attachment *attachment, const struct hotspot *vm,
                           const struct snapshot *snapshot, int64_t deadline_ms,
                           struct error *error)
{
    SCOPED_FD int tmp = exchange_locate(attachment->pid, "/tmp");
    if (tmp < 0)
        return fail(error, "cannot open the JVM's /tmp: %m");
    if (!is_listening(attachment, tmp)) {
        struct status status = read_status(attachment->pid);
        if (!is_safe_to_signal(vm, snapshot, status, error))
            return false;
        if (attachment->signalled)
            return fail(error, "the JVM has not opened its attach socket");
        if (!signal_once(attachment, tmp, status.user, error))
            return false;
    }
    while (!is_listening(attachment, tmp)) {
        if (monotonic_ms() > deadline_ms)
            return fail(error, "the JVM has not opened its attach socket");
        usleep(POLL_US);
    }
    remove_trigger(attachment);
    return true;
}

char *attachment_dump_threads(struct attachment *attachment, const struct hotspot *vm,
                              const struct snapshot *snapshot, struct exchange *exchange,
                              struct error *error)
{
    /* The version, the command and exactly three arguments. "-l" would walk the whole heap. */
    static const char REQUEST[] = "1\0threaddump\0\0\0";
    static const char SUCCESS[] = "0\n";
    SCOPED_FREE char *path = xasprintf("/tmp/%s", attachment->socket);
    if (!start_listener(attachment, vm, snapshot, exchange->deadline_ms, error) ||
        !exchange_send(exchange, attachment->pid, path, cursor_of(REQUEST, sizeof REQUEST),
                       error) ||
        !exchange_receive_all(exchange, error))
        return NULL;
    char *reply = (char *)exchange->reply;
    if (strncmp(reply, SUCCESS, strlen(SUCCESS)) == 0)
        return reply + strlen(SUCCESS);
    fail(error, "the JVM refused a thread dump");
    return NULL;
}
