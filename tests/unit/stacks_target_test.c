/* Live processes in every state, and the reasons that one cannot be read. */
#include "stacks_probe.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/live/sockets.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { NOBODY = 65534 };

static struct process *start_oddity(const char *mode)
{
    return start_waiting(ARGS(fixture("stacks_oddities"), mode));
}

static void assert_refused(pid_t pid, const char *reason)
{
    struct error error;
    cr_assert_null(target_open_live(pid, OWN_ACCESS, &error));
    assert_contains(error.message, reason);
}

static void become_nobody(void)
{
    cr_assert(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    prctl(PR_SET_DUMPABLE, 1);
}

Test(target, threads_come_with_name_and_system_call)
{
    struct probe *probe = probe_process(start_oddity("plain")->pid, NULL);
    cr_assert_eq(probe->snapshot.thread_count, 2);
    cr_assert_str_eq(target_program(probe->target), "stacks_oddities");
    const struct thread *worker = probe_thread(probe, "worker");
    cr_assert_eq(worker->tid, worker->inner_tid);
    cr_assert_eq(worker->kernel.syscall, SYS_epoll_wait);
    cr_assert_eq((int)worker->kernel.arguments[3], -1);
    cr_assert_gt(worker->kernel.wakeups, 0);
    assert_refused(worker->tid, textf("its process is %d", target_pid(probe->target)));
}

Test(target, a_long_program_name_is_whole)
{
    struct process *host = start_waiting(ARGS(fixture("stacks_waits_gcc_O2")));
    cr_assert_str_eq(target_program(probe_process(host->pid, NULL)->target), "stacks_waits_gcc_O2");
}

Test(target, text_may_end_just_before_a_hole)
{
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct target *self = probe_process(getpid(), NULL)->target;
    munmap(pages + 4096, 4096);
    char *end = strcpy(pages + 4092, "end"), text[64];
    cr_assert(target_read_text(self, (uintptr_t)end, text, sizeof text));
    cr_assert_str_eq(text, "end");
    cr_assert_not(target_read(self, (uintptr_t)end, text, sizeof text));
    end[3] = '!';
    cr_assert_not(target_read_text(self, (uintptr_t)end, text, sizeof text));
    cr_assert_not(target_read(self, UINT64_MAX, text, 1));
}

Test(target, a_process_that_is_gone_is_refused)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    siginfo_t exited;
    cr_assert_eq(waitid(P_PID, child, &exited, WEXITED | WNOWAIT), 0);
    assert_refused(child, "has exited");
    waitpid(child, NULL, 0);
    assert_refused(child, "no such process");
    assert_refused(0, "no such process");
}

Test(target, a_process_that_ends_meanwhile_says_so)
{
    struct process *host = start_oddity("plain");
    struct probe *probe = probe_process(host->pid, NULL);
    struct thread *worker = probe_thread(probe, "worker");
    process_kill(host);
    cr_assert_null(stacks_of_thread(probe->stacks, worker));
    cr_assert_not(target_inspect_thread(probe->target, NULL, worker));
    struct error error;
    cr_assert_not(target_list_threads(probe->target, &probe->snapshot, &error));
    assert_contains(error.message, "has exited");
}

static bool is_in_state(struct process *process, void *state)
{
    return strstr(read_file(textf("/proc/%d/stat", process->pid), NULL), state);
}

Test(target, a_32_bit_program_is_refused)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_pause32")));
    if (RUN(.argv = ARGS("timeout", "0.05", fixture("stacks_pause32")))->status != 124)
        cr_skip_test("this kernel runs no 32-bit programs");
    await_condition(host, is_in_state, (char[]){"pause32) S"}, "pause");
    assert_refused(host->pid, "32-bit");
}

Test(target, a_stopped_process_is_seen_to_be)
{
    struct process *host = start_oddity("plain");
    kill(host->pid, SIGSTOP);
    await_condition(host, is_in_state, (char[]){") T"}, "the stop");
    cr_assert_eq(probe_process(host->pid, NULL)->snapshot.threads->kernel.state, RUN_STOPPED);
}

Test(target, a_process_outlives_its_main_thread)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_oddities"), "headless"));
    await_condition(host, is_in_state, (char[]){") Z"}, "the end of main");
    struct probe *probe = probe_process(host->pid, NULL);
    cr_assert_eq(probe->snapshot.thread_count, 1);
    while (probe->snapshot.threads->kernel.syscall != SYS_epoll_wait)
        cr_assert(target_inspect_thread(probe->target, NULL, probe->snapshot.threads));
    assert_own_functions(probe_stack(probe, "worker"), "waits");
    struct descriptor descriptor;
    cr_assert(target_describe_fd(probe->target, (int)probe->snapshot.threads->kernel.arguments[0],
                                 &descriptor));
    cr_assert_eq(descriptor.kind, DESCRIPTOR_EPOLL);
}

Test(target, the_map_follows_an_exec)
{
    struct process *host = START(.argv = ARGS("sh", "-c", "echo before; read line; exec $0",
                                              fixture("stacks_oddities")));
    await_output(host, "before");
    struct target *target = probe_process(host->pid, NULL)->target;
    target_refresh_mappings(target);
    cr_assert_null(target_find_mapping(target, "stacks_oddities"));
    process_send(host, "\n");
    await_output(host, "ready");
    cr_assert(target_refresh_mappings(target));
    cr_assert_not_null(target_find_mapping(target, "stacks_oddities"));
    cr_assert_str_eq(target_program(target), "stacks_oddities");
}

Test(target, a_child_of_vfork_is_no_longer_read_as_its_parent_after_an_exec)
{
    struct process *host = START(.argv = ARGS(fixture("stacks_oddities"), "spawn"));
    pid_t child = (pid_t)strtol(await_output(host, "child ") + strlen("child "), NULL, 10);
    struct target *target = open_live(child, OWN_ACCESS);
    target_refresh_mappings(target);
    cr_assert_not_null(target_find_mapping(target, "stacks_oddities"));
    process_send(host, "\n");
    await_output(host, "spawned");
    cr_assert(target_refresh_mappings(target) && target_take_misreading(target));
    cr_assert_null(target_find_mapping(target, "stacks_oddities"));
    cr_assert_str_eq(target_program(target), "sh");
    target_close(target);
}

Test(target, another_users_process_is_refused_with_the_remedy)
{
    require_root();
    struct process *host = start_oddity("plain");
    become_nobody();
    assert_refused(host->pid, "belongs to user 0; run poolwatch as that user or with sudo");
}

Test(target, a_non_dumpable_host_is_read_through_its_own_descriptors)
{
    bool root = geteuid() == 0;
    struct process *host = start_oddity(root ? "nobody" : "private");
    struct live_access access = {open(textf("/proc/%d/mem", host->pid), O_RDONLY),
                                 open(textf("/proc/%d/maps", host->pid), O_RDONLY), false};
    if (root) {
        become_nobody();
    } else {
        process_send(host, "\n");
        await_output(host, "private");
    }
    assert_refused(host->pid, "not dumpable");
    struct probe *probe = probe_target(open_live(host->pid, access), NULL);
    const struct kernel_state *kernel = &probe_thread(probe, "worker")->kernel;
    cr_assert(kernel->state == RUN_WAITING && kernel->syscall == SYSCALL_UNKNOWN);
    const struct mapping *libc = target_find_mapping(probe->target, "libc[.-]*");
    char magic[SELFMAG];
    cr_assert(target_read(probe->target, libc->start, magic, sizeof magic));
    cr_assert_arr_eq(magic, ELFMAG, SELFMAG);
    cr_assert_neq(stacks_find_symbol(probe->stacks, libc, "getppid", NULL), 0);
}

static bool can_open(struct target *target, const char *path)
{
    SCOPED_FD int fd = target_open_file(target, path);
    return fd >= 0;
}

Test(target, only_regular_files_open)
{
    struct target *target = probe_process(start_oddity("plain")->pid, NULL)->target;
    cr_assert_eq(mkfifo(scratch("fifo"), 0600), 0);
    cr_assert(can_open(target, scratch_file("plain", "text")));
    cr_assert_not(can_open(target, scratch("fifo")));
    cr_assert_not(can_open(target, scratch("")));
    cr_assert_not(can_open(target, "/dev/null"));
    cr_assert_not(can_open(target, "/proc/self/status"));
}

Test(target, a_host_that_dropped_root_gets_no_file_of_roots)
{
    require_root();
    struct probe *probe = probe_process(start_oddity("nobody")->pid, NULL);
    const char *secret = scratch_file("secret", "text");
    cr_assert(chmod(scratch(""), 0755) == 0 && chmod(secret, 0644) == 0);
    cr_assert(can_open(probe->target, secret));
    cr_assert_eq(chmod(secret, 0640), 0);
    cr_assert_not(can_open(probe->target, secret));
    cr_assert_str_eq(read_file(secret, NULL), "text");

    struct stat status;
    cr_assert_eq(stat(secret, &status), 0);
    const char *forged = textf("1000-2000 r-xp 0 0:0 %lu %s\n", status.st_ino, secret);
    cr_assert_not(
        can_open(probe_target(target_open_remains(1, forged, NULL), NULL)->target, secret));
}

Test(target, a_container_is_seen_from_inside)
{
    const char *unshare = program("unshare");
    if (RUN(.argv = ARGS(unshare, "-rmpf", "true"))->status != 0)
        cr_skip_test("namespaces are not allowed here");
    cr_assert_eq(mkdir(scratch("root"), 0755), 0);
    scratch_file("outside", "text");
    const char *script = "mount -t tmpfs none root && cp $0 root/service && cd root &&"
                         "ln -s ../outside escape && exec chroot . /service";
    struct process *outer =
        START(.argv = ARGS(unshare, "-rmpf", "sh", "-c", script, fixture("stacks_waits_static")));
    await_output(outer, "ready");
    const char *child = read_file(textf("/proc/%d/task/%d/children", outer->pid, outer->pid), NULL);
    pid_t pid = (pid_t)strtol(child, NULL, 10);
    await_waiting(outer, pid);
    struct probe *probe = probe_process(pid, NULL);
    cr_assert_eq(target_inner_pid(probe->target), 1);
    const struct thread *reader = probe_thread(probe, "read");
    cr_assert(reader->inner_tid < 100 && reader->tid != reader->inner_tid);
    assert_own_functions(probe_stack(probe, "read"), "reads work");
    cr_assert(can_open(probe->target, "/service"));
    cr_assert_not(can_open(probe->target, "/escape"));
    cr_assert_not(can_open(probe->target, "/../outside"));
}

Test(target, stat_is_parsed_whatever_the_name)
{
    struct task_stat stat;
    cr_assert(task_stat_parse("7 (a) R (\n) S 1 1 1 0 -1 4194304 0 0 0 0 30 12 0", &stat));
    cr_assert(stat.state == 'S' && stat.cpu_ticks == 42 && !stat.of_kernel);
    cr_assert(task_stat_parse("2 (kthreadd) S 0 0 0 0 -1 2129984 0 0 0 0 0 1 0", &stat));
    cr_assert(stat.of_kernel);
}

Test(target, maps_are_parsed_with_odd_paths)
{
    struct memory_map *map =
        memory_map_parse(strdup("3000-4000 rw-p 00000000 00:00 0    [heap]\n"
                                "1000-2000 r-xp 0000a000 08:01 12   /a b (deleted)\n"
                                "1800-2800 r--p 00000000 08:01 13   /overlaps\n"
                                "5000-60"));
    cr_assert_eq(map->count, 2);
    const struct mapping *file = memory_map_find(map, 0x1fff);
    cr_assert(file->executable && file->file_offset == 0xa000 && file->inode == 12);
    cr_assert_str_eq(file->path, "/a b");
    cr_assert_str_eq(memory_map_find(map, 0x3000)->path, "");
    cr_assert_null(memory_map_find(map, 0x2000));
    memory_map_free(map);
}

static char *damaged_text(struct random *random, const char *text)
{
    size_t size;
    SCOPED_FREE char *bytes = mutated_copy(random, text, strlen(text), &size);
    return strndup(size ? bytes : "", size);
}

Test(target, damaged_text_is_survived)
{
    static const UT_icd row_icd = {.sz = sizeof(struct socket_row)};
    const char *maps = read_file("/proc/self/maps", NULL);
    const char *stat = read_file("/proc/self/stat", NULL);
    struct random random = {.state = 1};
    for (int round = 0; round < 5000; round++) {
        struct memory_map *map = memory_map_parse(damaged_text(&random, maps));
        FOR_EACH(mapping, map->mappings, map->count) {
            cr_assert_eq(memory_map_find(map, mapping->start), mapping);
            cr_assert_leq(memory_map_file_start(map, mapping), mapping);
            if (round > 50)
                break;
        }
        memory_map_free(map);

        SCOPED_FREE char *stat_text = damaged_text(&random, stat);
        task_stat_parse(stat_text, &(struct task_stat){0});
        SCOPED_FREE char *call = damaged_text(&random, "0 0x3 0x7f 0x20 0x7f 0xff 0x0 0x7ff 0x7f4");
        kernel_state_parse(call, &(struct kernel_state){0});
        SCOPED_FREE char *tcp = damaged_text(
            &random, " 0: 0100007F:1F90 00000000:0000 0A 00000000:00000002 00:0 0 0 0 99 1\n");
        UT_array rows;
        utarray_init(&rows, &row_icd);
        tcp_rows_parse(tcp, &rows);
        utarray_done(&rows);
    }
}

Test(target, damaged_code_is_decoded_within_its_bounds)
{
    static const char code[] =
        "\xf3\x0f\x1e\xfa\x55\x48\x89\xe5\x41\x57\x53\x48\x81\xec\x00\x01\0\0"
        "\xff\x25\0\0\0\0\xff\x54\x24\x08";
    struct code whole = {(const uint8_t *)code, sizeof code - 1, 0};
    cr_assert_eq(decode_frame_shape(whole).fixed_bytes, 16 + 256);
    cr_assert(ends_in_computed_call(whole));
    struct random random = {.state = 1};
    for (int round = 0; round < 4000; round++) {
        struct code damaged = {0};
        SCOPED_FREE uint8_t *bytes = mutated_copy(&random, code, whole.size, &damaged.size);
        damaged.bytes = bytes;
        decode_frame_shape(damaged);
        decode_fixed_call(damaged);
        ends_in_computed_call(damaged);
        decode_stub(damaged);
        decode_epilogue(damaged, round % (whole.size + 1), round % 2, &(struct epilogue){0});
        may_jump_back(damaged, round % (whole.size + 1));
    }
}

/* Each function is a nop and `call *%rax`, and then the given code. */
#define LOOPS(rest) \
    may_jump_back((struct code){(const uint8_t *)"\x90\xff\xd0" rest, 2 + sizeof(rest), 64}, 66)

Test(target, a_call_in_a_loop_is_told_from_one_that_runs_once)
{
    cr_assert(LOOPS("\xeb\xfb"));                 /* jmp back */
    cr_assert(LOOPS("\x75\xfb\x5b\xc3"));         /* jne back; pop; ret */
    cr_assert(LOOPS("\x75\x02\x5b\xc3\xeb\xf7")); /* jne on; pop; ret; on: jmp back */
    cr_assert_not(LOOPS("\x5b\xc3\xeb\xf9"));     /* pop; ret; jmp back, from a cold path */
    cr_assert_not(LOOPS("\xe9\x00\xff\xff\xff")); /* jmp to another function */
}

Test(target, an_epilogue_tells_where_the_callers_registers_are)
{
    static const char code[] = "\x0f\x05"             /* syscall */
                               "\x74\x06"             /* je out */
                               "\xe8\0\0\0\0"         /* a call that never returns */
                               "\xc3"                 /* the next function */
                               "\x48\x83\xc4\x18\x5d" /* out: add $24, %rsp; pop %rbp */
                               "\xeb\x00"             /* a tail call, of: */
                               "\x53\x5b\xc3";        /* push %rbx; pop %rbx; ret */
    struct epilogue epilogue;
    cr_assert(decode_epilogue((struct code){(const uint8_t *)code, sizeof code - 1, 64}, 65, false,
                              &epilogue));
    cr_assert_eq(epilogue.return_at, 32);
    cr_assert_eq(epilogue.restored, 1 << REGISTER_FP);
    cr_assert_eq(epilogue.saved_at[REGISTER_FP], 24);
}
