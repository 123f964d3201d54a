#include "tell/words/load.h"

#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/fold.h"
#include "tell/words/terms.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { MOST_LISTENERS = 3, CALLERS = 1 };

const char *say_rate(struct arena *arena, double per_s)
{
    if (!(per_s >= 0))
        return "?";
    uint64_t tenths = (uint64_t)(MIN(per_s, UINT32_MAX) * 10 + 0.5);
    if (tenths < 100 && tenths % 10)
        return arena_printf(arena, "%d.%d", (int)tenths / 10, (int)tenths % 10);
    return say_number(arena, (tenths + 5) / 10);
}

const char *say_delay(struct arena *arena, int64_t delay_ms)
{
    return delay_ms < 0 ? "?" : say_duration(arena, delay_ms);
}

const char *say_share(struct arena *arena, double share)
{
    return arena_printf(arena, "%.0f%%", MIN(share, 1) * 100);
}

static const char *say_rates(struct arena *arena, const struct load *load)
{
    if (load->served_per_s < 0)
        return "";
    const char *bound = load->estimated ? "at most " : "";
    const char *served = say_rate(arena, load->served_per_s);
    if (load->arrivals_per_s < 0)
        return arena_printf(arena, "%s%s served a second", bound, served);
    return arena_printf(arena, "%s%s arriving and %s served a second", bound,
                        say_rate(arena, load->arrivals_per_s), served);
}

const char *say_load(struct arena *arena, const struct finding *finding)
{
    if (finding->kind != FINDING_SATURATION) /* after a dead stop, the rates are of the past */
        return "";
    const struct party *party = finding->parties;
    const struct load *load = &party->load;
    const char *text = say_rates(arena, load);
    if (load->delay_ms > 0)
        text =
            say_both(arena,
                     arena_printf(arena, "new work waits %s%s", load->estimated ? "at least " : "",
                                  say_duration(arena, load->delay_ms)),
                     "; ", text);
    if (load->blocked_share < 0)
        return text;
    return say_both(arena, text, "; ",
                    arena_printf(arena, "%s blocked %s of the time",
                                 party->is_resource ? "holders" : "workers",
                                 say_share(arena, load->blocked_share)));
}

int64_t longest_client_wait_ms(const struct waiting_clients *clients)
{
    return MAX(clients->longest_unread_ms, clients->longest_unanswered_ms);
}

static const char *say_listener(struct arena *arena, const struct waiting_clients *clients,
                                uint64_t count)
{
    const char *text = arena_printf(arena, "%s on %s", say_count(arena, count, "client"),
                                    say_name(arena, clients->address));
    int64_t longest_ms = longest_client_wait_ms(clients);
    if (longest_ms < 0)
        return arena_printf(arena, "%s %s waiting to be read", text, count == 1 ? "is" : "are");
    text = arena_printf(arena, "%s %s %s", text, count == 1 ? "has waited" : "have waited up to",
                        say_duration(arena, longest_ms));
    if (!clients->unread)
        return text;
    return arena_printf(arena, "%s (%s not read yet)", text,
                        say_count(arena, clients->unread, "request"));
}

static uint64_t count_waiting(const struct waiting_clients *clients)
{
    return (uint64_t)clients->unread + clients->unanswered;
}

static int most_waiting_first(const void *left, const void *right)
{
    uint64_t a = count_waiting(left), b = count_waiting(right);
    return (a < b) - (a > b);
}

const char *say_clients(struct arena *arena, const struct waiting_clients *list)
{
    size_t length;
    const struct waiting_clients *each;
    DL_COUNT(list, each, length);
    struct waiting_clients *sorted = ARENA_ARRAY(arena, struct waiting_clients, length),
                           *next = sorted;
    DL_FOREACH(list, each)
        *next++ = *each;
    qsort(sorted, length, sizeof *sorted, most_waiting_first);

    const char *text = "";
    uint64_t others = 0;
    FOR_EACH(clients, sorted, length) {
        uint64_t count = count_waiting(clients);
        if (count && clients - sorted < MOST_LISTENERS)
            text = say_both(arena, text, "; ", say_listener(arena, clients, count));
        else
            others += count;
        if (clients->gave_up)
            text = say_both(arena, text, "; ",
                            say_both(arena, say_number(arena, clients->gave_up), " ", "gave up"));
        if (clients->turned_away)
            text = say_both(
                arena, text, "; ",
                say_both(arena, say_number(arena, clients->turned_away), " ", "turned away"));
    }
    return others ? arena_printf(arena, "%s; %s elsewhere", text, say_number(arena, others)) : text;
}

static int by_place(const void *left, const void *right)
{
    const struct site_share *a = left, *b = right;
    return strcmp(a->place, b->place);
}

static int by_share(const void *left, const void *right)
{
    const struct site_share *a = left, *b = right;
    return (a->share < b->share) - (a->share > b->share) ?: by_place(a, b);
}

/* The largest share may be of threads that only queue behind the guilty ones. */
static const char *say_largest(struct arena *arena, const struct finding *finding,
                               const char *place)
{
    const struct waiters *guilty = guilty_waiters(finding);
    if (!guilty || !guilty->holds || !blamed_frame(guilty->stack) ||
        strcmp(say_call_chain(arena, guilty->stack, CALLERS), place) == 0)
        return place;
    return arena_printf(arena, "%s, held up by %s", place, say_site(arena, guilty->stack));
}

struct site_shares site_shares_of(struct arena *arena, const struct finding *finding, size_t limit)
{
    const struct party *party = finding->parties;
    size_t count, kept = 0;
    const struct blocked_site *site;
    DL_COUNT(party->sites, site, count);
    struct site_share *shares = ARENA_ARRAY(arena, struct site_share, count), *next = shares;
    DL_FOREACH(party->sites, site)
        *next++ = (struct site_share){say_call_chain(arena, site->stack, CALLERS), site->share};
    qsort(shares, count, sizeof *shares, by_place);
    FOR_EACH(share, shares, count) {
        if (kept && by_place(&shares[kept - 1], share) == 0)
            shares[kept - 1].share += share->share;
        else
            shares[kept++] = *share;
    }
    qsort(shares, kept, sizeof *shares, by_share);
    if (kept)
        shares->place = say_largest(arena, finding, shares->place);
    if (kept <= limit || kept - limit == 1)
        return (struct site_shares){shares, kept};
    shares[limit].place = say_count(arena, kept - limit, "other place");
    FOR_EACH(share, shares + limit + 1, kept - limit - 1)
        shares[limit].share += share->share;
    return (struct site_shares){shares, limit + 1};
}
