/* Each party's groups of threads, with their stacks and source lines. */
#include "base/macros.h"
#include "tell/html/parts.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/fold.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/tasks.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum {
    MOST_PARTIES = 24,
    MOST_IN_FULL = 6,
    MOST_IN_BRIEF = 200,
    MOST_TASKS = 8,
    MOST_ORIGINS = 8,
    CALLERS_IN_BRIEF = 4,
};

static void emit_frames(const struct sheet *sheet, struct folded folded)
{
    struct arena *arena = sheet->arena;
    emit(sheet, "<table class=frames>");
    FOR_EACH(row, folded.rows, folded.count) {
        const struct frame *frame = row->frame;
        const char *look = frame->library ? "library" : "own";
        const char *path = frame->file ? frame->file : frame->module;
        emit(sheet, "<tr class=%s><td title=\"%s\">%s<td title=\"%s\">%s%s",
             row->guilty ? "guilty" : look, say_prose(arena, frame->function),
             say_function(arena, frame), say_prose(arena, path), say_source(arena, frame),
             frame->guessed ? " (guessed)" : "");
        const char *left_out = say_left_out(arena, row);
        if (*left_out)
            emit(sheet, "<tr class=library><td colspan=2>%s", left_out);
    }
    emit(sheet, "</table>\n");
}

static void emit_tasks(const struct sheet *sheet, const struct waiters *waiters, bool past)
{
    struct task_lines tasks = say_tasks(sheet->arena, waiters, MOST_TASKS, past);
    emit(sheet, "<ul class=tasks>");
    FOR_EACH(line, tasks.lines, tasks.count)
        emit(sheet, "<li>%s", *line);
    emit(sheet, "</ul>");
}

static void emit_group(const struct sheet *sheet, const struct party *party,
                       const struct waiters *waiters, bool past)
{
    struct arena *arena = sheet->arena;
    emit(sheet, "<div class=group><h4>%s %s <small>%s</small></h4><div class=split><div>",
         say_group(arena, party, waiters), say_wait(arena, party, waiters, past),
         say_tids(arena, waiters->tids, waiters->count));
    const struct frame *culprit = blamed_frame(waiters->stack);
    struct folded folded = fold_stack(arena, waiters->stack);
    emit_frames(sheet, folded);
    if (culprit && folded.count < waiters->stack->depth) {
        emit(sheet, "<details><summary>All %s</summary>",
             say_count(arena, waiters->stack->depth, "frame"));
        emit_frames(sheet, unfolded_stack(arena, waiters->stack));
        emit(sheet, "</details>");
    }
    emit(sheet, "</div>");
    if (culprit)
        html_source(sheet, culprit);
    emit(sheet, "</div>");
    if (waiters->tasks)
        emit_tasks(sheet, waiters, past);
    emit(sheet, "</div>\n");
}

static void emit_briefs(const struct sheet *sheet, const struct party *party,
                        const struct waiters *rest)
{
    struct arena *arena = sheet->arena;
    size_t stacks = 0, threads = 0, count = 0;
    const struct waiters *waiters;
    DL_FOREACH(rest, waiters) {
        stacks++;
        threads += waiters->count;
    }
    emit(sheet, "<details class=group><summary>%s with %s</summary><ul class=tasks>",
         say_members(arena, party, threads), say_count(arena, stacks, "other stack"));
    DL_FOREACH(rest, waiters)
        if (count++ < MOST_IN_BRIEF)
            emit(sheet, "<li>%s %s in <code>%s</code>", say_group(arena, party, waiters),
                 say_wait(arena, party, waiters, false),
                 say_call_chain(arena, waiters->stack, CALLERS_IN_BRIEF));
    if (count > MOST_IN_BRIEF)
        emit(sheet, "<li>and %s", say_count(arena, count - MOST_IN_BRIEF, "more stack"));
    emit(sheet, "</ul></details>\n");
}

static void emit_party(const struct sheet *sheet, const struct party *party, bool past)
{
    struct arena *arena = sheet->arena;
    const char *state = past || !party_has_queue(party) ? "" : say_state(arena, party);
    emit(sheet,
         "<section class=card><h3><span class=\"role %s\">%s</span> %s <small>%s</small></h3>",
         role_names[party->role], role_names[party->role], say_party(arena, party),
         say_both(arena, say_provenance(arena, party), "; ", state));
    const struct waiters *waiters = party->waiters;
    for (int shown = 0; waiters && shown < MOST_IN_FULL; waiters = waiters->next, shown++)
        emit_group(sheet, party, waiters, past);
    if (waiters)
        emit_briefs(sheet, party, waiters);
    if (party->origins)
        emit(sheet, "<p class=group><b>Queued:</b> %s</p>",
             say_origins(arena, party, MOST_ORIGINS));
    emit(sheet, "</section>\n");
}

void html_stacks(const struct sheet *sheet, const struct finding *finding)
{
    size_t count = 0;
    const struct party *party;
    DL_FOREACH(finding->parties, party)
        if (count++ < MOST_PARTIES)
            emit_party(sheet, party, finding->kind == FINDING_HAZARD);
    if (count > MOST_PARTIES)
        emit(sheet, "<p class=note>And %s of threads; the JSON report has them all.</p>",
             say_count(sheet->arena, count - MOST_PARTIES, "more group"));
}
