/* The page from top to bottom. It has no script, and its policy forbids every request. */
#include "tell/html.h"

#include "base/as_user.h"
#include "base/macros.h"
#include "tell/fingerprint.h"
#include "tell/html/parts.h"
#include "tell/scratch.h"
#include "tell/words/blame.h"
#include "tell/words/fix.h"
#include "tell/words/fold.h"
#include "tell/words/load.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/table.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum { MOST_IN_FULL = 50, MOST_SHARES = 8, MOST_TABLE_ROWS = 200 };

static void emit_head(const struct sheet *sheet, const char *title)
{
    emit(sheet,
         "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
         "<meta http-equiv=Content-Security-Policy"
         " content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
         "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
         "<link rel=icon href=\"data:,\"><title>poolwatch: %s</title>\n<style>\n",
         title);
    fputs(html_style, sheet->out);
    emit(sheet, "</style>\n<main>\n");
}

static void emit_fact(const struct sheet *sheet, const char *label, const char *text)
{
    if (*text)
        emit(sheet, "<dt>%s<dd>%s", label, text);
}

static void emit_caveats(const struct sheet *sheet, const char *label, const struct caveat *caveats)
{
    const struct caveat *caveat;
    DL_FOREACH(caveats, caveat)
        emit_fact(sheet, label, say_prose(sheet->arena, caveat->text));
}

static void emit_diagnosis(const struct sheet *sheet, const struct finding *finding)
{
    struct arena *arena = sheet->arena;
    const struct frame *culprit = finding_culprit(finding);
    emit(sheet, "<section class=\"card lead split\"><dl>");
    if (culprit)
        emit(sheet, "<dt>Where<dd><code><b>%s</b> %s</code>", say_function(arena, culprit),
             say_source(arena, culprit));
    if (finding->kind != FINDING_HAZARD)
        emit_fact(sheet, "State", say_state(arena, finding->parties));
    emit_fact(sheet, "Load", say_load(arena, finding));
    emit_fact(sheet, "Clients", say_clients(arena, finding->clients));
    emit_fact(sheet, "Found", say_time(arena, finding->unix_ms));
    emit_fact(sheet, "Risk", say_risk(arena, finding));
    emit_fact(sheet, "Evidence", say_evidence(arena, finding));
    emit_caveats(sheet, "Caveat", finding->caveats);
    emit_fact(sheet, "Fix", say_fix(arena, finding));
    emit_fact(sheet, "Stopgap", say_stopgap(arena, finding));
    emit(sheet, "</dl>");
    if (culprit)
        html_source(sheet, culprit);
    emit(sheet, "</section>\n");
}

static void emit_shares(const struct sheet *sheet, const struct finding *finding)
{
    struct site_shares shares = site_shares_of(sheet->arena, finding, MOST_SHARES);
    if (!shares.count)
        return;
    emit(sheet, "<section class=card><h3>Where the blocked time goes</h3><table class=shares>");
    FOR_EACH(site, shares.sites, shares.count) {
        const char *share = say_share(sheet->arena, site->share);
        emit(sheet, "<tr class=%s><td>%s<td><div style=\"width:%s\"></div><td><code>%s</code>",
             site == shares.sites ? "guilty" : "own", share, share, site->place);
    }
    emit(sheet, "</table></section>\n");
}

static void emit_finding(FILE *out, const struct finding *finding, int number)
{
    SCRATCH(arena);
    const struct sheet *sheet = &(struct sheet){out, arena, finding->uid};
    const struct finding *folded = fold_finding(arena, finding);
    emit(sheet,
         "<article class=%s id=finding-%d><header><p><span class=badge>%s</span> in %s "
         "<code>[%s]</code></p><h2>%s</h2></header>\n",
         kind_names[finding->kind], number, kind_names[finding->kind],
         say_process(arena, finding->program, finding->pid), fingerprint_of(finding).text,
         say_headline(arena, finding));
    emit_diagnosis(sheet, finding);
    emit_shares(sheet, finding);
    html_chain(sheet, finding);
    html_graph(sheet, folded);
    html_timeline(sheet, folded);
    html_stacks(sheet, folded);
    emit(sheet, "</article>\n");
}

static void emit_index(const struct sheet *sheet, const struct finding *findings)
{
    int number = 0;
    const struct finding *finding;
    emit(sheet, "<nav class=card><h3>Findings</h3><ol>");
    DL_FOREACH(findings, finding) {
        const char *gist = say_gist(sheet->arena, finding);
        if (++number <= MOST_IN_FULL)
            emit(sheet, "<li><a href=\"#finding-%d\">%s</a>", number, gist);
        else
            emit(sheet, "<li>%s", gist);
        emit(sheet, " <small>%s</small>",
             say_process(sheet->arena, finding->program, finding->pid));
    }
    emit(sheet, "</ol></nav>\n");
}

static void emit_overview(const struct sheet *sheet, const struct overview *overview)
{
    emit(sheet, "<section class=card><h3>%s</h3><div class=scroll><table class=overview><tr>",
         say_table_title(sheet->arena, overview));
    for (int column = 0; column <= COLUMN_WHERE; column++)
        emit(sheet, "<th>%s", table_heading.cells[column]);
    struct overview_table table = table_of(sheet->arena, overview);
    size_t shown = MIN(table.count, MOST_TABLE_ROWS);
    FOR_EACH(row, table.rows, shown) {
        emit(sheet, "\n<tr>");
        for (int column = 0; column <= COLUMN_WHERE; column++)
            emit(sheet, "<td>%s", row->cells[column]);
    }
    emit(sheet, "</table></div><dl>");
    if (shown < table.count)
        emit_fact(sheet, "Left out", say_count(sheet->arena, table.count - shown, "group"));
    emit_fact(sheet, "Clients", say_clients(sheet->arena, overview->clients));
    emit_caveats(sheet, "Caveat", overview->caveats);
    emit(sheet, "</dl></section>\n");
}

static void emit_summary(const struct sheet *sheet, const struct summary *summary)
{
    emit(sheet, "<section class=card><h3>%s</h3><dl>", say_verdict(sheet->arena, summary));
    emit_fact(sheet, "Command", say_prose(sheet->arena, summary->command));
    emit_fact(sheet, "Scope", say_watched(sheet->arena, summary));
    emit_caveats(sheet, "Not watched", summary->unwatched);
    emit(sheet, "</dl></section>\n");
}

void html_write(FILE *out, const struct finding *findings, const struct overview *overview,
                const struct summary *summary)
{
    SCRATCH(arena);
    const struct sheet *sheet = &(struct sheet){out, arena, USER_NOBODY};
    const char *verdict = summary ? say_verdict(arena, summary) : "no findings";
    emit_head(sheet, findings ? say_gist(arena, findings) : verdict);
    emit(sheet, "<h1>poolwatch</h1>\n");
    if (!findings && !summary)
        emit(sheet, "<h2>%s</h2>\n", verdict);
    if (findings && findings->next)
        emit_index(sheet, findings);

    int number = 0;
    const struct finding *finding;
    DL_FOREACH(findings, finding)
        if (++number <= MOST_IN_FULL)
            emit_finding(out, finding, number);
    if (summary)
        emit_summary(sheet, summary);
    if (overview)
        emit_overview(sheet, overview);
    emit(sheet, "</main></html>\n");
}
