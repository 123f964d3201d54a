#include "report/github.h"

#include "base/macros.h"
#include "report/fingerprint.h"
#include "report/scratch.h"
#include "report/words/blame.h"
#include "report/words/escape.h"
#include "report/words/fix.h"
#include "report/words/sentences.h"
#include "report/words/terms.h"

#include <string.h>
#include <utlist.h>

static const char *const escapes[] = {"%25", "%0A", "%3A", "%2C"};

static const char *as_message(struct arena *arena, const char *text)
{
    return replaced(arena, text, "%\n", escapes);
}

static const char *as_property(struct arena *arena, const char *text)
{
    return replaced(arena, text, "%\n:,", escapes);
}

/* Compilers record paths like build/../src/a.c, and a checkout may lie behind a link. */
static const char *resolved(struct arena *arena, const char *path)
{
    SCOPED_FREE char *real = realpath(path, NULL);
    return real ? arena_strdup(arena, real) : path;
}

/* NULL if the file is outside the workspace. */
static const char *relative_path(struct arena *arena, const char *file, const char *workspace)
{
    if (*file != '/')
        return file + (strncmp(file, "./", 2) == 0 ? 2 : 0);
    const char *path = resolved(arena, file), *root = resolved(arena, workspace ? workspace : ".");
    size_t length = strlen(root);
    while (length && root[length - 1] == '/')
        length--;
    return strncmp(path, root, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

/* Of the innermost guilty line that GitHub can show. */
static const char *say_position(struct arena *arena, const struct finding *finding,
                                const char *workspace)
{
    const struct waiters *waiters;
    DL_FOREACH(finding->parties->waiters, waiters) {
        const struct frame *blamed = blamed_frame(waiters->stack);
        if (!blamed)
            continue;
        FOR_EACH(frame, blamed, waiters->stack->depth - (blamed - waiters->stack->frames)) {
            if (frame->library || !frame->file || !frame->line)
                continue;
            const char *path = relative_path(arena, frame->file, workspace);
            if (path)
                return arena_printf(arena, "file=%s,line=%d,",
                                    as_property(arena, printable(arena, path)), frame->line);
        }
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
