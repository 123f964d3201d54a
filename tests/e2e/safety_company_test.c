/* Other code that takes over libc's calls, and other people's tests of threads. */
#include "base/macros.h"
#include "safety_support.h"

#include <string.h>
#include <unistd.h>

static void assert_gets_on_with(const char *allocator, const char *settings)
{
    const char *alone = textf("LD_PRELOAD=%s", allocator);
    struct process *plain = RUN(.argv = HOST("fork"), .env = ARGS(alone, settings));
    if (strstr(process_stderr(plain), "cannot be preloaded"))
        cr_skip_test("%s is not installed", allocator);

    const char *orders[] = {textf("%s:%s", alone, LIBRARY_PATH),
                            textf("LD_PRELOAD=%s:%s", LIBRARY_PATH, allocator)};
    FOR_EACH(order, orders, COUNT_OF(orders)) {
        const char *const *env = ARGS(*order, settings);
        struct process *host = RUN(.via = VIA_PRELOAD, .argv = HOST("fork"), .env = env);
        assert_healthy(host);
        cr_assert_str_eq(process_stdout(host), process_stdout(plain));
        host = START(.via = VIA_PRELOAD, .argv = HOST("plain", "hang"), .env = env);
        assert_culprit(await_finding(host, "deadlock"), "render_page");
    }
}

Test(allocators, jemalloc)
{
    assert_gets_on_with("libjemalloc.so.2", "MALLOC_CONF");
}

/* The first thread is made from within malloc(), before any constructor. */
Test(allocators, jemalloc_with_its_own_threads)
{
    assert_gets_on_with("libjemalloc.so.2", "MALLOC_CONF=background_thread:true");
}

Test(allocators, tcmalloc)
{
    assert_gets_on_with("libtcmalloc_minimal.so.4", "MALLOC_CONF");
}

static void assert_sanitizer_works(const char *compiler, const char *sanitizer, const char *bug,
                                   const char *complaint)
{
    const char *host = scratch("host"), *sources = SOURCE_DIR "/tests/programs/safety";
    struct process *build =
        RUN(.argv = ARGS(program(compiler), "-g", "-D_GNU_SOURCE", "-pthread",
                         textf("-fsanitize=%s", sanitizer), ("-I" SOURCE_DIR "/preload/include"),
                         "host.c", "pool.c", "bugs.c", "-o", host),
            .directory = sources);
    if (build->status != 0 || RUN(.argv = ARGS(host, "many_threads"))->status != 0)
        cr_skip_test("-fsanitize=%s does not work with %s here", sanitizer, compiler);

    assert_unnoticed(ARGS(host, "many_threads"));
    assert_healthy(RUN(.via = VIA_CHECK, .argv = ARGS(host, "many_threads")));

    struct process *check = RUN(.via = VIA_CHECK, .argv = ARGS(host, "hazard"));
    assert_status(check, 0);
    assert_culprit(await_finding(check, "hazard"), "render_page");

    check = RUN(.via = VIA_CHECK, .argv = ARGS(host, "plain", "hang"));
    assert_status(check, 66);
    assert_culprit(await_finding(check, "deadlock"), "render_page");

    await_output(START(.via = VIA_CHECK, .argv = ARGS(host, bug)), complaint);
}

Test(sanitizers, address_with_gcc)
{
    assert_sanitizer_works("gcc", "address", "leak", "LeakSanitizer");
}

Test(sanitizers, address_with_clang)
{
    assert_sanitizer_works("clang", "address", "leak", "LeakSanitizer");
}

Test(sanitizers, thread_with_gcc)
{
    assert_sanitizer_works("gcc", "thread", "race", "data race");
}

Test(sanitizers, thread_with_clang)
{
    assert_sanitizer_works("clang", "thread", "race", "data race");
}

Test(tools, valgrind)
{
    assert_unnoticed(ARGS(program("valgrind"), "-q", "--tool=none", fixture("safety_host"), "c11"));
}

Test(others, glib_tests)
{
    static const char *const names[] = {"asyncqueue", "once", "task", "thread", "thread-pool"};
    FOR_EACH(name, names, COUNT_OF(names)) {
        const char *test = textf("/usr/libexec/installed-tests/glib/%s", *name);
        if (access(test, X_OK) != 0)
            cr_skip_test("%s is not installed", test);
        assert_status(RUN(.via = VIA_PRELOAD, .argv = ARGS(test)), RUN(.argv = ARGS(test))->status);
    }
}

Test(others, cpython_tests)
{
    const char *const *tests = ARGS(program("python3"), "-m", "unittest", "test.test_thread",
                                    "test.test_threading_local", "test.test_threadedtempfile");
    if (RUN(.argv = tests)->status != 0)
        cr_skip_test("Python's own tests are not installed");
    assert_healthy(RUN(.via = VIA_PRELOAD, .argv = tests));
}
