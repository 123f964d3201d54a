#include "cli/option_string.h"

#include "base/scoped.h"

#include <ctype.h>
#include <libiberty/libiberty.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

static const char *skip(const char *text, const char *letters)
{
    return text + strspn(text, letters);
}

static char *trimmed_copy(const char *start, const char *end)
{
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return xstrndup(start, end - start);
}

/* Only a colon before something like a name ends a value, so most URLs and paths need no quotes. */
static const char *end_of_bare_value(const char *value)
{
    for (const char *colon = strchrnul(value, ':');; colon = strchrnul(colon + 1, ':'))
        if (!*colon || strchr("=:", *skip(skip(skip(colon + 1, BLANKS), NAME_LETTERS), BLANKS)))
            return colon;
}

/* NULL if it opens a quote that is never closed. */
static char *take_value(const char **cursor)
{
    const char *start = skip(*cursor, BLANKS);
    const char *rest = start;
    if (*start == '"' || *start == '\'') {
        const char *closing = strchrnul(start + 1, *start);
        if (!*closing) {
            *cursor = closing;
            return NULL;
        }
        rest = skip(closing + 1, BLANKS);
        if (*rest == ':' || !*rest) {
            *cursor = rest;
            return xstrndup(start + 1, closing - start - 1);
        }
    }
    *cursor = end_of_bare_value(rest);
    return trimmed_copy(start, *cursor);
}

static bool refuse_unknown(const char *name, struct error *error)
{
    const struct option_spec *nearest = option_nearest(name, ~0U);
    if (nearest)
        return fail(error, "unknown option \"%s\"; did you mean \"%s\"?", name, nearest->name);
    return fail(error, "unknown option \"%s\"; the form is name=value:name='value:with:colons'",
                name);
}

static bool apply(struct options *options, const char *name, const char *value, struct error *error)
{
    const struct option_spec *spec = option_find(name);
    if (!spec)
        return refuse_unknown(name, error);
    /* One setting of the variable serves every command, but nothing else tells a user of bare
     * LD_PRELOAD that an option is not in force. */
    bool applies = spec->commands & options->command;
    if (!applies && options->command == COMMAND_WATCH)
        return fail(error, "%s needs the poolwatch command, not bare LD_PRELOAD", spec->name);
    if (!applies || options->flagged & option_bit(spec))
        return true;
    struct error cause;
    return option_set(options, spec, value, &cause) ||
           fail(error, "%s %s", spec->name, cause.message);
}

static bool take_setting(struct options *options, const char **cursor, struct error *error)
{
    const char *start = skip(*cursor, BLANKS ":-");
    *cursor = start + strcspn(start, "=:");
    SCOPED_FREE char *name = trimmed_copy(start, *cursor);
    if (**cursor != '=')
        return !*name || apply(options, name, NULL, error);
    ++*cursor;
    SCOPED_FREE char *value = take_value(cursor);
    if (!value)
        return fail(error, "the value of \"%s\" has no closing quote", name);
    return apply(options, name, value, error);
}

bool option_string_next(struct options *options, const char **cursor, struct error *error)
{
    struct error cause;
    return take_setting(options, cursor, &cause) ||
           fail(error, OPTIONS_VARIABLE ": %s", cause.message);
}
