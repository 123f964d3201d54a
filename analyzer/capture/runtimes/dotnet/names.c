#include "capture/runtimes/dotnet/names.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAME_BYTES = 1024, MAX_NESTING = 8 };

struct managed_name {
    char text[MAX_NAME_BYTES];
    bool is_state_machine;
};

static void append(struct managed_name *name, const char *part, size_t length)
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
static void append_part(struct managed_name *name, const char *part, size_t length,
                        int nesting_left)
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
    struct managed_name name = {0};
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

static uint32_t type_in_signature(struct cursor *signature)
{
    enum { TAG_BITS = 2, IS_REFERENCE = 1 };
    uint32_t coded = metadata_unsigned(signature);
    return token_of(coded & IS_REFERENCE ? TABLE_TYPE_REF : TABLE_TYPE_DEF, coded >> TAG_BITS);
}

/* A generic type with its arguments is a signature: two marks, and then the type itself. */
static uint32_t without_arguments(const struct metadata *metadata, uint32_t token)
{
    enum { MARK_BYTES = 2 };
    if (token_table(token) != TABLE_TYPE_SPEC)
        return token;
    struct cursor signature = cursor_from(
        metadata_blob(metadata, metadata_cell(metadata, token, TYPE_SPEC_SIGNATURE)), MARK_BYTES);
    return type_in_signature(&signature);
}

const char *type_name(struct arena *arena, const struct metadata *metadata, uint32_t token)
{
    token = without_arguments(metadata, token);
    const char *name = metadata_text(metadata, token, TYPE_NAME);
    for (int i = 0; i < MAX_NESTING; i++) {
        uint32_t nesting = metadata_search(metadata, TABLE_NESTED_CLASS, NESTED_CLASS_INNER, token);
        if (!nesting || metadata_cell(metadata, nesting, NESTED_CLASS_INNER) != token)
            break;
        token = metadata_cell(metadata, nesting, NESTED_CLASS_OUTER);
        name = arena_printf(arena, "%s+%s", metadata_text(metadata, token, TYPE_NAME), name);
    }
    const char *space = metadata_text(metadata, token, TYPE_NAMESPACE);
    return *space ? arena_printf(arena, "%s.%s", space, name) : name;
}

const char *method_name(struct arena *arena, const struct metadata *metadata, uint32_t token)
{
    bool defined = token_table(token) == TABLE_METHOD_DEF;
    uint32_t owner = defined
                         ? metadata_search(metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_METHOD, token)
                         : metadata_cell(metadata, token, MEMBER_REF_PARENT);
    return source_name(arena, type_name(arena, metadata, owner),
                       metadata_text(metadata, token, defined ? METHOD_DEF_NAME : MEMBER_REF_NAME));
}

const char *field_class_name(struct arena *arena, const struct metadata *metadata, uint32_t token)
{
    enum { CLASS = 0x12, GENERIC = 0x15 };
    struct cursor signature =
        cursor_from(metadata_blob(metadata, metadata_cell(metadata, token, FIELD_SIGNATURE)), 1);
    uint64_t mark = cursor_number(&signature, 1);
    if ((mark == GENERIC ? cursor_number(&signature, 1) : mark) != CLASS)
        return "";
    return source_name(arena, type_name(arena, metadata, type_in_signature(&signature)), "");
}
