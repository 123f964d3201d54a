#include "tell/junit.h"

#include "base/macros.h"
#include "tell/fingerprint.h"
#include "tell/scratch.h"
#include "tell/text.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

/* The run as a whole. */
struct run_case {
    const struct overview *const *overviews;
    size_t overview_count;
    const struct summary *summary;
};

/* The text report of a finding, or else of the run. */
static const char *report_of(struct arena *arena, const struct finding *finding,
                             const struct run_case *run)
{
    const struct text_style everything = {.all = true};
    SCOPED_FREE char *text = NULL;
    size_t size;
    FILE *memory = open_memstream(&text, &size);
    if (!memory)
        xmalloc_failed(BUFSIZ);
    if (finding) {
        text_finding(memory, finding, (struct text_style){0});
    } else {
        FOR_EACH(overview, run->overviews, run->overview_count)
            text_overview(memory, *overview, everything);
        text_summary(memory, run->summary, everything);
    }
    fclose(memory);
    return markup(arena, text);
}

static void write_finding(FILE *out, const struct finding *finding, bool fails)
{
    SCRATCH(arena);
    /* No line number in the name, so that a CI server knows the case again after an edit. */
    const struct frame *culprit = finding_culprit(finding);
    const char *where = culprit ? say_function(arena, culprit) : say_subject(arena, finding);
    fprintf(out, "    <testcase classname=\"poolwatch.%s\" name=\"%s in %s [%s]\" time=\"0\"",
            markup(arena, say_name(arena, finding->program)), kind_names[finding->kind],
            markup(arena, where), fingerprint_of(finding).text);
    if (culprit && culprit->file)
        fprintf(out, " file=\"%s\" line=\"%d\"", markup(arena, printable(arena, culprit->file)),
                culprit->line);
    const char *report = report_of(arena, finding, NULL);
    if (fails)
        fprintf(out, ">\n      <failure type=\"%s\" message=\"%s\">%s</failure>\n",
                kind_names[finding->kind], markup(arena, say_headline(arena, finding)), report);
    else
        fprintf(out, ">\n      <system-out>%s</system-out>\n", report);
    fputs("    </testcase>\n", out);
}

static void write_run(FILE *out, const struct run_case *run, const char *time, bool erred)
{
    const struct summary *summary = run->summary;
    SCRATCH(arena);
    fprintf(out, "    <testcase classname=\"poolwatch\" name=\"%s\" time=\"%s\">\n",
            markup(arena, say_prose(arena, summary->command ? summary->command : "run")), time);
    if (erred)
        fprintf(out, "      <error type=\"%s\" message=\"%s\"/>\n",
                summary->outcome == OUTCOME_PASSED ? "status" : outcome_names[summary->outcome],
                markup(arena, say_verdict(arena, summary)));
    fprintf(out, "      <system-out>%s</system-out>\n    </testcase>\n",
            report_of(arena, NULL, run));
}

void junit_write(FILE *out, const struct finding *findings, const struct overview *const *overviews,
                 size_t overview_count, const struct summary *summary)
{
    SCRATCH(arena);
    size_t cases = 1, failures = 0;
    const struct finding *finding;
    DL_FOREACH(findings, finding) {
        cases++;
        failures += finding->kind >= summary->fail_on;
    }
    /* A run that did not pass never reads as all green, and a finding is not counted twice. */
    bool erred = !failures && (summary->outcome != OUTCOME_PASSED || summary->command_status);
    const char *time = say_seconds(arena, summary->elapsed_ms);
    const char *totals = arena_printf(
        arena, "name=\"poolwatch\" tests=\"%zu\" failures=\"%zu\" errors=\"%d\" time=\"%s\"", cases,
        failures, erred, time);

    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s>\n",
            totals, totals);
    DL_FOREACH(findings, finding)
        write_finding(out, finding, finding->kind >= summary->fail_on);
    write_run(out, &(struct run_case){overviews, overview_count, summary}, time, erred);
    fputs("  </testsuite>\n</testsuites>\n", out);
}
