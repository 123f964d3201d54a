#include "tell/words/terms.h"

#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LONGEST_NAME = 64,
    LONGEST_FUNCTION = 96,
    LONGEST_TEMPLATE = 40, /* a longer name loses its template arguments */
    LONGEST_PROSE = 400,
    MOST_TID_RANGES = 4,
};

const char *say_number(struct arena *arena, uint64_t number)
{
    const char *groups = "";
    for (; number >= 1000; number /= 1000)
        groups = arena_printf(arena, ",%03" PRIu64 "%s", number % 1000, groups);
    return arena_printf(arena, "%" PRIu64 "%s", number, groups);
}

const char *say_count(struct arena *arena, uint64_t count, const char *noun)
{
    const char *plural = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    return arena_printf(arena, "%s %s%s", say_number(arena, count), noun, count == 1 ? "" : plural);
}

const char *say_duration(struct arena *arena, int64_t ms)
{
    int64_t seconds = ms / 1000, minutes = seconds / 60;
    if (seconds < 1)
        return arena_printf(arena, "%" PRId64 " ms", ms);
    if (minutes < 1)
        return arena_printf(arena, "%" PRId64 ".%" PRId64 " s", seconds, ms % 1000 / 100);
    if (minutes < 60)
        return arena_printf(arena, "%" PRId64 " min %" PRId64 " s", minutes, seconds % 60);
    return arena_printf(arena, "%" PRId64 " h %" PRId64 " min", minutes / 60, minutes % 60);
}

const char *say_time(struct arena *arena, int64_t unix_ms)
{
    char text[64];
    struct tm utc;
    bool known = unix_ms > 0 && gmtime_r(&(time_t){unix_ms / 1000}, &utc) &&
                 strftime(text, sizeof text, "%F %T UTC", &utc);
    return known ? arena_strdup(arena, text) : "";
}

const char *say_seconds(struct arena *arena, int64_t ms)
{
    return arena_printf(arena, "%" PRId64 ".%03" PRId64, ms / 1000, ms % 1000);
}

const char *say_both(struct arena *arena, const char *first, const char *separator,
                     const char *second)
{
    return arena_printf(arena, "%s%s%s", first, *first && *second ? separator : "", second);
}

static int compare_tids(const void *a, const void *b)
{
    pid_t left = *(const pid_t *)a, right = *(const pid_t *)b;
    return (left > right) - (left < right);
}

const char *say_tids(struct arena *arena, const pid_t *unsorted, size_t count)
{
    pid_t *tids = ARENA_ARRAY(arena, pid_t, count);
    for (size_t i = 0; i < count; i++)
        tids[i] = unsorted[i];
    qsort(tids, count, sizeof *tids, compare_tids);
    const char *text = "";
    for (size_t first = 0, ranges = 0; first < count; ranges++) {
        if (ranges == MOST_TID_RANGES)
            return say_both(arena, text, ", ", "...");
        size_t last = first;
        while (last + 1 < count && tids[last + 1] == (int64_t)tids[last] + 1)
            last++;
        text = say_both(arena, text, ", ",
                        last == first ? arena_printf(arena, "%d", tids[first])
                                      : arena_printf(arena, "%d-%d", tids[first], tids[last]));
        first = last + 1;
    }
    return text;
}

const char *say_name(struct arena *arena, const char *name)
{
    return name && *name ? clipped(arena, name, LONGEST_NAME) : "unnamed";
}

const char *say_prose(struct arena *arena, const char *text)
{
    return text ? clipped(arena, text, LONGEST_PROSE) : "";
}

const char *say_process(struct arena *arena, const char *program, pid_t pid)
{
    return arena_printf(arena, "%s (pid %d)", say_name(arena, program), pid);
}

bool party_has_queue(const struct party *party)
{
    return party->is_pool || party->is_resource;
}

const char *thread_noun(const struct party *party)
{
    return thread_kind_names[party->waiters ? party->waiters->thread_kind : THREAD_OF_KERNEL];
}

static const char *noun_of(struct arena *arena, const struct party *party)
{
    if (party->is_resource)
        return party->is_lock ? "lock" : "resource";
    if (party->is_pool)
        return party->is_event_loop ? "event loop" : "pool";
    return say_both(arena, thread_noun(party), "", party->workers > 1 ? "s" : "");
}

const char *say_party(struct arena *arena, const struct party *party)
{
    const char *noun = noun_of(arena, party);
    const char *text = arena_printf(arena, "%s \"%s\"", noun, say_name(arena, party->name));
    if (party->name && strcmp(party->name, noun) == 0)
        text = say_both(arena, "the", " ", noun);
    /* Most coroutines have no name. */
    if (!party->name && party->waiters && party->waiters->thread_kind && !party_has_queue(party))
        text = party->workers == 1 ? say_both(arena, "one", " ", noun) : noun;
    return party->pid
               ? say_both(arena, text, " of ", say_process(arena, party->program, party->pid))
               : text;
}

/* Not the bracket of "operator<", nor that of C#'s "<Main>b__0" or Rust's "<T as U>::f". */
static bool opens_template(const char *name, const char *bracket)
{
    static const char keyword[] = "operator";
    size_t before = bracket - name, length = strlen(keyword);
    if (!before || !(isalnum((unsigned char)bracket[-1]) || bracket[-1] == '_'))
        return false;
    return before < length || memcmp(bracket - length, keyword, length) != 0;
}

static const char *without_template_arguments(struct arena *arena, const char *name)
{
    char *shorter = arena_strdup(arena, name), *end = shorter;
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        if (depth && *at == '>' && at[-1] != '-')
            depth--;
        if (!depth)
            *end++ = *at;
        if (*at == '<' && (depth || opens_template(name, at)))
            depth++;
    }
    *end = '\0';
    return depth ? name : shorter;
}

/* "Site::Site()::{lambda(auto:1 const&)#3}::operator()<int>" becomes "Site::Site::{lambda}". */
static const char *with_plain_lambdas(struct arena *arena, const char *name)
{
    const char *call = strstr(name, "}::operator()");
    if (!call)
        return name;
    const char *lambda = strstr(name, "::{lambda");
    if (!lambda || lambda > call)
        return name;
    size_t length = lambda - name, parameters = strcspn(name, "(");
    if (parameters && parameters < length && isalnum((unsigned char)name[parameters - 1]))
        length = parameters;
    return arena_printf(arena, "%.*s::{lambda}", (int)length, name);
}

static const char *say_file(struct arena *arena, const char *path)
{
    const char *windows = strrchr(basename(path), '\\'); /* an assembly may be built there */
    return say_name(arena, windows ? windows + 1 : basename(path));
}

/* A library as it is linked to: "libglib-2.0.so.0", not "libglib-2.0.so.0.7400.6". */
static const char *say_module(struct arena *arena, const char *path)
{
    const char *name = say_file(arena, path), *suffix = strstr(name, ".so.");
    if (!suffix)
        return name;
    const char *major = suffix + strlen(".so.");
    return arena_printf(arena, "%.*s", (int)(major + strcspn(major, ".") - name), name);
}

const char *say_function(struct arena *arena, const struct frame *frame)
{
    const char *name = frame->function;
    if (!name && !frame->module)
        return "??";
    if (!name)
        return arena_printf(arena, "%s+%#" PRIx64, say_file(arena, frame->module), frame->offset);
    if (strlen(name) > LONGEST_TEMPLATE)
        name = without_template_arguments(arena, name);
    name = with_plain_lambdas(arena, name);
    return clipped(arena, name, LONGEST_FUNCTION);
}

const char *say_source(struct arena *arena, const struct frame *frame)
{
    /* Of a library, its name says more than a line of code that the reader does not have. */
    bool by_module = frame->library && frame->module && !frame->inlined;
    if (frame->file && !by_module)
        return frame->line ? arena_printf(arena, "%s:%d", say_file(arena, frame->file), frame->line)
                           : say_file(arena, frame->file);
    if (!frame->module || !frame->function)
        return "";
    if (frame->library || !frame->offset)
        return say_module(arena, frame->module);
    return arena_printf(arena, "%s+%#" PRIx64, say_file(arena, frame->module), frame->offset);
}

const char *say_place(struct arena *arena, const struct frame *frame)
{
    bool has_line = frame->file && frame->line && !frame->library;
    return has_line ? say_source(arena, frame) : say_function(arena, frame);
}

static const char *say_function_and_source(struct arena *arena, const struct frame *frame)
{
    const char *function = say_function(arena, frame), *source = say_source(arena, frame);
    return *source ? arena_printf(arena, "%s (%s)", function, source) : function;
}

const char *say_origin(struct arena *arena, const struct origin *origin)
{
    if (!origin->function)
        return say_site(arena, origin->site);
    struct frame task = *(stack_culprit(origin->site) ?: &(struct frame){0});
    task.function = origin->function;
    return say_function_and_source(arena, &task);
}

const char *say_site(struct arena *arena, const struct stack *stack)
{
    const struct frame *frame = blamed_frame(stack);
    return frame ? say_function_and_source(arena, frame) : "an unknown place";
}
