/* Groups of threads and their stacks. */
#include "base/macros.h"
#include "tell/text/page.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/fold.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/tasks.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum { NARROWEST_COLUMN = 20, WIDEST_COLUMN = 56, CALLERS_IN_BRIEF = 2 };

static void print_aside(const struct text_page *page, const char *text)
{
    if (*text)
        print_marked(page, text, false, INK_DIM);
}

static void print_row(const struct text_page *page, const struct row *row, size_t column)
{
    const struct frame *frame = row->frame;
    const char *text = say_function(page->arena, frame);
    const char *source = say_both(page->arena, say_source(page->arena, frame), " ",
                                  frame->guessed ? "(guessed)" : "");
    if (*source)
        text = say_both(page->arena, padded(page->arena, text, column), " ", source);
    print_marked(page, text, row->guilty, frame->library ? INK_DIM : INK_PLAIN);
}

static void print_stack(const struct text_page *page, const struct stack *stack)
{
    struct folded folded = (page->style.all ? unfolded_stack : fold_stack)(page->arena, stack);
    if (!folded.count) {
        print_aside(page, "(no stack)");
        return;
    }
    /* The limit counts from the guilty frame outwards, where the rest of the story is. */
    size_t shown = 0, column = NARROWEST_COLUMN;
    while (!folded.rows[shown].guilty && shown + 1 < folded.count)
        shown++;
    shown += MIN(page->detail.frames, folded.count - shown);
    if (shown + 1 == folded.count)
        shown++; /* it takes no more room than saying that it is left out */

    FOR_EACH(row, folded.rows, shown) {
        size_t width = character_count(say_function(page->arena, row->frame)) + 1;
        column = width <= WIDEST_COLUMN ? MAX(column, width) : column;
    }
    FOR_EACH(row, folded.rows, shown) {
        print_row(page, row, column);
        if (row->repeats || row + 1 < folded.rows + shown)
            print_aside(page, say_left_out(page->arena, row));
    }
    if (shown < folded.count) {
        size_t outer = stack->frames + stack->depth - folded.rows[shown].frame;
        print_aside(
            page, say_both(page->arena, "...", " ", say_count(page->arena, outer, "outer frame")));
    }
}

static const char *say_briefly(struct arena *arena, const char *who, const struct party *party,
                               const struct waiters *waiters)
{
    const char *text = say_both(arena, who, " ", say_wait(arena, party, waiters, false));
    if (!blamed_frame(waiters->stack))
        return text;
    return say_both(arena, text, " in ", say_call_chain(arena, waiters->stack, CALLERS_IN_BRIEF));
}

const char *say_party_briefly(const struct text_page *page, const struct party *party)
{
    struct arena *arena = page->arena;
    const struct waiters *waiters = party->waiters;
    const char *who = say_party(arena, party);
    if (!waiters)
        return who;
    /* A pool that is a resource's victim is so by those that wait for their first. */
    const struct waiters *each;
    DL_FOREACH(party->role == ROLE_VICTIM ? party->waiters : NULL, each)
        if (each->awaits == AWAITS_RESOURCE && waiters->awaits != AWAITS_RESOURCE)
            waiters = each;
    if (party_has_queue(party))
        who = say_both(arena, who, ", ", say_group(arena, party, waiters));
    else if (party->workers > 1)
        who = say_both(arena, say_number(arena, waiters->count), " ", who);
    return say_briefly(arena, who, party, waiters);
}

static void print_group(const struct text_page *page, const struct party *party,
                        const struct waiters *waiters, bool past)
{
    struct arena *arena = page->arena;
    fprintf(page->out, "  %s (%s) %s\n", say_group(arena, party, waiters),
            say_tids(arena, waiters->tids, waiters->count), say_wait(arena, party, waiters, past));
    if (page->style.all && waiters->why)
        print_aside(page, arena_printf(arena, "%s, since %s", activity_names[waiters->activity],
                                       say_prose(arena, waiters->why)));
    print_stack(page, waiters->stack);
    struct task_lines tasks = say_tasks(arena, waiters, page->detail.tasks, past);
    FOR_EACH(line, tasks.lines, tasks.count)
        fprintf(page->out, "    %s\n", *line);
}

void print_waiters(const struct text_page *page, const struct party *party, size_t stacks,
                   bool past)
{
    size_t index = 0, other_threads = 0, other_stacks = 0;
    const struct waiters *waiters;
    DL_FOREACH(party->waiters, waiters) {
        if (index < stacks) {
            print_group(page, party, waiters, past);
        } else if (index - stacks < page->detail.briefs || (!other_stacks && !waiters->next)) {
            const char *who = say_group(page->arena, party, waiters);
            fprintf(page->out, "  %s\n", say_briefly(page->arena, who, party, waiters));
        } else {
            other_threads += waiters->count;
            other_stacks++;
        }
        index++;
    }
    if (other_stacks)
        fprintf(page->out, "  and %s with %s (--all shows them)\n",
                say_members(page->arena, party, other_threads),
                say_count(page->arena, other_stacks, "other stack"));
}
