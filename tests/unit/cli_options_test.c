#include "base/macros.h"
#include "base/scoped.h"
#include "cli/flags.h"
#include "cli/option_string.h"
#include "cli/option_types.h"
#include "support/harness.h"

#include <libiberty/libiberty.h>

static struct options options;
static struct error error;

static void set_up(void)
{
    options_init(&options, COMMAND_CHECK);
}

static void tear_down(void)
{
    options_deinit(&options);
}

TestSuite(options, .init = set_up, .fini = tear_down);

static int faults_in(const char *text)
{
    int faults = 0;
    while (*text) {
        const char *before = text;
        faults += !option_string_next(&options, &text, &error);
        cr_assert_gt(text, before);
    }
    return faults;
}

static bool parse(const struct command *command, const char *const *words)
{
    options.command = command->id;
    options.operands = NULL;
    return flags_parse(&options, command, (char **)words, &error);
}

static void assert_refused(const char *const *words, const char *message)
{
    cr_assert_not(parse(&check_command, words));
    assert_contains(error.message, message);
}

Test(options, have_their_documented_defaults)
{
    cr_assert_eq(options.stall_ms, 2000);
    cr_assert_eq(options.confirm_ms, 10000);
    cr_assert_eq(options.timeout_ms, 0);
    cr_assert_eq(options.fail_on, FINDING_DEADLOCK);
    cr_assert_eq(options.max_stall_ms, 600000);
}

Test(options, durations_take_units_and_fractions)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {{"250ms", 250},  {"2", 2000},      {"1.5s", 1500},  {".5", 500},  {"2 S", 2000},
                 {"1.5m", 90000}, {"2min", 120000}, {"1h", 3600000}, {"0.1ms", 1}, {"0", 0}};
    FOR_EACH(each, cases, COUNT_OF(cases)) {
        cr_assert(option_set(&options, option_find("timeout"), each->text, &error));
        cr_assert_eq(options.timeout_ms, each->ms, "%s", each->text);
    }
}

Test(options, a_bad_duration_is_named_and_changes_nothing)
{
    const char *const bad[] = {"-1",   "s",   "1x",  "1,5",   "1e3",
                               "0x10", "inf", "nan", "1.2.3", "999d"};
    FOR_EACH(text, bad, COUNT_OF(bad)) {
        cr_assert_not(option_set(&options, option_find("stall"), *text, &error), "%s", *text);
        assert_contains(error.message, *text);
        cr_assert_eq(options.stall_ms, 2000);
    }
}

Test(options, the_variable_may_be_typed_loosely)
{
    cr_assert_eq(faults_in(" Stall = 5s ::--fail_on=Hazard:all:github=no\r\n"), 0);
    cr_assert_eq(options.stall_ms, 5000);
    cr_assert_eq(options.fail_on, FINDING_HAZARD);
    cr_assert(options.all && !options.github);
}

Test(options, values_can_hold_colons)
{
    cr_assert_eq(faults_in("json=/a/12:30.json:on-finding=post http://h:80/x:log='/b:all':all"), 0);
    cr_assert_str_eq(options.json, "/a/12:30.json");
    cr_assert_str_eq(options.on_finding, "post http://h:80/x");
    cr_assert_str_eq(options.log, "/b:all");
    cr_assert(options.all);
    cr_assert_eq(faults_in("on-finding=\"/my dir/page\" --now:stall=1"), 0);
    cr_assert_str_eq(options.on_finding, "\"/my dir/page\" --now");
}

Test(options, a_space_or_a_comma_parts_settings_too)
{
    const char *const texts[] = {
        "json=/r.json stall=3s all",       "json=/r.json,stall=3s,all,",
        "all json='/r.json', stall=3s",    "stall=3s;all\njson=/r.json\n",
        "--json=/r.json --stall=3s --all", "stall=3s:all json=/r.json",
    };
    FOR_EACH(text, texts, COUNT_OF(texts)) {
        tear_down();
        set_up();
        cr_assert_eq(faults_in(*text), 0, "%s: %s", *text, error.message);
        cr_assert_str_eq(options.json, "/r.json", "%s", *text);
        cr_assert(options.stall_ms == 3000 && options.all, "%s", *text);
    }
    cr_assert_eq(faults_in("log=/ci/os=linux,jdk=17/my log"), 0);
    cr_assert_str_eq(options.log, "/ci/os=linux,jdk=17/my log");
}

Test(options, a_setting_is_never_taken_for_part_of_a_value)
{
    cr_assert_eq(faults_in("json=/r.json failon=hazard"), 1);
    assert_contains(error.message, "did you mean \"fail-on\"?");
    cr_assert_eq(faults_in("on-finding=./page stall=3s"), 1);
    assert_contains(error.message, "holds \"stall=\"");
    cr_assert_eq(faults_in("on-finding=./page all --color=no"), 0);
    cr_assert_eq(faults_in("on-finding='./page stall=3s' all"), 0);
    cr_assert_str_eq(options.on_finding, "./page stall=3s");
}

Test(options, a_fault_in_the_variable_spares_the_rest)
{
    cr_assert_eq(faults_in("stlal=1s:confirm=3s"), 1);
    assert_contains(error.message, "did you mean \"stall\"?");
    cr_assert_eq(options.confirm_ms, 3000);
    cr_assert_eq(faults_in("log='/never/closed"), 1);
    assert_contains(error.message, "no closing quote");
}

Test(options, flags_win_over_the_variable)
{
    cr_assert(parse(&check_command, ARGS("check", "--stall", "1s", "true")));
    cr_assert_eq(faults_in("stall=9s:confirm=9s:follow"), 0);
    cr_assert_eq(options.stall_ms, 1000);
    cr_assert_eq(options.confirm_ms, 9000);
    cr_assert_not(options.follow);
}

Test(options, flags_end_where_the_command_begins)
{
    const char *const *words = ARGS("check", "--all", "ls", "--color", "--", "-h");
    cr_assert(parse(&check_command, words));
    cr_assert_eq((const char *const *)options.operands, words + 2);
    words = ARGS("check", "--", "--all");
    cr_assert(parse(&check_command, words));
    cr_assert_eq((const char *const *)options.operands, words + 2);
}

Test(options, flags_may_follow_a_process_id)
{
    cr_assert(parse(&attach_command, ARGS("attach", "12", "--debug-dir=/", "--debug-dir=/proc")));
    cr_assert_str_eq(options.operands[0], "12");
    cr_assert_str_eq(options.debug_dirs[1], "/proc");
    cr_assert_null(options.debug_dirs[2]);
}

Test(options, a_bad_flag_is_explained)
{
    assert_refused(ARGS("check", "--all", "--supressions=x", "true"), "mean --suppressions?");
    assert_refused(ARGS("check", "--colour=never", "true"), "mean --color?");
    assert_refused(ARGS("check", "-xyz", "true"), "unknown option -xyz");
    assert_refused(ARGS("check", "--follow", "true"), "check has no --follow");
    assert_refused(ARGS("check", "--all=1", "true"), "--all takes no value");
    assert_refused(ARGS("check", "--json", "--", "true"), "--json needs a value");
    assert_refused(ARGS("check", "--json"), "--json needs a value");
    assert_refused(ARGS("check", "--squeeze=0", "true"), "from 1 up");
    assert_refused(ARGS("check"), "needs a CMD");
}

Test(options, any_quoted_value_comes_back_whole)
{
    struct random random = {.state = 1};
    for (int round = 0; round < 2000; round++) {
        static const char letters[] = "ab:= '-\\\n";
        char value[12] = "";
        for (size_t i = 0, length = 1 + random_below(&random, sizeof value - 1); i < length; i++)
            value[i] = letters[random_below(&random, strlen(letters))];
        SCOPED_FREE char *text = xasprintf("on-finding=\"%s\":squeeze=%d", value, round + 1);
        cr_assert_eq(faults_in(text), 0, "%s", text);
        cr_assert_str_eq(options.on_finding, value);
        cr_assert_eq(options.squeeze, round + 1);
    }
}

Test(options, damaged_text_yields_sound_values_or_a_message)
{
    static const char sound[] = "stall=1.5s:json='/a:b':all:fail-on=hazard:squeeze=2:color=never";
    struct random random = {.state = 2};
    for (int round = 0; round < 5000; round++) {
        size_t size;
        SCOPED_FREE char *bytes = mutated_copy(&random, sound, sizeof sound, &size);
        const char *text = textf("%.*s", (int)size, size ? bytes : "");
        if (faults_in(text))
            assert_contains(error.message, OPTIONS_VARIABLE ": ");
        SCOPED_FREE char *flag = xasprintf("--%s", text);
        *error.message = '\0';
        cr_assert(parse(&check_command, ARGS("check", flag, "true")) || *error.message);
        cr_assert(options.stall_ms >= 0 && options.squeeze >= 0);
    }
}

static const char *row_of(const struct option_spec *spec)
{
    const struct command *const commands[] = {&run_command,  &check_command,  &attach_command,
                                              &scan_command, &report_command, &top_command,
                                              &watch_command};
    const char *takers = "";
    FOR_EACH(each, commands, COUNT_OF(commands))
        if (spec->commands & (*each)->id)
            takers = textf("%s%s%s", takers, *takers ? ", " : "",
                           *each == &watch_command ? "preload" : (*each)->name);
    const char *placeholder = spec->type->placeholder;
    return textf("| `--%s%s%s` | %s | %s | %s |\n", spec->name, placeholder ? " " : "",
                 placeholder ?: "", spec->help, spec->fallback ?: "", takers);
}

Test(options, the_manual_has_the_same_table)
{
    const char *rows = "";
    FOR_EACH(spec, option_table, option_count)
        rows = textf("%s%s", rows, row_of(spec));
    const char *manual = read_file(SOURCE_DIR "/docs/options.md", NULL);
    cr_assert(strstr(manual, textf("---|\n%s\n", rows)), "docs/options.md should hold:\n%s", rows);
}
