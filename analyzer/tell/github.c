#include "tell/github.h"

#include "base/macros.h"
#include "tell/checkout.h"
#include "tell/fingerprint.h"
#include "tell/scratch.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/fix.h"
#include "tell/words/load.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

static const char *const escapes[] = {"%25", "%0A", "%3A", "%2C"};

static const char *as_message(struct arena *arena, const char *text)
{
    return replaced(arena, text, "%\n", escapes);
}

static const char *as_property(struct arena *arena, const char *text)
{
    return replaced(arena, text, "%\n:,", escapes);
}

/* Of the innermost guilty line that GitHub can show. */
static const char *say_position(struct arena *arena, const struct finding *finding,
                                const char *workspace)
{
    const struct frame *blamed = finding_culprit(finding);
    if (!blamed)
        return "";
    const struct stack *stack = guilty_waiters(finding)->stack;
    FOR_EACH(frame, blamed, stack->depth - (blamed - stack->frames)) {
        if (frame->library || !frame->file || !frame->line)
            continue;
        const char *path = path_in_checkout(arena, frame->file, workspace ?: ".");
        if (path)
            return arena_printf(arena, "file=%s,line=%d,",
                                as_property(arena, printable(arena, path)), frame->line);
    }
    return "";
}

void github_annotate(FILE *out, const struct finding *finding, bool fails, const char *workspace)
{
    SCRATCH(arena);
    const char *title = arena_printf(arena, "poolwatch: %s [%s]", say_gist(arena, finding),
                                     fingerprint_of(finding).text);
    const char *state = finding->kind == FINDING_HAZARD ? say_risk(arena, finding)
                                                        : say_state(arena, finding->parties);
    state = say_both(arena, state, "\n", say_load(arena, finding));
    state = say_both(arena, state, "\n", say_clients(arena, finding->clients));
    const char *message = arena_printf(
        arena, "%s: %s\n%s\nevidence: %s", say_process(arena, finding->program, finding->pid),
        say_headline(arena, finding), state, say_evidence(arena, finding));
    const char *fix = say_fix(arena, finding);
    if (*fix)
        message = say_both(arena, message, "\nfix: ", fix);
    fprintf(out, "::%s %stitle=%s::%s\n", fails ? "error" : "warning",
            say_position(arena, finding, workspace), as_property(arena, title),
            as_message(arena, message));
}
