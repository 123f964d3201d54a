#include "tell/suppressions.h"

#include "base/macros.h"
#include "tell/fingerprint.h"
#include "tell/lines.h"
#include "tell/scratch.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <ctype.h>
#include <fnmatch.h>
#include <libiberty/libiberty.h>
#include <string.h>
#include <utlist.h>

enum { LONGEST_LINE = 64 * 1024, ANY_KIND = FINDING_KINDS };

struct rule {
    int kind;
    const char *pattern; /* as written */
    const char *glob;    /* the same for fnmatch() */
    size_t line;
    uint64_t matches;
    struct rule *prev, *next;
};

struct suppressions {
    struct arena arena;
    const char *path;
    struct rule *rules;
};

/* A pattern matches anywhere unless ^ or $ anchors it, and only its * is special. */
static const char *glob_of(struct arena *arena, const char *pattern)
{
    bool at_start = *pattern == '^', at_end = pattern[strlen(pattern) - 1] == '$';
    const char *literal =
        replaced(arena, pattern + at_start, "\\?[", (const char *[]){"\\\\", "\\?", "\\["});
    return arena_printf(arena, "%s%.*s%s", at_start ? "" : "*", (int)strlen(literal) - at_end,
                        literal, at_end ? "" : "*");
}

/* A # within a word belongs to it, as in {lambda()#1}. */
static void cut_comment(char *line)
{
    for (char *at = line; (at = strchr(at, '#')); at++)
        if (at == line || isspace((unsigned char)at[-1])) {
            *at = '\0';
            return;
        }
}

static bool read_rule(void *context, char *line, size_t number, struct error *error)
{
    struct suppressions *suppressions = context;
    struct arena *arena = &suppressions->arena;
    cut_comment(line);
    if (!*line)
        return true;
    char *colon = strchr(line, ':');
    if (!colon)
        return fail(error, "\"%s\" is not kind:pattern, such as deadlock:render_page",
                    say_name(arena, line));
    *colon = '\0';
    const char *name = trimmed(line), *pattern = trimmed(colon + 1);
    int kind = strcmp(name, "*") == 0 ? ANY_KIND : name_index(kind_names, name);
    if (kind < 0)
        return fail(error,
                    "\"%s\" is no kind; use deadlock, starvation, saturation, hazard, suspect or *",
                    clipped(arena, name, NAME_MAX));
    if (!pattern[strspn(pattern, "^$")])
        return fail(error, "the pattern is empty; %s:* would suppress every such finding", name);

    struct rule *rule = ARENA_NEW(arena, struct rule);
    *rule = (struct rule){.kind = kind,
                          .pattern = arena_strdup(arena, pattern),
                          .glob = glob_of(arena, pattern),
                          .line = number};
    DL_APPEND(suppressions->rules, rule);
    return true;
}

struct suppressions *suppressions_read(FILE *in, const char *path, struct error *error)
{
    struct suppressions *suppressions = xcalloc(1, sizeof *suppressions);
    arena_init(&suppressions->arena);
    suppressions->path = printable(&suppressions->arena, path);
    if (read_lines(in, path, LONGEST_LINE, read_rule, suppressions, error))
        return suppressions;
    suppressions_free(suppressions);
    return NULL;
}

void suppressions_free(struct suppressions *suppressions)
{
    if (suppressions)
        arena_deinit(&suppressions->arena);
    free(suppressions);
}

static bool matches(const struct rule *rule, const char *text)
{
    return text && fnmatch(rule->glob, text, 0) == 0;
}

static bool matches_path(const struct rule *rule, const char *path)
{
    return path && (matches(rule, path) || matches(rule, basename(path)));
}

/* People copy from the report, so the guilty frame also matches as it is shown there. */
static bool matches_stack(struct arena *arena, const struct rule *rule, const struct stack *stack)
{
    const struct frame *culprit = blamed_frame(stack);
    if (!culprit)
        return false;
    FOR_EACH(frame, stack->frames, stack->depth)
        if (matches(rule, frame->function) || matches_path(rule, frame->file) ||
            matches_path(rule, frame->module))
            return true;
    return matches(rule, say_function(arena, culprit)) ||
           strcmp(rule->pattern, say_source(arena, culprit)) == 0;
}

static bool matches_parties(const struct rule *rule, const struct party *parties)
{
    SCRATCH(arena);
    const struct party *party;
    const struct waiters *waiters;
    DL_FOREACH(parties, party) {
        /* One known bug's victim may be a new bug's too. But to its owner, a pool that waits for a
         * resource is the thing that starves. */
        if (party->role == ROLE_VICTIM && !(parties->is_resource && party->is_pool))
            continue;
        if (party_has_queue(party) && matches(rule, party->name))
            return true;
        DL_FOREACH(party->waiters, waiters)
            if (matches_stack(arena, rule, waiters->stack))
                return true;
    }
    return false;
}

bool suppressions_match(struct suppressions *suppressions, const struct finding *finding)
{
    if (!suppressions)
        return false;
    struct fingerprint fingerprint = fingerprint_of(finding);
    char bracketed[sizeof fingerprint.text + 2];
    snprintf(bracketed, sizeof bracketed, "[%s]", fingerprint.text);

    bool suppressed = false;
    struct rule *rule;
    DL_FOREACH(suppressions->rules, rule) {
        if (rule->kind != ANY_KIND && rule->kind != (int)finding->kind)
            continue;
        if (strcasecmp(rule->pattern, fingerprint.text) == 0 ||
            strcasecmp(rule->pattern, bracketed) == 0 || matches_parties(rule, finding->parties)) {
            rule->matches++;
            suppressed = true;
        }
    }
    return suppressed;
}

void suppressions_print_use(FILE *out, const struct suppressions *suppressions, bool warn_unused)
{
    SCRATCH(arena);
    const struct rule *rule;
    DL_FOREACH(suppressions ? suppressions->rules : NULL, rule) {
        const char *line = arena_printf(arena, "%s:%zu: %s:%s", suppressions->path, rule->line,
                                        rule->kind == ANY_KIND ? "*" : kind_names[rule->kind],
                                        say_prose(arena, rule->pattern));
        if (rule->matches)
            fprintf(out, "poolwatch: %s suppressed %s\n", line,
                    say_count(arena, rule->matches, "finding"));
        else if (warn_unused)
            fprintf(out, "poolwatch: warning: %s is unused: it matched nothing\n", line);
    }
}

void suppressions_print_line_for(FILE *out, const struct finding *finding)
{
    SCRATCH(arena);
    fprintf(out, "# %s\n%s:%s\n", say_gist(arena, finding), kind_names[finding->kind],
            fingerprint_of(finding).text);
}
