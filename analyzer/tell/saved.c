#include "tell/saved.h"

#include "base/as_user.h"
#include "tell/json.h"
#include "tell/json/copy.h"
#include "tell/json/read.h"
#include "tell/lines.h"
#include "tell/words/escape.h"
#include "tell/words/names.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <utlist.h>

/* 10,000 threads, each with a stack of its own 64 frames deep, take half of this. */
enum { LONGEST_LINE = 256 << 20 };

struct saved_reading {
    struct arena *arena;
    struct saved_line **lines;
    uid_t owner;         /* of the file */
    size_t damaged_line; /* the first; or 0 */
    struct error damage;
};

static bool read_kind(struct arena *arena, const json_t *json, const char *kind,
                      struct saved_line *line, struct error *error)
{
    if (name_index(kind_names, kind) >= 0)
        return (line->finding = read_shape(arena, &finding_shape, json, error));
    if (strcmp(kind, "recovery") == 0)
        return (line->recovery = read_shape(arena, &recovery_shape, json, error));
    if (strcmp(kind, "overview") == 0)
        return (line->overview = read_shape(arena, &overview_shape, json, error));
    if (strcmp(kind, "summary") == 0)
        return (line->summary = read_shape(arena, &summary_shape, json, error));
    /* To skip it could pass a finding off as health. */
    return fail(error, "the kind \"%s\" is unknown", kind);
}

static bool read_line(void *context, char *text, size_t number, struct error *error)
{
    struct saved_reading *reading = context;
    if (*text != '{')
        return fail(error, "not a poolwatch report, which has one JSON object on each line");
    if (strcmp(text, "{") == 0)
        return fail(error, "a report has one JSON object on each line; `jq -c .` restores that");

    json_error_t fault;
    json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    /* A full disk may have cut one write short, and later runs have been appended all the same. */
    if (!json && !reading->damaged_line) {
        reading->damaged_line = number;
        fail(&reading->damage, "the line is damaged or cut off: %s", fault.text);
    }
    if (!json)
        return true;
    json_int_t schema = json_integer_value(json_object_get(json, "schema"));
    const char *kind = json_string_value(json_object_get(json, "kind"));
    if (schema > JSON_SCHEMA)
        return fail(error, "schema %lld needs a newer poolwatch; this one reads schema %d", schema,
                    JSON_SCHEMA);
    if (schema < 1 || !kind)
        return fail(error, "not a poolwatch report: it lacks a \"schema\" or a \"kind\"");

    struct saved_line *line = ARENA_NEW(reading->arena, struct saved_line);
    struct error cause;
    if (!read_kind(reading->arena, json, kind, line, &cause))
        return fail(error, "the line is damaged: %s", cause.message);
    /* Whoever owns the file may have written any user into it. Before 0.3.0 there was none. */
    if (line->finding && (reading->owner || !json_object_get(json, "uid")))
        line->finding->uid = reading->owner ?: USER_NOBODY;
    DL_APPEND(*reading->lines, line);
    return true;
}

bool saved_read(struct arena *arena, FILE *in, const char *path, struct saved_line **lines,
                struct error *error)
{
    *lines = NULL;
    struct stat file = {0};
    fstat(fileno(in), &file);
    struct saved_reading reading = {arena, .lines = lines, .owner = file.st_uid};
    bool is_read = read_lines(in, path, LONGEST_LINE, read_line, &reading, error);
    if (!reading.damaged_line)
        return is_read;
    return fail(error, "%s:%zu: %s", clipped(arena, path, NAME_MAX), reading.damaged_line,
                printable(arena, reading.damage.message));
}

struct finding *keep_finding(struct arena *arena, const struct finding *finding)
{
    struct finding *copy = copy_shape(arena, &finding_shape, finding);
    copy->prev = copy->next = NULL;
    return copy;
}

struct overview *keep_overview(struct arena *arena, const struct overview *overview)
{
    return copy_shape(arena, &overview_shape, overview);
}

struct renamer {
    stack_renamer *rename;
    void *context;
};

static void rename_stack(struct renamer renamer, const struct stack **stack)
{
    const struct stack *renamed = *stack ? renamer.rename(renamer.context, *stack) : NULL;
    if (renamed)
        *stack = renamed;
}

static void rename_party(struct renamer renamer, struct party *party)
{
    struct origin *origin;
    struct blocked_site *site;
    struct waiters *waiters;
    struct awaited_task *awaited;
    rename_stack(renamer, &party->created_at);
    DL_FOREACH(party->origins, origin)
        rename_stack(renamer, &origin->site);
    DL_FOREACH(party->sites, site)
        rename_stack(renamer, &site->stack);
    DL_FOREACH(party->waiters, waiters) {
        rename_stack(renamer, &waiters->stack);
        DL_FOREACH(waiters->tasks, awaited)
            rename_stack(renamer, &awaited->task.submitted_at);
    }
}

static struct party *parties_of(const struct saved_line *line)
{
    if (line->overview)
        return line->overview->parties;
    if (line->recovery)
        return line->recovery->finding->parties;
    const struct finding *finding = line->summary ? line->summary->worst : line->finding;
    return finding ? finding->parties : NULL;
}

void saved_rename(struct saved_line *line, stack_renamer *rename, void *context)
{
    struct party *party;
    DL_FOREACH(parties_of(line), party)
        rename_party((struct renamer){rename, context}, party);
    for (struct step *step = line->finding ? line->finding->chain : NULL; step; step = step->next)
        if (step->waiters)
            rename_stack((struct renamer){rename, context}, &step->waiters->stack);
}
