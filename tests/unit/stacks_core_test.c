#include "stacks_probe.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>

static struct process *start_service(void)
{
    copy_of(fixture("stacks_waits_gcc_O0"), "service");
    return start_waiting(ARGS("sh", "-c", "ulimit -c unlimited; exec ./service"));
}

static const char *gcore_of(struct process *host)
{
    TOOL("gcore", "-o", scratch("dump"), textf("%d", host->pid));
    return scratch(textf("dump.%d", host->pid));
}

static const char *kernel_core_of(struct process *host)
{
    if (strpbrk(read_file("/proc/sys/kernel/core_pattern", NULL), "|/@"))
        cr_skip_test("this machine does not put cores in the working directory");
    kill(host->pid, SIGABRT);
    await_exit(host);
    glob_t found;
    if (glob(scratch("core*"), 0, NULL, &found) != 0)
        cr_skip_test("this machine makes no cores");
    const char *path = textf("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static struct probe *probe_core(const char *path, const char *const *debug_dirs)
{
    struct error error;
    struct target *core = target_open_core(path, &error);
    cr_assert_not_null(core, "%s", error.message);
    return probe_target(core, debug_dirs);
}

/* Only the file holds those. */
static void assert_reads_constants(struct probe *core)
{
    uint64_t name;
    char text[8];
    uint64_t jobs = stacks_find_symbol(core->stacks, target_find_mapping(core->target, "service"),
                                       "jobs", "waits.c");
    cr_assert(target_read(core->target, jobs, &name, sizeof name) &&
              target_read_text(core->target, name, text, sizeof text));
    cr_assert_str_eq(text, "read");
}

static void check_core(const char *(*dump)(struct process *))
{
    struct process *host = start_service();
    struct probe *live = probe_process(host->pid, NULL);
    FOR_EACH(thread, live->snapshot.threads, live->snapshot.thread_count)
        thread->stack = stacks_of_thread(live->stacks, thread);

    struct probe *core = probe_core(dump(host), NULL);
    cr_assert(target_pid(core->target) == host->pid && !target_is_live(core->target));
    cr_assert_str_eq(target_program(core->target), "service");
    cr_assert_eq(core->snapshot.thread_count, live->snapshot.thread_count);
    FOR_EACH(before, live->snapshot.threads, live->snapshot.thread_count) {
        const struct thread *thread = snapshot_thread(&core->snapshot, before->inner_tid);
        cr_assert_eq(thread->kernel.state, RUN_WAITING);
        cr_assert_eq(thread->kernel.syscall, before->kernel.syscall);
        cr_assert_arr_eq(thread->kernel.arguments, before->kernel.arguments,
                         sizeof thread->kernel.arguments);
        const struct stack *stack = stacks_of_thread(core->stacks, thread);
        cr_assert(stack_equal(stack, before->stack), "%s\nwas\n%s", describe_stack(stack),
                  describe_stack(before->stack));
        cr_assert_not(stack->frames[stack->depth - 1].guessed);
    }
    cr_assert_null(stacks_trouble(core->stacks));
    cr_assert_not(target_describe_fd(core->target, 0, &(struct descriptor){0}));
    assert_reads_constants(core);
}

Test(core, from_gcore_shows_what_the_live_process_did)
{
    check_core(gcore_of);
}

Test(core, from_the_kernel_shows_what_the_live_process_did)
{
    check_core(kernel_core_of);
}

static const struct stack *main_stack(struct probe *probe)
{
    return stacks_of_thread(probe->stacks,
                            snapshot_thread(&probe->snapshot, target_pid(probe->target)));
}

Test(core, a_binary_that_has_changed_is_named_and_not_used)
{
    const char *path = kernel_core_of(start_service());
    cr_assert(mkdir(scratch("old"), 0700) == 0 &&
              rename(scratch("service"), scratch("old/service")) == 0);
    struct probe *missing = probe_core(path, NULL);
    assert_lacks(own_functions(main_stack(missing)), "main");
    assert_contains(stacks_trouble(missing->stacks), "service is missing");

    copy_of(fixture("stacks_waits_clang_O0"), "service");
    struct probe *changed = probe_core(path, NULL);
    assert_lacks(own_functions(main_stack(changed)), "main");
    assert_contains(stacks_trouble(changed->stacks), "service has changed");

    struct probe *found = probe_core(path, ARGS(scratch("old")));
    assert_own_functions(main_stack(found), "main");
    cr_assert_null(stacks_trouble(found->stacks));
    assert_reads_constants(found);
}

static void assert_refused(const char *path, const char *reason)
{
    struct error error;
    cr_assert_null(target_open_core(path, &error));
    assert_contains(error.message, reason);
}

static const char *with_byte(const char *bytes, size_t offset, char value)
{
    char header[sizeof(Elf64_Ehdr)];
    memcpy(header, bytes, sizeof header);
    header[offset] = value;
    return scratch_bytes("other", header, sizeof header);
}

Test(core, what_is_no_whole_core_is_refused)
{
    size_t size;
    const char *bytes = read_file(kernel_core_of(start_service()), &size);
    const size_t lengths[] = {20, 100, 5000, size / 2, size - 1};
    FOR_EACH(length, lengths, COUNT_OF(lengths))
        assert_refused(scratch_bytes("cut", bytes, *length), "cut off");
    const char *hollow = scratch_bytes("hollow", bytes, size / 100);
    cr_assert_eq(truncate(hollow, (off_t)size), 0);
    assert_refused(hollow, "lacks the stack");
    assert_refused(with_byte(bytes, EI_CLASS, ELFCLASS32), "32-bit");
    assert_refused(with_byte(bytes, offsetof(Elf64_Ehdr, e_machine), (char)EM_AARCH64),
                   "another processor");
    assert_refused(scratch("service"), "not a core file");
    assert_refused(scratch_file("empty", ""), "not a core file");
    assert_refused(scratch("missing"), "No such file");
    cr_assert_eq(mkfifo(scratch("fifo"), 0600), 0);
    assert_refused(scratch("fifo"), "not a regular file");
}

static size_t count_stacks(const char *path)
{
    struct target *core = target_open_core(path, NULL);
    if (!core)
        return 0;
    struct stacks *stacks = stacks_open(core, NULL);
    struct snapshot snapshot;
    snapshot_init(&snapshot, 0, "");
    size_t count = 0;
    cr_assert(target_list_threads(core, &snapshot, NULL));
    FOR_EACH(thread, snapshot.threads, MIN(snapshot.thread_count, 4))
        count += target_inspect_thread(core, NULL, thread) && stacks_of_thread(stacks, thread);
    snapshot_deinit(&snapshot);
    stacks_close(stacks);
    target_close(core);
    return count;
}

Test(core, damaged_cores_are_survived)
{
    enum { HEAD_BYTES = 8192 }; /* the segments, the first thread and the list of files */
    const char *path = kernel_core_of(start_service());
    SCOPED_FD int fd = open(path, O_RDWR);
    char original[HEAD_BYTES], damaged[HEAD_BYTES];
    cr_assert_eq(read(fd, original, sizeof original), sizeof original);
    struct random random = {.state = 1};
    size_t stacks = 0;
    for (int round = 0; round < 400; round++) {
        memcpy(damaged, original, sizeof damaged);
        for (int more = 0; more <= round % 16; more++)
            mutate(&random, damaged, sizeof damaged);
        cr_assert_eq(pwrite(fd, damaged, sizeof damaged, 0), sizeof damaged);
        stacks += count_stacks(path);
    }
    cr_assert_gt(stacks, 0);
}
