/* Reports that earlier releases saved. Never regenerate them: they stand for those that users have.
 */
#include "base/scoped.h"
#include "example_finding.h"
#include "support/harness.h"
#include "tell/html.h"
#include "tell/json.h"
#include "tell/suppressions.h"
#include "tell/text.h"

#include <utlist.h>

static const struct {
    const char *name, *kind, *gist;
} reports[] = {
    {"0.1.0/self", "deadlock", "in enter sync_over_async.c:41 [9ff54d9d]"},
    {"0.1.0/pool_cycle", "deadlock", "[4d1e3ae0]"},
    {"0.1.0/lock_cycle", "deadlock", "in debit locks.c:4 [beafcf87]"},
    {"0.1.0/python", "deadlock", "in render jobs.py:5 [54b17f01]"},
    {"0.1.0/java", "deadlock", "in Jobs.render Jobs.java:4 [1fdb55a7]"},
    {"0.1.0/starvation", "starvation", "[82fd68bd]"},
    {"0.1.0/growth", "starvation", "[734e5515]"},
    {"0.1.0/hazard", "hazard", "in enter sync_over_async.c:41 [9ff54d9d]"},
    {"0.1.0/suspect", "suspect", "in fetch stuck.c:5 [d78d9642]"},
    {"0.2.0/deadlock", "deadlock", "in enter sync_over_async.c:41 [9ff54d9d]"},
    {"0.2.0/starvation", "starvation", "in back_off sleepers.c:17 [82fd68bd]"},
    {"0.2.0/resource", "starvation", "in audit permits.py:5 [5d644217]"},
    {"0.2.0/saturation", "saturation", "in look_up_price slow_service.c:14 [df56733b]"},
    {"0.2.0/processes", "saturation", "in handle prefork.c:40 [c36e6bad]"},
    {"0.2.0/hazard", "hazard", "in await_child loads.cpp:26 [1f9c1a7a]"},
    {"0.2.0/suspect", "suspect", "in the server on port 60039 [915245de]"},
};

static const char *text_of(const char *name)
{
    return read_file(textf(SOURCE_DIR "/tests/unit/data/%s.jsonl", name), NULL);
}

static struct saved_line *lines_of(const char *text)
{
    SCOPED_FILE FILE *in = example_input(text, strlen(text));
    struct saved_line *lines;
    struct error error;
    cr_assert(saved_read(example_arena(), in, "saved", &lines, &error), "%s", error.message);
    return lines;
}

static json_t *json_of_line(const struct saved_line *line)
{
    if (line->finding)
        return json_of_finding(line->finding);
    if (line->recovery)
        return json_of_recovery(line->recovery);
    return line->overview ? json_of_overview(line->overview) : json_of_summary(line->summary);
}

/* Keys may have been added, and sentences reworded. */
static void assert_within(json_t *old, json_t *new, const char *name)
{
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach(old, key, value)
        if (strcmp(key, "headline") != 0 && strcmp(key, "fix") != 0)
            assert_within(value, json_object_get(new, key), key);
    json_array_foreach(old, index, value)
        assert_within(value, json_array_get(new, index), name);
    if (!json_is_object(old) && !json_is_array(old))
        cr_assert(json_equal(old, new), "\"%s\" has changed", name);
}

Test(released, every_value_of_every_line_survives)
{
    FOR_EACH(report, reports, COUNT_OF(reports)) {
        const char *text = text_of(report->name);
        const struct saved_line *line;
        DL_FOREACH(lines_of(text), line) {
            json_auto_t *old = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
            json_auto_t *new = json_of_line(line);
            cr_assert_not_null(old);
            assert_within(old, new, report->name);
            text = strchr(text, '\n') + 1;
        }
        cr_assert_str_empty(text);
    }
}

Test(released, findings_show_as_they_did_and_invent_no_load)
{
    FOR_EACH(report, reports, COUNT_OF(reports)) {
        const struct finding *finding = lines_of(text_of(report->name))->finding;
        const char *text = WRITTEN(text_finding(out, finding, (struct text_style){0}));
        assert_contains(text, textf("SUMMARY: poolwatch: %s in ", report->kind));
        assert_contains(text, report->gist);
        cr_assert_eq(strstr(text, "load:") != NULL, finding->kind == FINDING_SATURATION);
        const char *page = WRITTEN(html_write(out, finding, NULL, NULL));
        assert_contains(page, finding->parties->waiters ? "class=guilty" : "port 60039");
    }
}

Test(released, their_fingerprints_still_suppress_them)
{
    FOR_EACH(report, reports, COUNT_OF(reports)) {
        const char *line = textf("%s:%.8s\n", report->kind, strchr(report->gist, '[') + 1);
        SCOPED_FILE FILE *in = example_input(line, strlen(line));
        struct suppressions *known = suppressions_read(in, "known", NULL);
        cr_assert(suppressions_match(known, lines_of(text_of(report->name))->finding), "%s", line);
        suppressions_free(known);
    }
}
