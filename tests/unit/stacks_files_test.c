/* Binaries as they are in production: stripped, deleted, replaced, damaged. */
#include "stacks_probe.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/debug_info.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define WAITS "stacks_waits_gcc_O2"

static const char *stripped(const char *name, const char *debug_path)
{
    const char *copy = copy_of(fixture(name), "service");
    TOOL("objcopy", "--only-keep-debug", copy, debug_path);
    TOOL("strip", copy);
    return copy;
}

static const struct stack *reader_in(struct process *host, const char *const *debug_dirs)
{
    return probe_stack(probe_process(host->pid, debug_dirs), "read");
}

static void assert_named(const struct stack *stack)
{
    assert_own_functions(stack, "reads work");
    assert_line(stack_culprit(stack), WAITS_SOURCE, "/* the read */");
}

static const char *folder(const char *name)
{
    TOOL("mkdir", "-p", scratch(name));
    return scratch(name);
}

Test(files, a_stripped_binary_gives_offsets_that_addr2line_takes)
{
    const char *service = stripped(WAITS, scratch("elsewhere"));
    const struct stack *stack = reader_in(start_waiting(ARGS(service)), NULL);
    assert_own_functions(stack, "? ?");
    const struct frame *culprit = stack_culprit(stack);
    cr_assert_str_eq(culprit->module, service);
    struct process *tool = RUN(.argv = ARGS(program("addr2line"), "-e", fixture(WAITS),
                                            textf("%#lx", culprit->offset)));
    assert_contains(process_stdout(tool),
                    textf("waits.c:%d", marked_line(WAITS_SOURCE, "/* the read */")));
}

Test(files, debug_file_by_build_id_live_and_for_a_saved_stack)
{
    struct process *host = start_waiting(ARGS(stripped(WAITS, scratch("elsewhere"))));
    const struct stack *saved = probe_stack(probe_process(host->pid, NULL), "inline");
    const char *id = stack_culprit(saved)->build_id;
    const char *place = folder(textf("debug/.build-id/%.2s", id));
    cr_assert_eq(rename(scratch("elsewhere"), textf("%s/%s.debug", place, id + 2)), 0);
    const char *const *dirs = ARGS(scratch("missing"), scratch("debug"));
    assert_named(reader_in(host, dirs));

    struct namer *namer = namer_open(dirs);
    const struct stack *renamed = namer_rename(namer, saved);
    assert_own_functions(renamed, "inlined inlines work");
    cr_assert(stack_equal(namer_rename(namer, renamed), renamed));
    namer_close(namer);
}

Test(files, a_debug_dir_may_hold_the_file_under_any_name)
{
    const char *const *dirs = ARGS(folder("debug"));
    struct process *host = start_waiting(ARGS(stripped(WAITS, scratch("debug/v1.2.sym"))));
    copy_of(fixture("stacks_waits_gcc_O0"), "debug/service");
    assert_named(reader_in(host, dirs));
}

static void check_debuglink(const char *name)
{
    const char *link = scratch("service.dbg");
    const char *service = stripped(name, link);
    TOOL("objcopy", "--add-gnu-debuglink", link, service);
    struct process *host = start_waiting(ARGS(service));
    assert_named(reader_in(host, NULL));

    TOOL("objcopy", "--only-keep-debug", fixture("stacks_waits_gcc_O0"), link);
    assert_own_functions(reader_in(host, NULL), "? ?");

    cr_assert(unlink(link) == 0 && mkfifo(link, 0600) == 0);
    assert_own_functions(reader_in(host, NULL), "? ?");
}

Test(files, debuglink_is_checked_by_build_id)
{
    check_debuglink(WAITS);
}

Test(files, debuglink_is_checked_by_checksum)
{
    check_debuglink("stacks_waits_no_build_id");
}

Test(files, shared_dwarf_is_used_but_never_waited_for)
{
    const char *service = copy_of(fixture(WAITS), "service"), *common = scratch("common");
    TOOL("dwz", "-m", common, service, copy_of(fixture("stacks_waits_gcc_O2_fp"), "sibling"));
    struct process *host = start_waiting(ARGS(service));
    assert_own_functions(probe_stack(probe_process(host->pid, NULL), "inline"),
                         "inlined inlines work");
    /* For the same file, the DWARF that is open already would serve. */
    host = start_waiting(ARGS(copy_of(service, "again")));
    cr_assert(unlink(common) == 0 && mkfifo(common, 0600) == 0);
    assert_own_functions(probe_stack(probe_process(host->pid, NULL), "inline"), "inlines work");
}

static struct debug_info *open_debug_info(const char *path)
{
    struct binary file;
    cr_assert(binary_open(&file, open(path, O_RDONLY)));
    struct debug_info *info =
        debug_info_open(&file, &(struct debug_search){0}, (struct debug_wanted){.path = path});
    binary_close(&file);
    cr_assert_not_null(info);
    return info;
}

Test(files, dwarf_is_opened_once_for_a_file_and_lasts_until_its_last_user)
{
    const char *service = copy_of(fixture(WAITS), "service");
    TOOL("objcopy", "--compress-debug-sections", service);
    struct debug_info *first = open_debug_info(service), *second = open_debug_info(service);
    struct debug_info *of_copy = open_debug_info(copy_of(service, "copy"));
    cr_assert_eq(first, second);
    cr_assert_neq(first, of_copy);
    debug_info_close(first);
    assert_named(reader_in(start_waiting(ARGS(service)), NULL));
    debug_info_close(second);
    debug_info_close(of_copy);
}

/* Answers one request as a debuginfod server does. */
static void serve_file(int listener, const char *build_id, const char *path)
{
    size_t size;
    const char *bytes = read_file(path, &size);
    if (fork() != 0)
        return;
    alarm(30);
    char request[4096] = "";
    FILE *client = fdopen(accept(listener, NULL, NULL), "w");
    if (read(fileno(client), request, sizeof request - 1) > 0 && strstr(request, build_id)) {
        fprintf(client, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
        fwrite(bytes, 1, size, client);
    }
    _exit(fclose(client));
}

/* Returns the listening socket that DEBUGINFOD_URLS now names. */
static int configure_debuginfod(void)
{
    program("debuginfod-find");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert(bind(listener, &address, size) == 0 && listen(listener, SOMAXCONN) == 0 &&
              getsockname(listener, &address, &size) == 0);
    setenv("no_proxy", "*", true);
    setenv("DEBUGINFOD_CACHE_PATH", scratch("cache"), true);
    setenv("DEBUGINFOD_URLS", textf("http://127.0.0.1:%d", ntohs(address.sin_port)), true);
    return listener;
}

Test(files, debuginfod_is_asked_once_it_is_configured)
{
    unsetenv("DEBUGINFOD_URLS");
    struct process *host = start_waiting(ARGS(stripped(WAITS, scratch("elsewhere"))));
    const struct stack *bare = reader_in(host, NULL);
    assert_own_functions(bare, "? ?");

    SCOPED_FD int listener = configure_debuginfod();
    serve_file(listener, stack_culprit(bare)->build_id, scratch("elsewhere"));
    assert_named(reader_in(host, NULL));
}

Test(files, a_silent_debuginfod_server_is_asked_only_once)
{
    SCOPED_FD int listener = configure_debuginfod();
    setenv("DEBUGINFOD_TIMEOUT", "1", true);
    struct process *host = start_waiting(ARGS(stripped(WAITS, scratch("elsewhere"))));
    assert_own_functions(reader_in(host, NULL), "? ?");
    assert_own_functions(reader_in(host, NULL), "? ?");

    cr_assert_eq(fcntl(listener, F_SETFL, O_NONBLOCK), 0);
    int calls = 0;
    while (accept(listener, NULL, NULL) >= 0)
        calls++;
    cr_assert_eq(calls, 1);
}

/* Leaves us as little as an ordinary user has: the links in map_files no longer open. */
static void drop_administration(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    cr_assert_eq(syscall(SYS_capget, &header, sets), 0);
    sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    sets[CAP_TO_INDEX(CAP_CHECKPOINT_RESTORE)].effective &= ~CAP_TO_MASK(CAP_CHECKPOINT_RESTORE);
    cr_assert_eq(syscall(SYS_capset, &header, sets), 0);
}

Test(files, a_replaced_program_and_libc_are_still_the_running_ones)
{
    Dl_info system;
    cr_assert(dladdr((void *)pthread_testcancel, &system)); /* with read(), in libpthread once */
    const char *libc = copy_of(system.dli_fname, basename(system.dli_fname));
    const char *service = copy_of(fixture(WAITS), "service");
    struct process *host =
        start_waiting(ARGS("env", textf("LD_LIBRARY_PATH=%s", scratch("")), service));
    cr_assert(unlink(service) == 0 && unlink(libc) == 0 && mkfifo(libc, 0600) == 0);
    copy_of(fixture("stacks_waits_gcc_O0"), "service");
    assert_named(reader_in(host, NULL));

    drop_administration();
    const struct stack *stack = reader_in(host, NULL);
    assert_named(stack);
    cr_assert_str_eq(stack->frames->module, libc);
    cr_assert(stack_find(stack, "read")->library);
}

Test(files, a_debug_file_that_shrinks_while_in_use_is_survived)
{
    const char *const *dirs = ARGS(folder("debug"));
    struct process *host = start_waiting(ARGS(stripped(WAITS, scratch("debug/service"))));
    struct probe *probe = probe_process(host->pid, dirs);
    assert_named(probe_stack(probe, "read"));
    cr_assert_eq(truncate(scratch("debug/service"), 0), 0);
    assert_own_functions(probe_stack(probe, "lock"), "? work");
}

static void name_everything(const char *path, size_t *functions)
{
    struct stat status;
    cr_assert_eq(stat(path, &status), 0);
    const char *map = textf("10000-20000 r-xp 0 0:0 %lu %s\n", status.st_ino, path);
    struct target *target = target_open_remains(1, map, NULL);
    struct stacks *stacks = stacks_open(target, NULL);
    for (uint64_t address = 0x11000; address < 0x11800; address += 23) {
        uint64_t copy[] = {0x70010, address, 0x70020, address + 64, 0, address + 128, 0, 0};
        const struct stack *stack = stacks_of_copy(stacks, 0x70000, copy, sizeof copy);
        *functions += stack && stack->frames->function;
    }
    stacks_close(stacks);
    target_close(target);
}

Test(files, damaged_binaries_are_survived)
{
    size_t size, functions = 0;
    const char *original = read_file(fixture(WAITS), &size);
    struct random random = {.state = 1};
    for (int round = 0; round < 300; round++) {
        size_t damaged_size;
        SCOPED_FREE void *damaged = mutated_copy(&random, original, size, &damaged_size);
        for (int more = 0; damaged_size && more < round % 32; more++)
            mutate(&random, damaged, damaged_size);
        const char *path = scratch_bytes("damaged", damaged, damaged_size);
        cr_assert_eq(chmod(path, 0644), 0);
        name_everything(path, &functions);
    }
    cr_assert_gt(functions, 0);
}
