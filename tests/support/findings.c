#include "support/findings.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "support/files.h"

#include <criterion/criterion.h>
#include <string.h>

json_t *json_lines(const char *path)
{
    json_t *lines = json_array();
    const char *text = access(path, F_OK) == 0 ? read_file(path, NULL) : "";
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        json_error_t error;
        json_t *line = json_loadb(text, end - text, JSON_REJECT_DUPLICATES, &error);
        cr_assert_not_null(line, "%s in: %.*s", error.text, (int)(end - text), text);
        json_array_append_new(lines, line);
    }
    return lines;
}

static const char *text_at(json_t *value, const char *path)
{
    return json_string_value(json_at(value, path)) ?: "";
}

json_t *findings(const struct process *process)
{
    static const char *const kinds[] = {"deadlock", "starvation", "hazard", "suspect"};
    json_t *lines = json_lines(process->json_path), *found = json_array(), *line;
    size_t index;
    json_array_foreach(lines, index, line)
        FOR_EACH(kind, kinds, COUNT_OF(kinds))
            if (strcmp(text_at(line, "kind"), *kind) == 0)
                json_array_append(found, line);
    json_decref(lines);
    return found;
}

struct search {
    const char *kind;
    json_t *found;
};

static bool has_reported(struct process *process, void *context)
{
    struct search *search = context;
    json_t *lines = json_lines(process->json_path), *line;
    size_t index;
    json_array_foreach(lines, index, line)
        if (!search->found && strcmp(text_at(line, "kind"), search->kind) == 0)
            search->found = json_incref(line);
    json_decref(lines);
    return search->found;
}

json_t *await_finding(struct process *process, const char *kind)
{
    struct search search = {.kind = kind};
    await_condition(process, has_reported, &search, textf("a line of kind \"%s\"", kind));
    return search.found;
}

void assert_no_finding(struct process *process)
{
    json_t *found = findings(process_finish(process));
    cr_assert_eq(json_array_size(found), 0, "false alarm\n%s", process_describe(process));
    json_decref(found);
}

void assert_healthy(struct process *process)
{
    assert_no_finding(process);
    assert_status(process, 0);
}

json_t *json_at(json_t *value, const char *path)
{
    while (value && *path) {
        size_t length = strcspn(path, ".");
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_get(value, textf("%.*s", (int)length, path));
        path += length + (path[length] == '.');
    }
    return value;
}

const char *json_describe(json_t *value)
{
    SCOPED_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
    return textf("%s", text ?: "nothing");
}

static void assert_json(json_t *value, const char *path, json_t *expected)
{
    json_t *actual = json_at(value, path);
    cr_assert(json_equal(actual, expected), "%s is %s, not %s, in %s", path, json_describe(actual),
              json_describe(expected), json_describe(value));
    json_decref(expected);
}

void assert_json_int(json_t *value, const char *path, json_int_t expected)
{
    assert_json(value, path, json_integer(expected));
}

void assert_json_text(json_t *value, const char *path, const char *expected)
{
    assert_json(value, path, json_string(expected));
}

/* The first object within `value` whose `key` holds `part`, and that is at `line` unless it is 0.
 */
static json_t *find_object(json_t *value, const char *key, const char *part, int line)
{
    const char *text = json_string_value(json_object_get(value, key));
    if (text && strstr(text, part) &&
        (line == 0 || json_integer_value(json_object_get(value, "line")) == line))
        return value;

    json_t *member, *found = NULL;
    const char *name;
    size_t index;
    json_object_foreach(value, name, member)
        found = found ?: find_object(member, key, part, line);
    json_array_foreach(value, index, member)
        found = found ?: find_object(member, key, part, line);
    return found;
}

json_t *find_frame(json_t *value, const char *function)
{
    return find_object(value, "function", function, 0);
}

void assert_frame(json_t *value, const char *function)
{
    cr_assert(find_frame(value, function), "no frame of %s in %s", function, json_describe(value));
}

void assert_frame_at(json_t *value, const char *source, const char *marker)
{
    int line = marked_line(textf(SOURCE_DIR "/%s", source), marker);
    cr_assert(find_object(value, "file", basename(source), line), "no frame at %s:%d in %s", source,
              line, json_describe(value));
}

void assert_culprit(json_t *finding, const char *function)
{
    assert_frame(json_at(finding, "culprit"), function);
}

void assert_culprit_at(json_t *finding, const char *source, const char *marker)
{
    assert_frame_at(json_at(finding, "culprit"), source, marker);
}
