#include "pools/recorded/journal.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

/* Ended threads are kept for the hazards that they may have latched, and for their last counts. */
enum { ENDED_KEPT = 512 };
#define SLOT_HEAD_BYTES offsetof(struct slot, sites)

struct tenant {
    struct history *history; /* NULL once it has ended */
    uint64_t seq;
    uint32_t tenancy;
};

void journal_init(struct journal *journal, struct reader *reader, bool joined_late)
{
    *journal = (struct journal){.reader = reader, .joined_late = joined_late};
}

struct history *journal_find(const struct journal *journal, pid_t inner_tid)
{
    struct history *history;
    HASH_FIND_INT(journal->by_tid, &inner_tid, history);
    return history;
}

static void forget(struct journal *journal, struct history *history)
{
    if (journal_find(journal, history->tid) == history)
        HASH_DEL(journal->by_tid, history);
    free(history->slot);
    free(history->tallies);
    free(history);
}

void journal_deinit(struct journal *journal)
{
    struct history *history, *next;
    DL_FOREACH_SAFE(journal->threads, history, next)
        forget(journal, history);
    free(journal->tenants);
}

static struct tally *tally_at(const struct history *history, unsigned index)
{
    FOR_EACH_TALLY(tally, history)
        if (tally->index == index)
            return tally;
    return NULL;
}

struct tally *history_last_wait(const struct history *history)
{
    struct tally *tally = history->alive ? tally_at(history, history->slot->wait.site) : NULL;
    return tally && is_wait(tally->event) ? tally : NULL;
}

/* A wait that was left by longjmp() is still marked, but is no longer the latest event. */
struct tally *history_wait(const struct history *history)
{
    struct tally *tally = history->slot->wait.event ? history_last_wait(history) : NULL;
    return tally && tally->site.last == history->slot->seq ? tally : NULL;
}

struct tally *history_wait_lock(const struct history *history)
{
    const struct tally *wait = history_wait(history);
    return wait && wait->event == EVENT_COND_WAIT ? tally_at(history, history->slot->wait.lock_site)
                                                  : NULL;
}

const struct tally *history_latest(const struct history *history)
{
    FOR_EACH_TALLY(tally, history)
        if (tally->site.last == history->slot->seq)
            return tally;
    return NULL;
}

static bool same_site(const struct site *a, const struct site *b)
{
    return a->subject == b->subject && a->place == b->place && a->first == b->first;
}

const struct tally *history_tally(const struct history *history, const struct site *site)
{
    FOR_EACH_TALLY(tally, history)
        if (same_site(&tally->site, site))
            return tally;
    return NULL;
}

static struct tally new_tally(const struct slot *slot, unsigned index)
{
    const struct site *site = &slot->sites[index];
    uint16_t steps = (slot->stack_base >> STACK_ALIGN_SHIFT) - (site->place >> TAG_SHIFT);
    return (struct tally){
        .site = *site,
        .index = index,
        .event = MIN(site->subject >> TAG_SHIFT, EVENTS),
        .object = UNTAGGED(site->subject),
        .caller = UNTAGGED(site->place),
        .depth = (uint32_t)steps << STACK_ALIGN_SHIFT,
        .new_calls = site->count,
        .new_signals = site->signals,
        .new_fruitless = site->fruitless,
    };
}

static int compare_first_use(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    return (a->site.first > b->site.first) - (a->site.first < b->site.first);
}

static void update_tallies(struct history *history, const struct slot *slot)
{
    uint64_t unseen = slot->used;
    size_t kept = 0;
    FOR_EACH_TALLY(tally, history) {
        uint64_t bit = UINT64_C(1) << tally->index;
        if (unseen & bit && same_site(&tally->site, &slot->sites[tally->index])) {
            unseen &= ~bit;
            tally->new_calls = slot->sites[tally->index].count - tally->site.count;
            tally->new_signals = slot->sites[tally->index].signals - tally->site.signals;
            tally->new_fruitless = slot->sites[tally->index].fruitless - tally->site.fruitless;
            tally->site = slot->sites[tally->index];
            history->tallies[kept++] = *tally;
        }
    }
    history->tally_count = kept;
    if (unseen) {
        size_t count = kept + __builtin_popcountll(unseen);
        history->tallies = xrealloc(history->tallies, count * sizeof *history->tallies);
        for (; unseen; unseen &= unseen - 1)
            history->tallies[history->tally_count++] = new_tally(slot, __builtin_ctzll(unseen));
        qsort(history->tallies, count, sizeof *history->tallies, compare_first_use);
    }
}

static void update_headway(struct history *history, const struct slot *now)
{
    const struct slot *before = history->slot;
    if (now->moved != before->moved || now->wakes != before->wakes ||
        now->assignment.started != before->assignment.started) {
        history->headway++;
        history->retries = history->naps = 0;
    } else if (now->timeouts != before->timeouts) {
        history->retries++;
    } else if (now->sleeps != before->sleeps) {
        history->naps++;
        history->sleeps++;
    }
}

static uint64_t tasks_started(const struct slot *slot)
{
    return slot->tasks_returned + slot->assignment.nesting;
}

static void update(struct journal *journal, struct history *history, const struct slot *slot)
{
    /* What a new worker does on its way to blocking like the others is no progress. */
    if (journal->glances > history->first_glance + 1)
        update_headway(history, slot);
    update_tallies(history, slot);
    FOR_EACH_TALLY(tally, history)
        tally->glance = tally->new_calls ? journal->glances : tally->glance;
    journal->tasks += tasks_started(slot) - tasks_started(history->slot);
    memcpy(history->slot, slot, SLOT_HEAD_BYTES);
    history->changed_ms = journal->now_ms;
    history->last_change = journal->glances;
    journal->changed = true;
}

static struct history *admit(struct journal *journal, pid_t tid)
{
    struct history *history = xcalloc(1, sizeof *history), *replaced;
    history->slot =
        memset(aligned_alloc(_Alignof(struct slot), SLOT_HEAD_BYTES), 0, SLOT_HEAD_BYTES);
    history->tid = tid;
    history->alive = true;
    history->first_glance = journal->glances;
    journal->new_threads = true;
    DL_APPEND(journal->threads, history);
    HASH_REPLACE_INT(journal->by_tid, tid, history, replaced);
    return history;
}

static void dismiss(struct journal *journal, struct tenant *tenant)
{
    tenant->history->alive = false;
    tenant->history->last_change = journal->glances;
    journal->changed = true;
    tenant->history->headway++;
    tenant->history = NULL;
    journal->ended_count++;
}

/* A wake may be noted on an entry that another site has just taken over from a lock. */
static void drop_stray_followers(struct slot *slot)
{
    FOR_EACH(site, slot->sites, SLOT_SITES)
        if (site->subject >> TAG_SHIFT != EVENT_LOCK)
            site->signalled = site->signals = site->rang = site->woke_later = site->waited = 0;
}

static void read_slot(struct journal *journal, size_t index)
{
    struct tenant *tenant = &journal->tenants[index];
    size_t offset = offsetof(struct record, slots) + index * sizeof(struct slot);
    struct slot slot;
    reader_copy(journal->reader, offset, &slot.seq, sizeof slot.seq);
    if (slot.seq == tenant->seq)
        return;
    reader_copy(journal->reader, offset, &slot, sizeof slot);
    if (slot.state != SLOT_LIVE && slot.state != SLOT_ENDED)
        return;
    drop_stray_followers(&slot);

    if (slot.tenancy != tenant->tenancy) {
        journal->lost_threads |= tenant->history || slot.tenancy != tenant->tenancy + 1;
        if (tenant->history)
            dismiss(journal, tenant);
        tenant->history = admit(journal, slot.tid);
        tenant->history->offset = offset;
        tenant->tenancy = slot.tenancy;
    }
    tenant->seq = slot.seq;
    if (!tenant->history)
        return;
    update(journal, tenant->history, &slot);
    if (slot.state == SLOT_ENDED)
        dismiss(journal, tenant);
}

static void turn_page(struct journal *journal)
{
    struct history *history, *next;
    DL_FOREACH_SAFE(journal->threads, history, next) {
        if (history->last_change == journal->glances)
            FOR_EACH_TALLY(tally, history)
                tally->new_calls = tally->new_signals = tally->new_fruitless = 0;
        if (journal->threads && !history->alive && journal->ended_count > ENDED_KEPT) {
            DL_DELETE(journal->threads, history);
            forget(journal, history);
            journal->ended_count--;
            journal->partial = journal->changed = true;
        }
    }
}

bool journal_glance(struct journal *journal, int64_t now_ms)
{
    bool had_changed = journal->changed;
    journal->changed = journal->new_threads = journal->lost_threads = false;
    if (had_changed)
        turn_page(journal);
    journal->glances++;
    journal->now_ms = now_ms;
    if (!reader_refresh(journal->reader))
        return false;

    size_t used = reader_header(journal->reader)->slots_used;
    if (used > journal->tenant_count) {
        journal->tenants = xrealloc(journal->tenants, used * sizeof *journal->tenants);
        while (journal->tenant_count < used)
            journal->tenants[journal->tenant_count++] = (struct tenant){0};
    }
    for (size_t index = 0; index < journal->tenant_count; index++)
        read_slot(journal, index);
    journal->partial |= journal->lost_threads;
    return true;
}
