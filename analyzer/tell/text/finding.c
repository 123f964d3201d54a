/* A finding in full, with as much detail as fits the screen. */
#include "base/macros.h"
#include "tell/fingerprint.h"
#include "tell/scratch.h"
#include "tell/text/page.h"
#include "tell/words/blame.h"
#include "tell/words/chain.h"
#include "tell/words/fix.h"
#include "tell/words/fold.h"
#include "tell/words/load.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <ctype.h>
#include <libiberty/libiberty.h>
#include <string.h>
#include <utlist.h>

enum {
    MOST_LINES = 31, /* which leaves 14 of a screen of 45 to the overview and the summary */
    MOST_IN_FULL = 2,
    MOST_IN_A_LINE = 4,
    MOST_ORIGINS = 3,
    MOST_NEIGHBOURS = 4,
};

static const struct detail details[] = {
    {.stacks = 4, .frames = 8, .tasks = 8, .briefs = 4, .parties = 4},
    {.stacks = 3, .frames = 6, .tasks = 4, .briefs = 4, .parties = 3},
    {.stacks = 2, .frames = 5, .tasks = 2, .briefs = 4, .parties = 3},
    {.stacks = 1, .frames = 6, .tasks = 2, .briefs = 4, .parties = 2},
    {.stacks = 1, .frames = 4, .tasks = 1, .briefs = 2, .parties = 1},
    {.stacks = 1, .frames = 2, .tasks = 0, .briefs = 0, .parties = 0},
    {.stacks = 0, .frames = 0, .tasks = 0, .briefs = 1, .parties = 0},
};
enum { DETAILS_WORTH_SHARING = 5 }; /* with less, one finding in full says more than two */

static const char *say_kind_loudly(const struct text_page *page, enum finding_kind kind)
{
    char *name = arena_strdup(page->arena, kind_names[kind]);
    for (char *letter = name; *letter; letter++)
        *letter = (char)toupper(*letter);
    return inked(page, ink_of_kind(kind), name);
}

static void print_party(const struct text_page *page, const struct party *party, const char *title,
                        bool past)
{
    struct arena *arena = page->arena;
    const char *provenance = say_provenance(arena, party);
    if (*provenance)
        title = arena_printf(arena, "%s (%s)", title, provenance);
    const char *state = past ? say_members(arena, party, party->workers) : say_state(arena, party);
    fprintf(page->out, "\n  %s: %s\n", title, state);
}

static void print_shares(const struct text_page *page, const struct finding *finding)
{
    struct site_shares shares = site_shares_of(page->arena, finding, MAX(page->detail.briefs, 1));
    if (shares.count)
        fprintf(page->out, "\n  %s:\n", inked(page, INK_BOLD, "where the blocked time goes"));
    FOR_EACH(site, shares.sites, shares.count)
        print_marked(
            page,
            arena_printf(page->arena, "%4s  %s", say_share(page->arena, site->share), site->place),
            site == shares.sites, INK_PLAIN);
}

static void print_cause(const struct text_page *page, const struct finding *finding)
{
    const struct party *cause = finding->parties;
    bool past = finding->kind == FINDING_HAZARD;
    const char *name =
        cause->pid ? say_party(page->arena, cause) : say_name(page->arena, cause->name);
    print_party(page, cause, inked(page, INK_BOLD, name), past);
    print_labelled(page, "limited by", say_setting(finding));
    print_labelled(page, "load", say_load(page->arena, finding));
    print_labelled(page, "clients", say_clients(page->arena, finding->clients));
    print_shares(page, finding);
    if (cause->waiters)
        fputc('\n', page->out);
    print_waiters(page, cause, page->detail.stacks, past);
    if (!past)
        print_labelled(page, "queued",
                       say_origins(page->arena, cause, page->style.all ? SIZE_MAX : MOST_ORIGINS));
}

static const char *say_process_and_step(struct arena *arena, const struct step *step)
{
    return say_both(arena, say_identity(arena, step->program, step->pid, &step->identity), ": ",
                    say_step(arena, step));
}

static void print_chain(const struct text_page *page, const struct finding *finding)
{
    struct arena *arena = page->arena;
    if (!finding->chain)
        return;
    fprintf(page->out, "\n  %s:\n", inked(page, INK_BOLD, "where the waits lead"));
    const struct step *step;
    size_t count = 0;
    DL_FOREACH(finding->chain, step)
        print_marked(page,
                     arena_printf(arena, "%zu. %s", ++count, say_process_and_step(arena, step)),
                     step == guilty_step(finding), INK_PLAIN);
    if (*say_beyond(finding))
        print_marked(page, say_beyond(finding), false, INK_DIM);
    count = 0;
    DL_FOREACH(finding->neighbours, step)
        if (page->style.all || count++ < MOST_NEIGHBOURS)
            print_labelled(page, "also there", say_process_and_step(arena, step));
    if (count > MOST_NEIGHBOURS)
        print_labelled(page, "also there",
                       arena_printf(arena, "%zu more (--all shows them)", count - MOST_NEIGHBOURS));
}

static void print_partner(const struct text_page *page, const struct party *party, bool standstill)
{
    const char *name = inked(page, INK_BOLD, say_party(page->arena, party));
    const char *title =
        say_both(page->arena, standstill ? "also blocked," : "held up by", " ", name);
    if (party_has_queue(party))
        print_party(page, party, title, false);
    else
        fprintf(page->out, "\n  %s:\n", title);
    print_waiters(page, party, page->style.all ? SIZE_MAX : page->detail.stacks > 0, false);
}

static void print_victim(const struct text_page *page, const struct party *party, bool guilty)
{
    print_labelled(page, "also stuck", say_party_briefly(page, party));
    if (page->style.all || guilty)
        print_waiters(page, party, page->style.all ? SIZE_MAX : page->detail.stacks > 0, false);
}

static void print_parties(const struct text_page *page, const struct finding *finding,
                          enum role role)
{
    size_t count = 0, other_threads = 0, limit = page->detail.parties;
    const struct party *party;
    DL_FOREACH(finding->parties->next, party) {
        /* The chain has told of the other processes. */
        if (party->role != role ||
            (finding->chain && party->pid != finding->parties->pid && !page->style.all))
            continue;
        if (role == ROLE_VICTIM && count == 0)
            fputc('\n', page->out);
        if (count++ >= limit)
            other_threads += MAX(party->blocked, 1);
        else if (role == ROLE_PARTNER)
            print_partner(page, party, is_standstill(finding));
        else
            print_victim(page, party, party->waiters && party->waiters == guilty_waiters(finding));
    }
    if (count > limit)
        print_labelled(page, role == ROLE_PARTNER ? "also held up by" : "also stuck",
                       arena_printf(page->arena, "%s (--all shows them)",
                                    say_count(page->arena, other_threads, "more thread")));
}

static void print_conclusion(const struct text_page *page, const struct finding *finding)
{
    fputc('\n', page->out);
    if (page->style.dated)
        print_labelled(page, "found", say_time(page->arena, finding->unix_ms));
    print_labelled(page, "risk", say_risk(page->arena, finding));
    print_labelled(page, "evidence", say_evidence(page->arena, finding));
    size_t count = 0, limit = MAX(page->detail.parties, 1);
    const struct caveat *caveat;
    DL_FOREACH(finding->caveats, caveat)
        if (count++ < limit)
            print_labelled(page, "caveat", say_prose(page->arena, caveat->text));
    if (count > limit)
        print_labelled(page, "caveat",
                       arena_printf(page->arena, "%zu more (--all shows them)", count - limit));
    print_labelled(page, "fix", say_fix(page->arena, finding));
    print_labelled(page, "stopgap", say_stopgap(page->arena, finding));
}

/* A finding, and a copy of it whose waiters are folded. */
struct shown_finding {
    const struct finding *finding, *folded;
};

static void print_in_full(const struct text_page *page, const struct shown_finding *entry)
{
    const struct finding *finding = entry->finding;
    fprintf(page->out, "poolwatch: %s in %s: %s\n", say_kind_loudly(page, finding->kind),
            say_identity(page->arena, finding->program, finding->pid,
                         &(struct process_identity){.script = finding->identity.script,
                                                    .unit = finding->identity.unit,
                                                    .container = finding->identity.container}),
            inked(page, INK_BOLD, say_headline(page->arena, finding)));
    print_chain(page, finding);
    print_cause(page, entry->folded);
    print_parties(page, entry->folded, ROLE_PARTNER);
    print_parties(page, entry->folded, ROLE_VICTIM);
    print_conclusion(page, finding);
    fprintf(page->out, "\nSUMMARY: poolwatch: %s [%s]\n", say_gist(page->arena, finding),
            fingerprint_of(finding).text);
}

static void print_in_a_line(const struct text_page *page, const struct finding *finding)
{
    const char *text = say_party_briefly(page, finding->parties);
    fprintf(page->out, "poolwatch: also %s: %s [%s]\n", say_kind_loudly(page, finding->kind), text,
            fingerprint_of(finding).text);
}

/* The first `in_full` of `count` findings in full, and the others in brief. */
static void print_list(const struct text_page *page, const struct shown_finding *entries,
                       size_t in_full, size_t count)
{
    for (size_t i = 0; i < in_full; i++) {
        if (i > 0)
            fputc('\n', page->out);
        print_in_full(page, &entries[i]);
    }
    size_t others = count - in_full, lines = MIN(others, MOST_IN_A_LINE);
    const struct finding *finding = entries[in_full - 1].finding->next;
    for (size_t i = 0; i < lines; i++, finding = finding->next)
        print_in_a_line(page, finding);
    if (others > lines)
        fprintf(page->out, "poolwatch: and %s (--all shows them)\n",
                say_count(page->arena, others - lines, "more finding"));
}

static ssize_t count_lines(void *lines, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *(size_t *)lines += bytes[i] == '\n';
    return (ssize_t)size;
}

static bool fits(struct text_page trial, const struct shown_finding *entries, size_t in_full,
                 size_t count)
{
    size_t lines = 0;
    trial.out = fopencookie(&lines, "w", (cookie_io_functions_t){.write = count_lines});
    if (!trial.out)
        xmalloc_failed(BUFSIZ);
    print_list(&trial, entries, in_full, count);
    fclose(trial.out);
    return lines <= MOST_LINES;
}

/* Sets the page's detail, and returns how many findings to show in full. */
static size_t lay_out(struct text_page *page, const struct shown_finding *entries, size_t in_full,
                      size_t count)
{
    for (;; in_full--) {
        FOR_EACH(detail, details, in_full > 1 ? DETAILS_WORTH_SHARING : COUNT_OF(details)) {
            page->detail = *detail;
            if (fits(*page, entries, in_full, count))
                return in_full;
        }
        if (in_full == 1)
            return in_full;
    }
}

static void print_findings(FILE *out, const struct finding *finding, size_t count,
                           struct text_style style)
{
    SCRATCH(arena);
    struct text_page page = {out, arena, style, every_detail};
    size_t in_full = style.all ? count : MIN(count, MOST_IN_FULL);
    struct shown_finding *entries = ARENA_ARRAY(arena, struct shown_finding, in_full);
    for (size_t i = 0; i < in_full; i++, finding = finding->next)
        entries[i] =
            (struct shown_finding){finding, style.all ? finding : fold_finding(arena, finding)};
    if (!style.all)
        in_full = lay_out(&page, entries, in_full, count);
    print_list(&page, entries, in_full, count);
}

void text_finding(FILE *out, const struct finding *finding, struct text_style style)
{
    print_findings(out, finding, 1, style);
}

void text_findings(FILE *out, const struct finding *findings, struct text_style style)
{
    size_t count;
    const struct finding *finding;
    DL_COUNT(findings, finding, count);
    if (count)
        print_findings(out, findings, count, style);
}
