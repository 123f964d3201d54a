/* The sentences about a whole run. */
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <string.h>

const char *say_watched(struct arena *arena, const struct summary *summary)
{
    if (!summary->processes && summary->worst)
        return ""; /* a saved report that ends before its summary */
    if (!summary->processes && !summary->unwatched && summary->outcome == OUTCOME_PASSED)
        return "watched 0 processes: none was seen to start a thread";
    const char *processes = say_count(arena, summary->processes, "process");
    const char *pools = say_count(arena, summary->pools, "pool");
    /* Pools that are seen from outside ran tasks too, but nobody counted them. */
    const char *text = summary->tasks || !summary->pools
                           ? arena_printf(arena, "watched %s, %s and %s", processes, pools,
                                          say_count(arena, summary->tasks, "task"))
                           : arena_printf(arena, "watched %s and %s", processes, pools);
    if (summary->elapsed_ms > 0)
        text = say_both(arena, text, " in ", say_duration(arena, summary->elapsed_ms));
    return text;
}

static const char *say_counts(struct arena *arena, const struct summary *summary)
{
    const char *text = "";
    for (int kind = FINDING_KINDS - 1; kind >= 0; kind--)
        if (summary->findings[kind])
            text = say_both(arena, text, ", ",
                            say_count(arena, summary->findings[kind], kind_names[kind]));
    if (!*text && summary->outcome != OUTCOME_BLIND)
        text = summary->unwatched ? "no findings in what was watched" : "no findings";
    if (summary->suppressed)
        text = say_both(arena, text, ", ",
                        say_both(arena, say_number(arena, summary->suppressed), " ", "suppressed"));
    return text;
}

const char *say_verdict(struct arena *arena, const struct summary *summary)
{
    static const char *const openings[OUTCOMES] = {
        [OUTCOME_PASSED] = "OK",
        [OUTCOME_FAILED] = "FAILED",
        [OUTCOME_SUSPECT] = "UNSURE",
        [OUTCOME_TIMEOUT] = "TIMED OUT",
        [OUTCOME_BLIND] = "COULD NOT LOOK",
    };
    const char *text = say_counts(arena, summary);
    if (summary->outcome == OUTCOME_BLIND)
        text = say_both(arena, text, "; ", "this is no sign of health");
    if (summary->outcome == OUTCOME_SUSPECT && summary->unsure)
        text = say_both(arena, text, ", but ", say_prose(arena, summary->unsure));
    if (summary->worst) {
        const char *gist = say_gist(arena, summary->worst);
        bool alone = strcmp(text, say_count(arena, 1, kind_names[summary->worst->kind])) == 0;
        text = alone ? gist : say_both(arena, text, "; worst: ", gist);
    }
    /* "OK" as the last word of a failed job would mislead. */
    if (summary->outcome == OUTCOME_PASSED && summary->command_status)
        return arena_printf(arena, "%s; the command itself failed with status %d", text,
                            summary->command_status);
    if (summary->outcome == OUTCOME_PASSED && summary->worst)
        return summary->fail_on == FINDING_DEADLOCK
                   ? say_both(arena, "OK, as only a hang fails", ": ", text)
                   : arena_printf(arena, "OK, as only %s or worse fails: %s",
                                  kind_names[summary->fail_on], text);
    return say_both(arena, openings[summary->outcome], ": ", text);
}
