#include "base/scoped.h"
#include "example_finding.h"
#include "support/harness.h"
#include "tell/fingerprint.h"
#include "tell/suppressions.h"

static const char *fingerprint(const struct finding *finding)
{
    return textf("%s", fingerprint_of(finding).text);
}

static const char *fingerprint_at(const struct stack *stack)
{
    struct finding *finding = example_finding();
    finding->parties->waiters->stack = stack;
    return fingerprint(finding);
}

Test(fingerprint, survives_a_rebuild_a_move_and_a_stronger_kind)
{
    struct finding *finding = example_finding();
    finding->kind = FINDING_HAZARD;
    finding->pid++;
    finding->parties->next = NULL;
    finding->parties->waiters->count = 1;
    finding->parties->waiters->stack =
        STACK({"render_page", "/ci/42/svc.c", 99, .module = "/tmp/a"});
    cr_assert_str_eq(fingerprint(finding), fingerprint(example_finding()));
    cr_assert_str_eq(fingerprint(finding), "17c1ee83", "users' files hold this value");
}

static const char *fingerprint_under(size_t wrappers, bool known, const char *caller)
{
    struct frame frames[] = {USER("Impl::Wait", 1), USER("Future::Wait", 2),
                             USER("Future::result", 3), USER(caller, 4)};
    FOR_EACH(frame, frames, 3)
        frame->library = frame->packaged = known;
    return fingerprint_at(example_stack(frames + 3 - wrappers, wrappers + 1));
}

Test(fingerprint, outlasts_knowing_a_package_unless_it_named_only_the_package)
{
    cr_assert_str_eq(fingerprint_under(2, true, "render"), fingerprint_under(2, false, "render"));
    cr_assert_str_eq(fingerprint_under(3, false, "render"), fingerprint_under(3, false, "store"));
    cr_assert_str_neq(fingerprint_under(3, true, "render"), fingerprint_under(3, true, "store"));
}

Test(fingerprint, of_a_saturation_does_not_follow_the_lesser_sites)
{
    for (char name[] = "a"; *name <= 'z'; ++*name) {
        struct finding *finding = example_saturation();
        example_waiters(finding->parties, 15, STACK(USER(name, 1)));
        cr_assert_str_eq(fingerprint(finding), fingerprint(example_saturation()));
    }
}

Test(fingerprint, ignores_what_compilers_number)
{
    static const char *const twins[][2] = {
        {"main::{lambda()#1}::operator()", "main::{lambda()#12}::operator()"},
        {"main::$_0::operator()", "main::$_3::operator()"},
        {"Jobs.lambda$main$0", "Jobs.lambda$main$4"},
        {"Jobs+<>c__DisplayClass3_0.<Run>b__0", "Jobs+<>c__DisplayClass10_1.<Run>b__2"},
        {"jobs::run::h0123456789abcdef", "jobs::run::hfedcba9876543210"},
        {"render", "render.constprop.0.isra.0"},
    };
    for (size_t i = 0; i < COUNT_OF(twins); i++)
        cr_assert_str_eq(fingerprint_at(STACK(USER(twins[i][0], 1))),
                         fingerprint_at(STACK(USER(twins[i][1], 2))), "%s", twins[i][0]);
}

Test(fingerprint, tells_bugs_apart_even_behind_one_wrapper)
{
    cr_assert_str_neq(fingerprint_at(STACK(USER("step1", 1))),
                      fingerprint_at(STACK(USER("step2", 1))));
    cr_assert_str_neq(fingerprint_at(STACK(USER("future_get", 1), USER("render", 2))),
                      fingerprint_at(STACK(USER("future_get", 1), USER("index", 2))));
}

Test(fingerprint, does_not_depend_on_which_group_is_larger)
{
    const struct stack *stacks[] = {STACK(USER("left", 1)), STACK(USER("right", 2))};
    const char *found[2];
    for (int first = 0; first < 2; first++) {
        struct finding finding = {0};
        struct party *pool = example_party(&finding, "pool", ROLE_CAUSE);
        example_waiters(pool, 3, stacks[first]);
        example_waiters(pool, 1, stacks[!first]);
        found[first] = fingerprint(&finding);
    }
    cr_assert_str_eq(found[0], found[1]);
}

static struct error error;

static struct suppressions *read_bytes(const char *bytes, size_t size)
{
    SCOPED_FILE FILE *in = example_input(bytes, size);
    return suppressions_read(in, "known.supp", &error);
}

static bool suppresses(const char *text, const struct finding *finding)
{
    struct suppressions *suppressions = read_bytes(text, strlen(text));
    cr_assert_not_null(suppressions, "%s", error.message);
    bool matched = suppressions_match(suppressions, finding);
    suppressions_free(suppressions);
    return matched;
}

Test(suppressions, match_functions_files_modules_pools_and_fingerprints)
{
    const char *const matching[] = {"deadlock:render_page",
                                    "deadlock:^run_*b$",
                                    "deadlock:^svc.c$",
                                    "deadlock:svc.c:16",
                                    "deadlock:libglib",
                                    "*:^render$",
                                    "deadlock:17C1EE83",
                                    "deadlock:[17c1ee83]",
                                    "\xef\xbb\xbf# old\r\n\r\n Deadlock : page # why\r\n"};
    const char *const others[] = {
        "hazard:render_page",    "deadlock:^page",  "deadlock:r?nder",   "deadlock:svc.c:1",
        "deadlock:handle_thumb", "deadlock:^http$", "# deadlock:render", ""};
    FOR_EACH(text, matching, COUNT_OF(matching))
        cr_assert(suppresses(*text, example_finding()), "%s", *text);
    FOR_EACH(text, others, COUNT_OF(others))
        cr_assert_not(suppresses(*text, example_finding()), "%s", *text);
}

Test(suppressions, the_offered_line_suppresses_that_finding_only)
{
    const struct finding *finding = example_finding_with(HOSTILE);
    const char *line = WRITTEN(suppressions_print_line_for(out, finding));
    assert_plain_text(line);
    cr_assert(suppresses(line, finding));
    cr_assert_not(suppresses(line, example_finding()));
}

Test(suppressions, count_matches_and_warn_of_unused_lines)
{
    const char *text = "deadlock:render\n\nhazard:gone\n";
    struct suppressions *suppressions = read_bytes(text, strlen(text));
    for (int i = 0; i < 2; i++)
        suppressions_match(suppressions, example_finding());
    cr_assert_str_eq(
        WRITTEN(suppressions_print_use(out, suppressions, true)),
        "poolwatch: known.supp:1: deadlock:render suppressed 2 findings\n"
        "poolwatch: warning: known.supp:3: hazard:gone is unused: it matched nothing\n");
    assert_lacks(WRITTEN(suppressions_print_use(out, suppressions, false)), "gone");
    suppressions_free(suppressions);
}

Test(suppressions, a_bad_line_is_named)
{
    static const char *const cases[][2] = {
        {"\nrender_page", "known.supp:2: \"render_page\" is not kind:pattern"},
        {"race:render", "known.supp:1: \"race\" is no kind"},
        {"hazard:a\r\ndeadlock: ", "known.supp:2: the pattern is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_null(read_bytes(cases[i][0], strlen(cases[i][0])));
        assert_contains(error.message, cases[i][1]);
    }
}

Test(suppressions, damage_is_read_or_refused)
{
    static const char text[] = "# old\ndeadlock:^ren*[e]r\\$\r\n*:7c1e9a42 # why\nhazard:a::b\n";
    struct random random = {.state = 4};
    const struct finding *finding = example_finding();
    for (int round = 0; round < 2000; round++) {
        size_t size;
        SCOPED_FREE char *bytes = mutated_copy(&random, text, sizeof text - 1, &size);
        struct suppressions *suppressions = read_bytes(bytes, size);
        suppressions_match(suppressions, finding);
        assert_plain_text(suppressions ? WRITTEN(suppressions_print_use(out, suppressions, true))
                                       : error.message);
        suppressions_free(suppressions);
    }
}
