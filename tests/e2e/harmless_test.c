/* The host is only read, and a deadlock is proven all the same. */
#include "asleep.h"

#include "base/macros.h"

#include <criterion/parameterized.h>
#include <string.h>
#include <unistd.h>

#define HOST(...) fixture("harmless_host"), __VA_ARGS__
#define DENYING(...) fixture("harmless_deny"), __VA_ARGS__, "--"

enum { FINDING = 66 };

static void need_root(void)
{
    if (geteuid() != 0)
        cr_skip_test("needs root");
}

static void assert_proven(const char *json_path)
{
    json_t *finding = json_array_get(json_lines(json_path), 0);
    assert_json_text(finding, "kind", "deadlock");
    assert_frame(finding, "assemble_report");
    cr_assert(json_is_true(json_at(finding, "proven")), "%s", json_describe(finding));
}

static void attach_and_prove(const struct process *host)
{
    struct process *attach = start_attach(host->pid, ARGS("stall=0"));
    assert_status(attach, FINDING);
    assert_proven(attach->json_path);
}

struct wait_name {
    char text[16];
};

static struct criterion_test_params each_wait(void)
{
    static struct wait_name waits[] = {{"semaphore"}, {"condvar"}, {"checked"}, {"signalled"},
                                       {"futex"},     {"pipe"},    {"poll"},    {"sleep"}};
    return cr_make_param_array(struct wait_name, waits, COUNT_OF(waits));
}

ParameterizedTestParameters(proof, with_the_library_needs_neither_ptrace_nor_bpf)
{
    return each_wait();
}

ParameterizedTest(struct wait_name *wait, proof, with_the_library_needs_neither_ptrace_nor_bpf)
{
    const char *json = scratch("check.json");
    struct process *check = START(.argv = ARGS(DENYING("kill", "ptrace", "bpf"), POOLWATCH_PATH,
                                               "check", "--json", json, "--", HOST(wait->text)));
    assert_status(check, FINDING);
    assert_proven(json);
}

ParameterizedTestParameters(proof, by_root_needs_no_ptrace)
{
    return each_wait();
}

ParameterizedTest(struct wait_name *wait, proof, by_root_needs_no_ptrace)
{
    need_root();
    struct process *host = START(.argv = ARGS(HOST(wait->text)));
    await_output(host, "ready");
    const char *json = scratch("attach.json");
    struct process *attach = RUN(.argv = ARGS(DENYING("kill", "ptrace"), POOLWATCH_PATH, "attach",
                                              "--json", json, textf("%d", host->pid)));
    assert_status(attach, FINDING);
    assert_proven(json);
}

Test(proof, with_neither_is_inferred_and_says_what_would_prove_it)
{
    struct process *host = start_asleep(ARGS(HOST("semaphore")));
    const char *pid = textf("%d", host->pid), *json = scratch("attach.json");
    struct process *plain =
        RUN(.argv = ARGS(DENYING("refuse", "bpf"), POOLWATCH_PATH, "attach", "--stall=0", pid));
    assert_status(plain, FINDING);
    assert_contains(process_stdout(plain), "inferred");
    assert_contains(process_stdout(plain), "--ptrace");

    struct process *stopping = RUN(.argv = ARGS(DENYING("refuse", "bpf"), POOLWATCH_PATH, "attach",
                                                "--stall=0", "--ptrace", "--json", json, pid));
    assert_status(stopping, FINDING);
    assert_proven(json);
}

/* HARMLESS_ATTACHES=1000 is the long form. */
Test(bystanders, in_each_kind_of_call_notice_no_attach)
{
    need_root();
    struct process *host = start_asleep(ARGS(HOST("semaphore", "bystanders")));
    long attaches = strtol(getenv("HARMLESS_ATTACHES") ?: "25", NULL, 10);
    for (long i = 0; i < attaches; i++) {
        struct process *attach = start_attach(host->pid, ARGS("stall=0"));
        assert_status(attach, FINDING);
        assert_proven(attach->json_path);
        process_close_stdin(attach);
        process_finish(attach);
    }
    process_close_stdin(host);
    assert_status(host, 0);
}

Test(bystanders, do_not_include_the_kernels_thread_for_io_uring)
{
    struct process *host = start_asleep(ARGS(HOST("semaphore", "ring")));
    if (strstr(process_stdout(host), "no io_uring"))
        cr_skip_test("needs io_uring");
    assert_contains(read_file(textf("/proc/%d/status", host->pid), NULL), "Threads:\t4\n");
    struct process *attach = start_attach(host->pid, ARGS("stall=0", "all"));
    assert_status(attach, FINDING);
    assert_contains(process_stdout(attach), "3 threads");
}

static const char *memory_of(pid_t pid)
{
    const char *status = read_file(textf("/proc/%d/status", pid), NULL);
    const char *rollup = strstr(read_file(textf("/proc/%d/smaps_rollup", pid), NULL), "Rss:");
    const char *tables = strstr(status, "VmPTE:");
    return textf("%.*s, %.*s", (int)strcspn(rollup, "\n"), rollup, (int)strcspn(tables, "\n"),
                 tables);
}

Test(memory, the_host_gains_no_page)
{
    need_root();
    struct process *host = start_asleep(ARGS(HOST("semaphore", "sparse")));
    const char *before = memory_of(host->pid);
    attach_and_prove(host);
    cr_assert_str_eq(memory_of(host->pid), before, "%s, then %s", before, memory_of(host->pid));
}

Test(memory, a_file_system_that_may_be_slow_is_not_asked)
{
    struct process *host = start_asleep(ARGS(HOST("semaphore", "remote")));
    if (strstr(process_stdout(host), "no FUSE"))
        cr_skip_test("needs root and FUSE");
    attach_and_prove(host);
    assert_lacks(process_stdout(host), "disturbed");
}

Test(sandbox, does_not_run_if_it_cannot_drop_root)
{
    need_root();
    struct process *host = start_asleep(ARGS(HOST("semaphore")));
    struct process *attach = RUN(.argv = ARGS(DENYING("refuse", "setresuid"), POOLWATCH_PATH,
                                              "attach", "--stall=0", textf("%d", host->pid)));
    assert_contains(process_stdout(attach), "forbids the sandbox");
    assert_lacks(process_stdout(attach), "proven");
}

/* The setting belongs to the PID namespace. */
Test(sandbox, runs_where_memfds_are_not_executable_by_default)
{
    need_root();
    if (access("/proc/sys/vm/memfd_noexec", W_OK) != 0)
        cr_skip_test("needs Linux 6.3");
    const char *json = scratch("check.json");
    const char *script = "[ $$ = 1 ] && echo 1 >/proc/sys/vm/memfd_noexec && \"$@\"";
    struct process *check =
        START(.argv =
                  ARGS(program("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c", script,
                       "sh", POOLWATCH_PATH, "check", "--json", json, "--", HOST("semaphore")));
    assert_status(check, FINDING);
    assert_proven(json);
}

static const char *page_for(const char *user, const char *built)
{
    struct process *host = start_asleep(ARGS(program("setpriv"), "--reuid", user, built, "futex"));
    const char *page = scratch("page.html"), *later = scratch("later.html");
    struct process *attach = start_attach(host->pid, ARGS("stall=0", textf("html=%s", page)));
    assert_status(attach, FINDING);
    assert_status(POOLWATCH("report", "--html", later, attach->json_path), FINDING);
    return textf("%s%s", read_file(page, NULL), read_file(later, NULL));
}

Test(page, quotes_only_source_that_the_hosts_user_may_read)
{
    need_root();
    const char *script = "cp \"$0\"/tests/programs/harmless/*.[ch] . && chmod 600 *.[ch] && "
                         "cc -g -D_GNU_SOURCE -I\"$0\"/analyzer -pthread -o built host.c waits.c "
                         "bystanders.c mappings.c -lseccomp && chmod 755 . built";
    assert_status(RUN(.argv = ARGS("sh", "-c", script, SOURCE_DIR)), 0);
    assert_lacks(page_for("65534", "./built"), "<figure class=source>");
    assert_contains(page_for("0", "./built"), "<figure class=source>");
}
