#include "pools/recorded/ledger.h"

#include "base/macros.h"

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

void ledger_init(struct ledger *ledger, struct reader *reader)
{
    *ledger = (struct ledger){.reader = reader};
}

struct history *ledger_find(const struct ledger *ledger, pid_t inner_tid)
{
    struct history *history;
    HASH_FIND_INT(ledger->by_tid, &inner_tid, history);
    return history;
}

static void forget(struct ledger *ledger, struct history *history)
{
    if (ledger_find(ledger, history->tid) == history)
        HASH_DEL(ledger->by_tid, history);
    DL_DELETE(ledger->threads, history);
    free(history->slot);
    free(history->tallies);
    free(history);
}

void ledger_deinit(struct ledger *ledger)
{
    while (ledger->threads)
        forget(ledger, ledger->threads);
    free(ledger->tenants);
}

static struct tally *tally_at(const struct history *history, unsigned index)
{
    FOR_EACH(tally, history->tallies, history->tally_count)
        if (tally->index == index)
            return tally;
    return NULL;
}

struct tally *history_wait(const struct history *history)
{
    const struct current_wait *wait = &history->slot->wait;
    struct tally *tally = history->alive && wait->event ? tally_at(history, wait->site) : NULL;
    return tally && tally->event == wait->event ? tally : NULL;
}

struct tally *history_wait_lock(const struct history *history)
{
    const struct current_wait *wait = &history->slot->wait;
    return history->alive && wait->event == EVENT_COND_WAIT ? tally_at(history, wait->lock_site)
                                                            : NULL;
}

const struct tally *history_latest(const struct history *history)
{
    FOR_EACH(tally, history->tallies, history->tally_count)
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
    FOR_EACH(tally, history->tallies, history->tally_count)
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
    FOR_EACH(tally, history->tallies, history->tally_count) {
        uint64_t bit = UINT64_C(1) << tally->index;
        if (unseen & bit && same_site(&tally->site, &slot->sites[tally->index])) {
            unseen &= ~bit;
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
    FOR_EACH(tally, history->tallies, history->tally_count) {
        tally->rounds += tally->seen_count != tally->site.count;
        tally->seen_count = tally->site.count;
    }
}

static void update_headway(struct history *history, const struct slot *now)
{
    const struct slot *before = history->slot;
    bool timed_out = now->timeouts != before->timeouts, slept = now->sleeps != before->sleeps;
    if (now->moved != before->moved || now->wakes != before->wakes ||
        now->assignment.started != before->assignment.started) {
        history->headway++;
        history->retries = history->naps = 0;
    } else if (timed_out || slept) {
        history->retries++;
        history->naps += !timed_out;
    }
}

static void update(struct ledger *ledger, struct history *history, const struct slot *slot)
{
    update_headway(history, slot);
    update_tallies(history, slot);
    memcpy(history->slot, slot, SLOT_HEAD_BYTES);
    history->changed = ledger->changed = true;
    history->changed_ms = ledger->now_ms;
}

static struct history *admit(struct ledger *ledger, pid_t tid)
{
    struct history *history = xcalloc(1, sizeof *history), *replaced;
    history->slot =
        memset(aligned_alloc(_Alignof(struct slot), SLOT_HEAD_BYTES), 0, SLOT_HEAD_BYTES);
    history->tid = tid;
    history->alive = true;
    DL_APPEND(ledger->threads, history);
    HASH_REPLACE_INT(ledger->by_tid, tid, history, replaced);
    return history;
}

static void dismiss(struct ledger *ledger, struct tenant *tenant)
{
    tenant->history->alive = false;
    tenant->history->changed = ledger->changed = true;
    tenant->history->headway++;
    tenant->history = NULL;
    ledger->ended_count++;
}

static void read_slot(struct ledger *ledger, size_t index)
{
    struct tenant *tenant = &ledger->tenants[index];
    size_t offset = offsetof(struct record, slots) + index * sizeof(struct slot);
    struct slot slot;
    reader_copy(ledger->reader, offset, &slot.seq, sizeof slot.seq);
    if (slot.seq == tenant->seq)
        return;
    reader_copy(ledger->reader, offset, &slot, sizeof slot);
    if (slot.state != SLOT_LIVE && slot.state != SLOT_ENDED)
        return;

    if (slot.tenancy != tenant->tenancy) {
        ledger->lost_threads |= tenant->history || slot.tenancy != tenant->tenancy + 1;
        if (tenant->history)
            dismiss(ledger, tenant);
        tenant->history = admit(ledger, slot.tid);
        tenant->tenancy = slot.tenancy;
    }
    tenant->seq = slot.seq;
    if (!tenant->history)
        return;
    update(ledger, tenant->history, &slot);
    if (slot.state == SLOT_ENDED)
        dismiss(ledger, tenant);
}

bool ledger_glance(struct ledger *ledger, int64_t now_ms)
{
    struct history *history, *next;
    if (ledger->changed)
        DL_FOREACH_SAFE(ledger->threads, history, next) {
            history->changed = false;
            if (!history->alive && ledger->ended_count > ENDED_KEPT) {
                forget(ledger, history);
                ledger->ended_count--;
            }
        }
    ledger->changed = ledger->lost_threads = false;
    ledger->now_ms = now_ms;
    if (!reader_refresh(ledger->reader))
        return false;

    size_t used = reader_header(ledger->reader)->slots_used;
    if (used > ledger->tenant_count) {
        ledger->tenants = xrealloc(ledger->tenants, used * sizeof *ledger->tenants);
        while (ledger->tenant_count < used)
            ledger->tenants[ledger->tenant_count++] = (struct tenant){0};
    }
    for (size_t index = 0; index < ledger->tenant_count; index++)
        read_slot(ledger, index);
    return true;
}
