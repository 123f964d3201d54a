#include "support/harness.h"

#include <glob.h>
#include <stdio.h>

enum { FOUND = 66 };

static const char *output_of(const char *const *argv)
{
    struct process *process = RUN(.argv = argv, .input = "");
    assert_status(process, 0);
    return process_stdout(process);
}

/* Installs, and then moves the tree. */
static const char *install(void)
{
    output_of(ARGS(program("cmake"), "--install", BUILD_DIR, "--prefix", scratch("first")));
    cr_assert_eq(rename(scratch("first"), scratch("moved")), 0);
    return scratch("moved");
}

static void assert_diagnoses(const char *prefix)
{
    const char *hang = sample("sync_over_async");
    assert_status(RUN(.argv = ARGS(textf("%s/bin/poolwatch", prefix), "check", hang)), FOUND);

    struct process *host =
        START(.via = VIA_PRELOAD, .argv = ARGS(hang),
              .env = ARGS(textf("LD_PRELOAD=%s/lib/libpoolwatch.so", prefix), "PATH=/none"));
    assert_culprit_at(await_finding(host, "deadlock"), "samples/sync_over_async.c",
                      "holds the worker");
}

Test(install, a_moved_tree_diagnoses)
{
    assert_diagnoses(install());
}

static struct process *run_consumer_test(const char *name)
{
    return RUN(.argv = ARGS("env", "--chdir=consumer", program("ctest"), "--verbose", "-R", name));
}

static void assert_consumer_test_fails(const char *name, const char *summary)
{
    struct process *ctest = run_consumer_test(name);
    cr_assert_neq(ctest->status, 0, "%s", process_describe(ctest));
    assert_contains(process_stdout(ctest), summary);
}

Test(install, an_outside_project_finds_its_hazard)
{
    output_of(ARGS(program("cmake"), "-S", textf("%s/tests/programs/install/consumer", SOURCE_DIR),
                   "-B", "consumer", textf("-DCMAKE_PREFIX_PATH=%s", install()),
                   textf("-DREFPOOL=%s/samples/librefpool.so", BUILD_DIR)));
    output_of(ARGS(program("cmake"), "--build", "consumer"));

    assert_status(run_consumer_test("green"), 0);
    assert_consumer_test_fails("strict", "SUMMARY: poolwatch: hazard in outer");
    assert_consumer_test_fails("inverted", "SUMMARY: poolwatch: hazard in outer");
    assert_consumer_test_fails("matched", "SUMMARY: poolwatch: hazard in outer");
    assert_consumer_test_fails("squeezed", "SUMMARY: poolwatch: deadlock in outer");
    assert_contains(process_stdout(run_consumer_test("arguments")), "<a;b><><c \"d\">");
}

Test(install, the_deb_names_its_libraries_and_diagnoses)
{
    program("dpkg-shlibdeps");
    program("file");
    output_of(ARGS(program("cpack"), "-G", "DEB", "-B", scratch("packages"), "--config",
                   textf("%s/CPackConfig.cmake", BUILD_DIR)));
    glob_t found;
    cr_assert_eq(glob(scratch("packages/*.deb"), 0, NULL, &found), 0);
    const char *deb = textf("%s", found.gl_pathv[0]);
    globfree(&found);

    const char *depends = output_of(ARGS(program("dpkg-deb"), "--field", deb, "Depends"));
    assert_contains(depends, "libunwind8");
    assert_contains(depends, "libdw1");
    assert_contains(depends, "libjansson4");
    output_of(ARGS(program("dpkg-deb"), "--extract", deb, "root"));
    assert_diagnoses(scratch("root/usr"));
}

Test(install, the_man_page_has_every_command_with_its_options)
{
    const char *page = read_file(textf("%s/share/man/man1/poolwatch.1", install()), NULL);
    assert_contains(page, ".SS run\n");
    assert_contains(page, ".SS top\n");
    assert_contains(page, ".TP\n\\fB\\-\\-fail\\-on\\fI=KIND\\fR\nThe weakest");
    assert_lacks(page, "@");
}

/* `words` is the line so far, split as bash does. */
static void assert_completes(const char *words, const char *expected)
{
    const char *script =
        textf("source \"$0\"; COMP_WORDS=(poolwatch %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
              "_poolwatch \"$1\"; echo -n \"${COMPREPLY[*]}\"",
              words);
    const char *completion = SOURCE_DIR "/analyzer/packaging/completion.bash";
    cr_assert_str_eq(output_of(ARGS(program("bash"), "-c", script, completion, POOLWATCH_PATH)),
                     expected, "after: %s", words);
}

Test(install, completion_follows_the_option_table)
{
    assert_completes("r", "run report");
    assert_completes("check --f", "--fail-on");
    assert_completes("attach --f", "--follow");
    assert_completes("check --fail-on ''", "hazard saturation starvation deadlock");
    assert_completes("check --fail-on =", "hazard saturation starvation deadlock");
    assert_completes("check --stall 1s --color = a", "auto always");
    assert_completes("check --stall = 1s --sq", "--squeeze");
    assert_completes("run -- make --sq", "");
    assert_completes("run --all -- compop", "compopt");
    assert_completes("nonsense --", "");
}
