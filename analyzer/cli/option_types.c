#include "cli/option_types.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "cli/options.h"
#include "tell/words/names.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { SECOND_MS = 1000, MINUTE_MS = 60 * SECOND_MS, HOUR_MS = 60 * MINUTE_MS };
enum { DAY_MS = 24 * HOUR_MS, LONGEST_DAYS = 365 };

struct keyword {
    const char *text;
    int meaning;
};

static const struct keyword *find_word(const struct keyword *words, size_t count, const char *text)
{
    FOR_EACH(word, words, count)
        if (strcasecmp(word->text, text) == 0)
            return word;
    return NULL;
}

static bool parse_switch(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)arena;
    static const struct keyword words[] = {{"1", true},      {"yes", true}, {"true", true},
                                           {"on", true},     {"0", false},  {"no", false},
                                           {"false", false}, {"off", false}};
    const struct keyword *word = find_word(words, COUNT_OF(words), text);
    if (!word)
        return fail(error, "takes yes or no, not \"%s\"", text);
    *(bool *)field = word->meaning;
    return true;
}

int parse_positive(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    return *end || number < 1 || number > INT_MAX ? 0 : (int)number;
}

static bool parse_count(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)arena;
    int count = parse_positive(text);
    if (!count)
        return fail(error, "takes a whole number from 1 up, not \"%s\"", text);
    *(int *)field = count;
    return true;
}

static bool parse_duration(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)arena;
    static const struct keyword units[] = {{"ms", 1},        {"", SECOND_MS},    {"s", SECOND_MS},
                                           {"m", MINUTE_MS}, {"min", MINUTE_MS}, {"h", HOUR_MS},
                                           {"d", DAY_MS}};
    char *end;
    double number = strtod(text, &end);
    bool decimal = end != text && end == text + strspn(text, "0123456789.");
    const struct keyword *unit = find_word(units, COUNT_OF(units), end + strspn(end, " "));
    if (!decimal || !unit)
        return fail(error, "takes a duration such as 500ms, 2s, 1.5m or 1h, not \"%s\"", text);
    double ms = number * unit->meaning;
    if (ms > (double)LONGEST_DAYS * DAY_MS)
        return fail(error, "takes at most %d days, not \"%s\"", LONGEST_DAYS, text);
    /* Zero has a meaning of its own, so nothing is rounded to it. */
    *(int64_t *)field = MAX(llround(ms), ms > 0);
    return true;
}

static bool parse_kind(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)arena;
    for (int kind = FINDING_HAZARD; kind < FINDING_KINDS; kind++) {
        if (strcasecmp(text, kind_names[kind]) == 0) {
            *(enum finding_kind *)field = kind;
            return true;
        }
    }
    return fail(error, "takes hazard, saturation, starvation or deadlock, not \"%s\"", text);
}

static bool parse_colour(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)arena;
    static const struct keyword choices[] = {
        {"auto", COLOUR_AUTO}, {"always", COLOUR_ALWAYS}, {"never", COLOUR_NEVER}};
    const struct keyword *choice = find_word(choices, COUNT_OF(choices), text);
    if (!choice)
        return fail(error, "takes auto, always or never, not \"%s\"", text);
    *(enum colour *)field = choice->meaning;
    return true;
}

static bool parse_text(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)error;
    *(const char **)field = arena_strdup(arena, text);
    return true;
}

/* Absolute, since the side process leaves the directory that it starts in. No shell expands the
 * tilde of "--json=~/file" or of POOLWATCH_OPTIONS. */
static bool parse_path(struct arena *arena, const char *text, void *field, struct error *error)
{
    const char **path = field;
    const char *home = getenv("HOME");
    if (text[0] == '/' || strcmp(text, "-") == 0) {
        *path = arena_strdup(arena, text);
    } else if (home && strncmp(text, "~/", 2) == 0) {
        *path = arena_printf(arena, "%s%s", home, text + 1);
    } else {
        SCOPED_FREE char *directory = getcwd(NULL, 0);
        if (!directory)
            return fail(error, "cannot find \"%s\" from the working directory: %m", text);
        *path = arena_printf(arena, "%s/%s", directory[1] ? directory : "", text);
    }
    return true;
}

static void append(struct arena *arena, const char ***list, const char *item)
{
    size_t count = 0;
    while (*list && (*list)[count])
        count++;
    const char **longer = ARENA_ARRAY(arena, const char *, count + 2);
    for (size_t i = 0; i < count; i++)
        longer[i] = (*list)[i];
    longer[count] = item;
    *list = longer;
}

static bool parse_directory(struct arena *arena, const char *text, void *field, struct error *error)
{
    const char *path = "";
    struct stat status;
    if (!parse_path(arena, text, (void *)&path, error))
        return false;
    if (stat(path, &status) != 0)
        return fail(error, "cannot use \"%s\": %m", text);
    if (!S_ISDIR(status.st_mode))
        return fail(error, "takes a directory, and \"%s\" is none", text);
    append(arena, field, path);
    return true;
}

static bool parse_pattern(struct arena *arena, const char *text, void *field, struct error *error)
{
    (void)error;
    append(arena, field, arena_strdup(arena, text));
    return true;
}

const struct option_type switch_type = {NULL, parse_switch};
const struct option_type count_type = {"N", parse_count};
const struct option_type duration_type = {"TIME", parse_duration};
const struct option_type kind_type = {"KIND", parse_kind};
const struct option_type colour_type = {"WHEN", parse_colour};
const struct option_type command_type = {"CMD", parse_text};
const struct option_type name_type = {"NAME", parse_text};
const struct option_type path_type = {"FILE", parse_path};
const struct option_type directories_type = {"DIR", parse_directory};
const struct option_type patterns_type = {"PATTERN", parse_pattern};
