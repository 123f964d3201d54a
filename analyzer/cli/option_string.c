#include "cli/option_string.h"

#include "base/scoped.h"
#include "cli/option_types.h"

#include <ctype.h>
#include <libiberty/libiberty.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define LOOSE_SEPARATORS BLANKS ",;"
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

/* The option whose name is at `text`, or NULL. `rest` is set to what follows the name. */
static const struct option_spec *option_at(const char *text, const char **rest)
{
    const char *start = skip(text, "-");
    *rest = skip(start, NAME_LETTERS);
    SCOPED_FREE char *name = xstrndup(start, *rest - start);
    return option_find(name);
}

/* After a space or a comma, which a path may hold too: a switch, or NAME= unless that looks like
 * the name of a folder. */
static bool is_setting(const char *text)
{
    const char *rest;
    const struct option_spec *spec = option_at(text, &rest);
    if (*rest == '=' && rest != text)
        return spec || rest[strcspn(rest, "/:" LOOSE_SEPARATORS)] != '/';
    return spec && !spec->type->placeholder && strchr(":" LOOSE_SEPARATORS, *rest);
}

static bool ends_value(const char *text, bool is_command)
{
    /* Only a colon before something like a name does, so most URLs and paths need no quotes. */
    if (*text == ':')
        return strchr("=:", *skip(skip(skip(text + 1, BLANKS), NAME_LETTERS), BLANKS)) ||
               is_setting(skip(text + 1, BLANKS));
    if (!*text || is_command || !strchr(LOOSE_SEPARATORS, *text))
        return !*text;
    const char *next = skip(text, LOOSE_SEPARATORS);
    return !*next || is_setting(next);
}

/* NULL if it opens a quote that is never closed. */
static char *take_value(const char **cursor, bool is_command, bool *quoted)
{
    const char *start = skip(*cursor, BLANKS);
    const char *rest = start;
    if (*start == '"' || *start == '\'') {
        const char *closing = strchrnul(start + 1, *start);
        if (!*closing) {
            *cursor = closing;
            return NULL;
        }
        rest = closing + 1;
        *quoted = *skip(rest, BLANKS) == ':' || ends_value(rest, false);
        if (*quoted) {
            *cursor = rest;
            return xstrndup(start + 1, closing - start - 1);
        }
    }
    while (!ends_value(rest, is_command))
        rest++;
    *cursor = rest;
    return trimmed_copy(start, rest);
}

/* Such a word of a command may as well be meant for poolwatch. */
static const struct option_spec *option_within(const char *command)
{
    for (const char *word = command; (word = strpbrk(word, LOOSE_SEPARATORS));) {
        const char *rest;
        word = skip(word, LOOSE_SEPARATORS);
        const struct option_spec *spec = *word == '-' ? NULL : option_at(word, &rest);
        if (spec && *rest == '=')
            return spec;
    }
    return NULL;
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
    const char *start = skip(*cursor, LOOSE_SEPARATORS ":-");
    const char *end = start + strcspn(start, "=:" LOOSE_SEPARATORS);
    SCOPED_FREE char *name = xstrndup(start, end - start);
    *cursor = skip(end, BLANKS);
    if (**cursor != '=')
        return !*name || apply(options, name, NULL, error);
    ++*cursor;
    const struct option_spec *spec = option_find(name);
    bool is_command = spec && spec->type == &command_type, quoted = false;
    SCOPED_FREE char *value = take_value(cursor, is_command, &quoted);
    if (!value)
        return fail(error, "the value of \"%s\" has no closing quote", name);
    const struct option_spec *inner = is_command && !quoted ? option_within(value) : NULL;
    if (inner)
        return fail(error, "the command of %s holds \"%s=\"; put a colon before that, or quote it",
                    name, inner->name);
    return apply(options, name, value, error);
}

bool option_string_next(struct options *options, const char **cursor, struct error *error)
{
    struct error cause;
    return take_setting(options, cursor, &cause) ||
           fail(error, OPTIONS_VARIABLE ": %s", cause.message);
}
