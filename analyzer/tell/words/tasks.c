#include "tell/words/tasks.h"

#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/terms.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

enum { MOST_TASK_LINES = 256 };

/* Waits for tasks that differ only in their ids. */
struct likeness {
    const char *story;
    uint64_t id; /* of the first */
    pid_t *waiters;
    size_t waiter_count, tasks;
};

/* All that follows "a task". */
static const char *say_story(struct arena *arena, const struct awaited_task *awaited, bool past)
{
    const char *text = "", *function = awaited->task.function;
    if (function)
        text = arena_printf(arena, " (%s)",
                            say_function(arena, &(struct frame){.function = function}));
    const struct frame *submitter = blamed_frame(awaited->task.submitted_at);
    if (submitter)
        text = arena_printf(arena, "%s, submitted at %s", text, say_place(arena, submitter));
    if (awaited->runner)
        return arena_printf(arena, "%s, %s on %d", text, past ? "run" : "running", awaited->runner);
    return past ? text : arena_printf(arena, "%s, not started", text);
}

static const char *say_likeness(struct arena *arena, const struct likeness *like, bool past)
{
    const char *what = like->tasks > like->waiter_count ? "several tasks" : "a task";
    if (like->tasks == 1 && like->id && like->id <= UINT32_MAX) /* a number, not an address */
        what = arena_printf(arena, "task %" PRIu64, like->id);
    const char *verb = like->waiter_count == 1 ? "waits" : "each wait";
    return arena_printf(arena, "%s %s for %s%s", say_tids(arena, like->waiters, like->waiter_count),
                        past ? "waited" : verb, what, like->story);
}

static void add_wait(struct likeness *like, pid_t waiter, size_t room)
{
    like->tasks++;
    bool is_new = !like->waiter_count || like->waiters[like->waiter_count - 1] != waiter;
    if (is_new && like->waiter_count < room)
        like->waiters[like->waiter_count++] = waiter;
}

struct task_lines say_tasks(struct arena *arena, const struct waiters *waiters, size_t limit,
                            bool past)
{
    size_t total, kinds = 0, others = 0;
    const struct awaited_task *awaited;
    DL_COUNT(waiters->tasks, awaited, total);
    limit = MIN(MIN(limit, total), MOST_TASK_LINES);
    struct likeness *likes = ARENA_ARRAY(arena, struct likeness, limit);
    DL_FOREACH(limit ? waiters->tasks : NULL, awaited) {
        const char *story = say_story(arena, awaited, past);
        size_t i = 0;
        while (i < kinds && strcmp(likes[i].story, story) != 0)
            i++;
        if (i == kinds && kinds < limit)
            likes[kinds++] = (struct likeness){
                story, awaited->task.id, .waiters = ARENA_ARRAY(arena, pid_t, waiters->count)};
        if (i < kinds)
            add_wait(&likes[i], awaited->waiter, waiters->count);
        else
            others++;
    }

    struct task_lines said = {.lines = ARENA_ARRAY(arena, const char *, kinds + 1)};
    FOR_EACH(like, likes, kinds)
        said.lines[said.count++] = say_likeness(arena, like, past);
    if (others)
        said.lines[said.count++] =
            say_both(arena, "and", " ", say_count(arena, others, "more such wait"));
    return said;
}
