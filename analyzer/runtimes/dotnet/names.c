#include "runtimes/dotnet/names.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAME_BYTES = 1024, MAX_NESTING = 8 };

struct name {
    char text[MAX_NAME_BYTES];
    bool is_state_machine;
};

static void append(struct name *name, const char *part, size_t length)
{
    size_t used = strlen(name->text);
    if (length)
        snprintf(name->text + used, sizeof name->text - used, "%s%.*s", used ? "." : "",
                 (int)length, part);
}

static size_t span_before(const char *part, size_t length, char end)
{
    const char *found = memchr(part, end, length);
    return found ? (size_t)(found - part) : length;
}

/* A made-up name is "<ORIGIN>" and a letter for its kind. ORIGIN may be made up too. */
static void append_part(struct name *name, const char *part, size_t length, int nesting_left)
{
    const char *close = length && *part == '<' && nesting_left ? memrchr(part, '>', length) : NULL;
    if (!close) {
        append(name, part, span_before(part, length, '`'));
        return;
    }
    append_part(name, part + 1, close - part - 1, nesting_left - 1);
    const char *kind = close + 1;
    size_t left = part + length - kind, mark = strlen("g__");
    if (left && *kind == 'b')
        append(name, "lambda", strlen("lambda"));
    else if (left > mark && *kind == 'g')
        append(name, kind + mark, span_before(kind + mark, left - mark, '|'));
    else if (left && *kind == 'd')
        name->is_state_machine = true;
}

const char *source_name(struct arena *arena, const char *type, const char *method)
{
    struct name name = {0};
    for (const char *part = type;; part++) {
        size_t length = strcspn(part, "+[");
        append_part(&name, part, length, MAX_NESTING);
        part += length;
        if (*part != '+')
            break;
    }
    if (!name.is_state_machine || strcmp(method, "MoveNext") != 0)
        append_part(&name, method, strlen(method), MAX_NESTING);
    return arena_strdup(arena, name.text);
}
