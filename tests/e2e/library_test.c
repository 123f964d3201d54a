/* The library is loaded into other people's programs, so what it brings along matters. */
#include "base/macros.h"
#include "base/scoped.h"
#include "support/harness.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <gnu/lib-names.h>
#include <string.h>

static const char *inspect(const char *const *argv)
{
    struct process *tool = RUN(.argv = argv);
    assert_status(tool, 0);
    return process_stdout(tool);
}

Test(library, needs_libc_alone)
{
    const char *dynamic = inspect(ARGS(program("readelf"), "--dynamic", LIBRARY_PATH));
    assert_contains(dynamic, "[" LIBC_SO "]");
    /* Before glibc 2.34, libpthread and libdl are files of their own. */
    cr_assert_eq(count_of_text(dynamic, "(NEEDED)"), __GLIBC_PREREQ(2, 34) ? 1 : 3, "%s", dynamic);
}

static bool is_hook(const char *symbol)
{
    /* The last are libc's too, but newer than some that the tests run on. */
    static const char *const beside_libc[] = {
        "refpool_*",         "g_thread_pool_*",        "_ZN*QThreadPool*", "_ZN3tbb6detail*",
        "poolwatch_note_v1", "__asan_default_options", "*_clockwait",      "epoll_pwait2",
    };
    FOR_EACH(pattern, beside_libc, COUNT_OF(beside_libc))
        if (fnmatch(*pattern, symbol, 0) == 0)
            return true;
    return dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), symbol) ||
           dlsym(dlopen(LIBPTHREAD_SO, RTLD_LAZY), symbol);
}

Test(library, exports_only_its_hooks)
{
    const char *symbols =
        inspect(ARGS(program("nm"), "--dynamic", "--defined-only", "--portability", LIBRARY_PATH));
    assert_contains(symbols, "pthread_cond_wait");

    SCOPED_FREE char *lines = strdup(symbols);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && *line;) {
        char *symbol = strsep(&line, " ");
        symbol[strcspn(symbol, "@")] = '\0';
        bool names_a_version = *line == 'A';
        cr_expect(names_a_version || is_hook(symbol), "%s is exported", symbol);
    }
}

Test(library, the_hottest_hooks_have_no_frame)
{
    static const char *const hooks[] = {"sem_post", "pthread_cond_signal"};
    FOR_EACH(hook, hooks, COUNT_OF(hooks)) {
        const char *code = inspect(ARGS(program("objdump"), "--no-show-raw-insn", "--section=.text",
                                        textf("--disassemble=%s", *hook), LIBRARY_PATH));
        assert_contains(code, "\tjmp");
        assert_lacks(code, "\tcall");
#ifndef __clang__ /* which sets up a frame pointer to find the stack pointer */
        assert_lacks(code, "\tpush");
#endif
    }
}

/* A dry run starts from these, and only the hook's frame has them without stopping the thread. */
Test(library, wait_hooks_save_every_callee_saved_register)
{
    static const char *const hooks[] = {"sem_wait", "pthread_cond_wait", "nanosleep", "read",
                                        "write",    "epoll_wait",        "syscall"};
    static const char *const registers[] = {"rbp", "r15", "r14", "r13", "r12", "rbx"};
    FOR_EACH(hook, hooks, COUNT_OF(hooks)) {
        const char *code = inspect(ARGS(program("objdump"), "--no-show-raw-insn", "--section=.text",
                                        textf("--disassemble=%s", *hook), LIBRARY_PATH));
        FOR_EACH(name, registers, COUNT_OF(registers))
            assert_contains(code, textf("%%%s\n", *name));
        cr_assert_geq(count_of_text(code, "\tpush"), COUNT_OF(registers), "%s", code);
    }
}

static const char HEADER_USER[] = "#include <poolwatch.h>\n"
                                  "int main(void)\n"
                                  "{\n"
                                  "    int pool;\n"
                                  "    return poolwatch_pool_created(&pool, \"own\", 8);\n"
                                  "}\n";

static void assert_header_works(const char *compiler, const char *language, const char *position)
{
    const char *user = scratch("user");
    inspect(ARGS(program(compiler), "-Wall", "-Wextra", "-Werror", "-pedantic",
                 ("-I" SOURCE_DIR "/preload/include"), "-x", language, textf("-f%s", position),
                 textf("-%s", position), scratch_file("user.c", HEADER_USER), "-o", user));
    assert_status(RUN(.argv = ARGS(user)), 8);
    assert_status(RUN(.via = VIA_CHECK, .argv = ARGS(user), .options = ARGS("squeeze=2")), 2);
}

static void assert_header_works_with(const char *compiler)
{
    assert_header_works(compiler, "c", "pie");
    assert_header_works(compiler, "c", "no-pie");
    assert_header_works(compiler, "c++", "no-pie");
}

Test(library, header_works_with_gcc)
{
    assert_header_works_with("gcc");
}

Test(library, header_works_with_clang)
{
    assert_header_works_with("clang");
}
