/* The watcher and its hosts can each do without the other, and neither trusts a stranger. */
#include "base/macros.h"
#include "base/scoped.h"
#include "base/task_stat.h"
#include "cli_support.h"
#include "record/protocol.h"
#include "safety_support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* A pause is the very thing under test. */
#define STALL "stall=1s"
enum { PAUSE_US = 1500000, AFTERMATH_US = 500000 };

static struct process *start_ready(const char *const *argv)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = argv, .options = ARGS(STALL));
    await_ready(host);
    return host;
}

static void assert_outlasts(int signal)
{
    for (int orders_before = 0; orders_before < 4; orders_before++) {
        struct process *host = start_ready(HOST("obey"));
        pid_t watcher = watcher_pid(host->pid);
        process_send(host, textf("%.*s", 4 * orders_before, "tftftftftftf"));
        kill(watcher, signal);
        process_send(host, "tftf");
        process_close_stdin(host);
        assert_status(host, 0);
        cr_assert_str_empty(process_stderr(host), "%s", process_describe(host));
        process_kill(host);
    }
}

Test(watcher, may_be_killed)
{
    assert_outlasts(SIGKILL);
}

Test(watcher, may_be_stopped)
{
    assert_outlasts(SIGSTOP);
}

static bool name_is_free(struct process *host, void *name)
{
    (void)host;
    return !strstr(read_file("/proc/net/unix", NULL), name);
}

static const char *kill_watcher(struct process *host)
{
    const char *name = watcher_name(host->pid);
    kill(watcher_pid(host->pid), SIGKILL);
    await_condition(host, name_is_free, (void *)name, "the watcher's end");
    return name;
}

Test(watcher, is_replaced_by_the_next_process)
{
    struct process *host = start_ready(HOST("obey", "hang"));
    kill_watcher(host);
    process_send(host, "f");
    await_finding(host, "deadlock");
}

static void assert_pause_is_no_stall(bool of_host, bool of_watcher)
{
    struct process *host = start_ready(HOST("busy"));
    pid_t watcher = watcher_pid(host->pid);
    usleep(AFTERMATH_US);
    kill(host->pid, of_host ? SIGSTOP : 0);
    kill(watcher, of_watcher ? SIGSTOP : 0);
    usleep(PAUSE_US);
    kill(watcher, SIGCONT);
    kill(host->pid, SIGCONT);
    usleep(AFTERMATH_US);
    process_close_stdin(host);
    assert_healthy(host);
}

Test(pauses, of_the_host)
{
    assert_pause_is_no_stall(true, false);
}

Test(pauses, of_the_watcher)
{
    assert_pause_is_no_stall(false, true);
}

Test(pauses, of_both_as_when_the_machine_is_suspended)
{
    assert_pause_is_no_stall(true, true);
}

Test(pauses, in_a_debugger)
{
    struct process *gdb = START(.via = VIA_RUN, .options = ARGS(STALL),
                                .argv = ARGS(program("gdb"), "-nx", "-batch", "-ex", "break nap",
                                             "-ex", "ignore 1 50", "-ex", "run", "-ex",
                                             "shell sleep 2", "-ex", "ignore 1 50", "-ex",
                                             "continue", "--args", fixture("safety_host"), "busy"));
    assert_healthy(gdb);
    cr_assert_eq(count_of_text(process_stdout(gdb), "hit Breakpoint 1"), 2);
}

Test(watcher, starts_unseen_by_a_debugger)
{
    struct process *gdb =
        RUN(.argv = ARGS(program("gdb"), "-nx", "-batch", "-ex",
                         textf("set environment LD_PRELOAD %s", LIBRARY_PATH), "-ex", "run",
                         "--args", fixture("safety_host"), "hazard"));
    assert_contains(process_stdout(gdb), "exited normally");
    assert_lacks(process_stdout(gdb), "Detaching");
    assert_contains(process_stderr(gdb), "HAZARD");
}

Test(trust, a_damaged_record_harms_neither_side)
{
    struct process *run = RUN(.via = VIA_RUN, .argv = HOST("damaged_record"));
    assert_status(run, 0);
    assert_contains(process_stdout(run), "done\n");
}

/* Returns once the watcher has hung up. */
static void knock(const char *name, struct message message, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = "";
    struct msghdr header = {.msg_iov = &(struct iovec){&message, sizeof message},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&header) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &fd, sizeof fd);
    SCOPED_FD int connection = connect_to(name);
    cr_assert_eq(sendmsg(connection, &header, 0), sizeof message);
    cr_assert_eq(read(connection, &(char){0}, 1), 0);
}

static int make_record(uint32_t version, int seals)
{
    int fd = memfd_create(RECORD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct record_header header = {.magic = RECORD_MAGIC, .version = version};
    cr_assert(write(fd, &header, sizeof header) > 0 && ftruncate(fd, sizeof(struct record)) == 0 &&
              fcntl(fd, F_ADD_SEALS, seals) == 0);
    return fd;
}

static size_t records_held_by(pid_t watcher)
{
    return count_of_text(read_file(textf("/proc/%d/maps", watcher), NULL), RECORD_NAME);
}

Test(trust, a_side_process_takes_nobody_from_outside_its_tree)
{
    struct process *host = start_ready(HOST("obey"));
    knock(watcher_name(host->pid), (struct message){.version = RECORD_VERSION},
          make_record(RECORD_VERSION, F_SEAL_SHRINK));
    cr_assert_eq(records_held_by(watcher_pid(host->pid)), 1);
}

Test(trust, run_takes_only_a_sound_record_with_its_token)
{
    struct process *run = START(.via = VIA_RUN, .argv = SHELL("echo \"invitation $" WATCHER_VARIABLE
                                                              "\"; read -r _"));
    const char *token = await_output(run, "invitation ") + strlen("invitation ");
    const char *name =
        textf("%.*s", (int)strcspn(token + TOKEN_LENGTH + 1, "\n"), token + TOKEN_LENGTH + 1);
    int sound = make_record(RECORD_VERSION, F_SEAL_SHRINK);

    struct message message = {.version = RECORD_VERSION};
    knock(name, message, sound);
    memcpy(message.token, token, TOKEN_LENGTH);
    knock(name, message, make_record(RECORD_VERSION, 0));
    await_output(run, "not a record");
    knock(name, message, make_record(RECORD_VERSION + 1, F_SEAL_SHRINK));
    await_output(run, "damaged, or from another version");
    message.version++;
    knock(name, message, sound);
    await_output(run, "is of another version");
    cr_assert_eq(records_held_by(run->pid), 0);

    message.version--;
    knock(name, message, sound);
    cr_assert_eq(records_held_by(run->pid), 1);
}

static void need_root(void)
{
    if (geteuid() != 0)
        cr_skip_test("needs root, to be two users");
}

Test(trust, another_user_who_takes_the_name_gets_nothing)
{
    need_root();
    struct process *host = start_ready(HOST("obey", "hang"));
    struct sockaddr_un address;
    socklen_t length = watcher_address(&address, kill_watcher(host));
    SCOPED_FD int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    cr_assert(bind(listener, (struct sockaddr *)&address, length) == 0 && seteuid(NOBODY) == 0 &&
              listen(listener, 1) == 0 && seteuid(0) == 0);

    process_send(host, "f");
    await_finding(host, "deadlock");
    SCOPED_FD int connection = accept(listener, NULL, NULL);
    cr_assert_eq(read(connection, &(char){0}, 1), 0);
}

static void assert_private(const char *path)
{
    struct stat file;
    cr_assert_eq(stat(path, &file), 0, "%s", path);
    cr_assert_eq(file.st_mode & (S_IRWXG | S_IRWXO), 0, "%s has mode %o", path, file.st_mode);
}

Test(trust, a_record_is_private)
{
    need_root();
    struct process *host = start_ready(HOST("obey"));
    const char *maps = read_file(textf("/proc/%d/maps", host->pid), NULL);
    const char *line = 1 + (char *)memrchr(maps, '\n', strstr(maps, RECORD_NAME) - maps);
    assert_private(textf("/proc/%d/map_files/%.*s", host->pid, (int)strcspn(line, " "), line));
}

Test(trust, saved_reports_are_private)
{
    umask(0);
    struct process *host =
        RUN(.via = VIA_PRELOAD, .argv = HOST("hazard"), .options = ARGS("log=report.txt"));
    assert_private(host->json_path);
    assert_private(scratch("report.txt"));
}

Test(trust, a_setgid_program_is_left_alone)
{
    need_root();
    size_t size;
    const char *original = read_file(fixture("safety_linked"), &size);
    const char *copy = scratch_bytes("privileged", original, size);
    cr_assert(chown(copy, 0, NOBODY) == 0 && chmod(copy, S_ISGID | S_IRWXU | S_IXGRP) == 0);

    struct process *host = assert_alike(ARGS(copy, "secure"));
    assert_contains(process_stdout(host), "note_v1\") != NULL = 1");
    assert_contains(process_stdout(host), "{0}) != NULL = 0");
    cr_assert_str_empty(process_stderr(host));
    cr_assert_neq(access(host->json_path, F_OK), 0);
}

/* systemd takes its only child in a Type=forking service for the main process. The keeper of a test
 * adopts orphans as it does. */
Test(watcher, leaves_a_service_manager_one_child)
{
    const char *const cases[] = {"daemon_obeys", "threads_then_daemon_obeys"};
    FOR_EACH(name, cases, COUNT_OF(cases)) {
        struct process *service = START(.via = VIA_PRELOAD, .env = ARGS("INVOCATION_ID=1"),
                                        .argv = SHELL("SYSTEMD_EXEC_PID=$$ exec %s %s hang",
                                                      fixture("safety_host"), *name));
        assert_status(service, 0);
        pid_t daemon = await_ready(service);
        struct task_stat stat;
        cr_assert(task_stat_read(daemon, &stat));
        cr_assert_str_eq(children_of(stat.parent), textf("%d ", daemon));
        pid_t go_between = (pid_t)strtol(children_of(daemon), NULL, 10);
        cr_assert_str_eq(read_file(textf("/proc/%d/cmdline", go_between), NULL), "poolwatch");
        process_send(service, "f");
        await_finding(service, "deadlock");
    }
}
