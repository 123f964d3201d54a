#include "base/scoped.h"
#include "example_finding.h"
#include "support/harness.h"
#include "tell/html.h"
#include "tell/json.h"
#include "tell/text.h"

#define SCHEMA_1 SOURCE_DIR "/tests/unit/data/schema1.jsonl"

static const char *line_of(json_t *object)
{
    SCOPED_FREE char *line = json_take_line(object);
    return textf("%s", line);
}

static struct error error;

static bool read_bytes(const char *bytes, size_t size, struct saved_line **lines)
{
    SCOPED_FILE FILE *in = example_input(bytes, size);
    return saved_read(example_arena(), in, "saved.json", lines, &error);
}

static struct saved_line *read_text(const char *text)
{
    struct saved_line *lines;
    cr_assert(read_bytes(text, strlen(text), &lines), "%s", error.message);
    return lines;
}

Test(json, has_the_fixed_keys)
{
    json_auto_t *json = json_of_finding(example_finding());
    assert_json_int(json, "schema", 1);
    assert_json_text(json, "kind", "deadlock");
    assert_json_int(json, "pid", 100);
    assert_json_int(json, "pool.workers", 8);
    assert_json_int(json, "pool.max_workers", 8);
    assert_json_text(json, "culprit.function", "render_page");
    assert_json_text(json, "pool.waiters.0.stack.2.build_id", "0badc0de");
    assert_json_text(json, "pool.waiters.0.stack.2.offset", "0x1010");
    cr_assert(json_is_null(json_at(json, "others.0.queued")));
}

Test(json, load_clients_and_resources_come_back)
{
    json_auto_t *json = json_of_finding(example_saturation());
    assert_json_text(json, "kind", "saturation");
    assert_json_int(json, "pool.load.delay_ms", 6200);
    assert_json_int(json, "clients.0.unread", 21);
    cr_assert_eq(json_real_value(json_at(json, "pool.sites.0.share")), 0.5);
    const struct finding *findings[] = {example_saturation(), example_exhaustion()};
    const struct text_style all = {.all = true};
    FOR_EACH(finding, findings, COUNT_OF(findings)) {
        const char *text = WRITTEN(text_finding(out, *finding, all));
        const struct finding *read = read_text(line_of(json_of_finding(*finding)))->finding;
        cr_assert_str_eq(WRITTEN(text_finding(out, read, all)), text);
        cr_assert_str_eq(WRITTEN(text_finding(out, keep_finding(example_arena(), read), all)),
                         text);
    }
}

Test(json, any_bytes_come_back)
{
    static const char likely[] = "\\\\xx0041fF\"\n\xc3\xa9\xf4\x90\x80\xed\xa0";
    struct random random = {.state = 2};
    for (int round = 0; round < 300; round++) {
        char text[24] = {0};
        FOR_EACH(byte, text, sizeof text - 1)
            *byte = round % 2 ? likely[random_below(&random, sizeof likely - 1)]
                              : (char)random_next(&random);
        const struct finding *finding = example_finding_with(round ? text : HOSTILE);
        const char *line = line_of(json_of_finding(finding));
        const struct finding *copy = read_text(line)->finding;
        cr_assert_str_eq(copy->program, finding->program);
        cr_assert(stack_equal(copy->parties->waiters->stack, finding->parties->waiters->stack));
        cr_assert_str_eq(line_of(json_of_finding(copy)), line);
    }
}

Test(json, a_kept_finding_reads_the_same)
{
    const struct finding *finding = example_finding_with(HOSTILE);
    const struct finding *kept = keep_finding(example_arena(), finding);
    const struct text_style all = {.all = true};
    cr_assert_str_eq(WRITTEN(text_finding(out, kept, all)),
                     WRITTEN(text_finding(out, finding, all)));
    cr_assert_eq(kept->timeline[0].queued, QUEUE_UNKNOWN);
    cr_assert_eq(kept->parties->prev, kept->parties->next);
}

/* Never regenerate this file: it stands for the reports that users have saved. */
Test(json, schema_1_still_opens)
{
    const struct saved_line *line = read_text(read_file(SCHEMA_1, NULL));
    const struct text_style usual = {0};
    cr_assert_str_eq(WRITTEN(text_finding(out, line->finding, usual)),
                     WRITTEN(text_finding(out, example_finding(), usual)));
    line = line->next;
    cr_assert(line->recovery->was == FINDING_STARVATION && line->recovery->lasted_ms == 4100);
    line = line->next;
    cr_assert_eq(line->overview->thread_count, 73);
    line = line->next;
    cr_assert(line->summary->outcome == OUTCOME_FAILED &&
              line->summary->findings[FINDING_DEADLOCK]);
    cr_assert_null(line->next);
}

Test(json, takes_a_file_as_editors_save_it_and_skips_new_keys)
{
    const char *line =
        "{\"schema\":1,\"kind\":\"hazard\",\"pid\":7,\"pool\":{\"workers\":2},\"new\":1}";
    struct saved_line *lines =
        read_text(textf("\xef\xbb\xbf%s\r\n\r\n  %s \r%s", line, line, line));
    cr_assert_eq(lines->next->next->finding->parties->workers, 2);
    cr_assert_null(read_text(""));
}

Test(json, names_the_line_and_the_fault_and_keeps_what_came_before)
{
    static const char *const cases[][2] = {
        {"{\"schema\":1,\"kind\":\"dead", "damaged or cut off"},
        {"{\"schema\":2,\"kind\":\"deadlock\"}", "needs a newer poolwatch"},
        {"{\"level\":\"info\"}", "not a poolwatch report"},
        {"hello\033", "not a poolwatch report"},
        {"{", "jq -c"},
        {"{\"schema\":1,\"kind\":\"livelock\\u001b\"}", "\"livelock\\x1b\" is unknown"},
        {"{\"schema\":1,\"kind\":\"deadlock\",\"pid\":1}", "\"pool\" is missing"},
        {"{\"schema\":1,\"kind\":\"hazard\",\"pid\":1,\"pool\":{\"workers\":-1}}", "\"workers\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text =
            textf("%s\n%s\n", line_of(json_of_finding(example_finding())), cases[i][0]);
        struct saved_line *lines;
        cr_assert_not(read_bytes(text, strlen(text), &lines));
        assert_contains(error.message, "saved.json:3: ");
        assert_contains(error.message, cases[i][1]);
        cr_assert_not_null(lines->finding);
    }
    cr_assert_not(read_bytes("\xff\xfe{\0", 4, &(struct saved_line *){0}));
    assert_contains(error.message, "UTF-16");
}

/* Damage that is still JSON gets past the parser, to the reader and the forms. */
static void damage_a_value(struct random *random, json_t *json)
{
    static const char *const values[] = {"null", "0",  "2147483647", "9223372036854775807",
                                         "\"\"", "[]", "[{}]",       "true"};
    size_t size = json_is_array(json) ? json_array_size(json) : json_object_size(json);
    size_t index = random_below(random, size);
    void *member = json_object_iter(json);
    for (size_t i = 0; member && i < index; i++)
        member = json_object_iter_next(json, member);
    json_t *child = member ? json_object_iter_value(member) : json_array_get(json, index);
    if ((json_array_size(child) || json_object_size(child)) && random_below(random, 5)) {
        damage_a_value(random, child);
        return;
    }
    json_t *value =
        json_loads(values[random_below(random, COUNT_OF(values))], JSON_DECODE_ANY, NULL);
    if (member)
        json_object_iter_set_new(json, member, value);
    else
        json_array_set_new(json, index, value);
}

static bool is_shown_or_refused(const char *bytes, size_t size)
{
    struct saved_line *lines;
    if (!read_bytes(bytes, size, &lines)) {
        assert_plain_text(error.message);
        assert_lacks(error.message, "\n");
        return false;
    }
    if (lines && lines->finding) {
        assert_plain_text(WRITTEN(text_finding(out, lines->finding, (struct text_style){0})));
        assert_plain_text(WRITTEN(html_write(out, lines->finding, NULL, NULL)));
    }
    return true;
}

Test(json, damage_is_shown_or_refused)
{
    struct random random = {.state = 3};
    const struct finding *findings[] = {example_finding(), example_saturation(),
                                        example_exhaustion()};
    int shown = 0;
    for (int round = 0; round < 1000; round++) {
        const struct finding *finding = findings[round % COUNT_OF(findings)];
        const char *whole = line_of(json_of_finding(finding));
        size_t size;
        SCOPED_FREE char *bytes = mutated_copy(&random, whole, strlen(whole), &size);
        is_shown_or_refused(bytes, size);

        json_t *json = json_of_finding(finding);
        damage_a_value(&random, random_below(&random, 2) ? json : json_object_get(json, "pool"));
        const char *line = line_of(json);
        shown += is_shown_or_refused(line, strlen(line));
    }
    cr_assert(shown > 100 && shown < 900, "%d", shown);
}

static const struct stack *count_and_rename(void *count, const struct stack *saved)
{
    ++*(int *)count;
    return STACK(USER("named", saved->frames->line));
}

Test(json, every_stack_is_renamed)
{
    struct saved_line line = {.finding = example_finding()};
    int count = 0;
    saved_rename(&line, count_and_rename, &count);
    cr_assert_eq(count, 5);
    assert_lacks(line_of(json_of_finding(line.finding)), "render_page");
}
