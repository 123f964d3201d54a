/* The messages of a line or a few. */
#include "tell/fingerprint.h"
#include "tell/scratch.h"
#include "tell/text/page.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum { MOST_UNWATCHED = 5 };

void text_recovery(FILE *out, const struct recovery *recovery, struct text_style style)
{
    SCRATCH(arena);
    const struct text_page page = {out, arena, style, every_detail};
    const struct finding *finding = recovery->finding;
    const char *correction = "";
    if (recovery->was != finding->kind && finding->kind == FINDING_DEADLOCK)
        correction =
            arena_printf(arena, ", so this was %s, not a deadlock", kind_names[recovery->was]);
    fprintf(out, "poolwatch: %s in %s: %s is %s again after %s%s [%s]\n",
            inked(&page, INK_GREEN, "RECOVERED"),
            say_process(arena, finding->program, finding->pid), say_subject(arena, finding),
            finding->kind == FINDING_SATURATION ? "keeping up" : "moving",
            say_duration(arena, recovery->lasted_ms), correction, fingerprint_of(finding).text);
}

void text_repeats(FILE *out, const struct finding *finding, uint64_t count, int64_t period_ms,
                  struct text_style style)
{
    SCRATCH(arena);
    const struct text_page page = {out, arena, style, every_detail};
    fprintf(out, "poolwatch: %s in %s: %s, %s in %s [%s]\n",
            inked(&page, ink_of_kind(finding->kind), "AGAIN"),
            say_process(arena, finding->program, finding->pid), say_gist(arena, finding),
            say_count(arena, count, "more time"), say_duration(arena, period_ms),
            fingerprint_of(finding).text);
}

void text_caveat(FILE *out, pid_t pid, const char *program, const struct caveat *caveat,
                 struct text_style style)
{
    SCRATCH(arena);
    const struct text_page page = {out, arena, style, every_detail};
    fprintf(out, "poolwatch: %s %s: %s\n",
            caveat->blind ? inked(&page, INK_YELLOW, "cannot see into") : "note on",
            say_process(arena, program, pid), say_prose(arena, caveat->text));
}

void text_summary(FILE *out, const struct summary *summary, struct text_style style)
{
    SCRATCH(arena);
    const struct text_page page = {out, arena, style, every_detail};
    const char *watched = say_watched(arena, summary);
    if (*watched)
        fprintf(out, "poolwatch: %s\n", watched);

    size_t count = 0, limit = style.all ? SIZE_MAX : MOST_UNWATCHED;
    const char *label = inked(&page, INK_YELLOW, "not watched");
    const struct caveat *caveat;
    DL_FOREACH(summary->unwatched, caveat)
        if (count++ < limit)
            fprintf(out, "poolwatch: %s: %s\n", label, say_prose(arena, caveat->text));
    if (count > limit)
        fprintf(out, "poolwatch: %s: %s more\n", label, say_number(arena, count - limit));

    enum ink ink = summary->outcome == OUTCOME_FAILED ? INK_RED : INK_YELLOW;
    if (summary->outcome == OUTCOME_PASSED && !summary->command_status)
        ink = INK_GREEN;
    fprintf(out, "poolwatch: %s\n", inked(&page, ink, say_verdict(arena, summary)));
}
