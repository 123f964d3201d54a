#include "support/harness.h"

#include <signal.h>

Test(harness, passes_input_environment_and_status)
{
    struct process *shell = RUN(.argv = ARGS("sh", "-c", "cat; echo $WORD >&2; exit 3"),
                                .env = ARGS("WORD=there"), .input = "here");
    assert_status(shell, 3);
    cr_assert_str_eq(process_stdout(shell), "here");
    cr_assert_str_eq(process_stderr(shell), "there\n");
}

Test(harness, converses_with_a_running_process)
{
    struct process *cat = START(.argv = ARGS("cat"));
    process_send(cat, "hello\n");
    cr_assert_str_eq(await_output(cat, "llo"), "llo\n");
    process_close_stdin(cat);
    assert_status(cat, 0);
}

Test(harness, kills_descendants_that_left_the_session)
{
    struct process *shell = START(.argv = ARGS("sh", "-c", "setsid sleep 600 & echo pid $!"));
    assert_status(shell, 0);
    pid_t orphan = (pid_t)strtol(await_output(shell, " "), NULL, 10);
    cr_assert_eq(kill(orphan, 0), 0);
    process_kill(shell);
    cr_assert_eq(kill(orphan, 0), -1);
}

Test(harness, finds_frames_in_whole_lines_of_json)
{
    int line = __LINE__;
    const char *text = textf("{\"stack\": [{\"function\": \"render\", \"line\": %d,"
                             " \"file\": \"harness_test.c\"}]}\n{\"unfinished",
                             line);
    json_t *lines = json_lines(scratch_file("report.json", text));
    cr_assert_eq(json_array_size(lines), 1);
    assert_json_text(lines, "0.stack.0.function", "render");
    assert_frame_at(lines, "tests/e2e/harness_test.c",
                    "= __LINE"
                    "__");
    cr_assert_null(find_frame(lines, "other"));
}
