#include "threads/record_cache.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

/* Ended threads are kept for the hazards that they may have latched, and for their last counts. */
enum { ENDED_KEPT = 512 };
#define SLOT_HEAD_BYTES offsetof(struct slot, sites)

struct tenant {
    struct thread_record *recorded; /* NULL once it has ended */
    uint64_t seq;
    uint32_t tenancy;
};

void record_cache_init(struct record_cache *records, struct reader *reader, bool joined_late)
{
    *records = (struct record_cache){.reader = reader, .joined_late = joined_late};
}

struct thread_record *record_cache_find(const struct record_cache *records, pid_t inner_tid)
{
    struct thread_record *recorded;
    HASH_FIND_INT(records->by_tid, &inner_tid, recorded);
    return recorded;
}

static void forget(struct record_cache *records, struct thread_record *recorded)
{
    if (record_cache_find(records, recorded->tid) == recorded)
        HASH_DEL(records->by_tid, recorded);
    free(recorded->slot);
    free(recorded->tallies);
    free(recorded);
}

void record_cache_deinit(struct record_cache *records)
{
    struct thread_record *recorded, *next;
    DL_FOREACH_SAFE(records->threads, recorded, next)
        forget(records, recorded);
    free(records->tenants);
}

static struct tally *tally_at(const struct thread_record *recorded, unsigned index)
{
    FOR_EACH_TALLY(tally, recorded)
        if (tally->index == index)
            return tally;
    return NULL;
}

struct tally *thread_record_last_wait(const struct thread_record *recorded)
{
    struct tally *tally = recorded->alive ? tally_at(recorded, recorded->slot->wait.site) : NULL;
    return tally && is_wait(tally->event) ? tally : NULL;
}

/* A wait that was left by longjmp() is still marked, but is no longer the latest event. */
struct tally *thread_record_wait(const struct thread_record *recorded)
{
    struct tally *tally = recorded->slot->wait.event ? thread_record_last_wait(recorded) : NULL;
    return tally && tally->site.last == recorded->slot->seq ? tally : NULL;
}

struct tally *thread_record_wait_lock(const struct thread_record *recorded)
{
    const struct tally *wait = thread_record_wait(recorded);
    return wait && wait->event == EVENT_COND_WAIT
               ? tally_at(recorded, recorded->slot->wait.lock_site)
               : NULL;
}

const struct tally *thread_record_latest(const struct thread_record *recorded)
{
    FOR_EACH_TALLY(tally, recorded)
        if (tally->site.last == recorded->slot->seq)
            return tally;
    return NULL;
}

static bool same_site(const struct site *a, const struct site *b)
{
    return a->subject == b->subject && a->place == b->place && a->first == b->first;
}

const struct tally *thread_record_tally(const struct thread_record *recorded,
                                        const struct site *site)
{
    FOR_EACH_TALLY(tally, recorded)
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

static void update_tallies(struct thread_record *recorded, const struct slot *slot)
{
    uint64_t unseen = slot->used;
    size_t kept = 0;
    FOR_EACH_TALLY(tally, recorded) {
        uint64_t bit = UINT64_C(1) << tally->index;
        if (unseen & bit && same_site(&tally->site, &slot->sites[tally->index])) {
            unseen &= ~bit;
            tally->new_calls = slot->sites[tally->index].count - tally->site.count;
            tally->new_signals = slot->sites[tally->index].signals - tally->site.signals;
            tally->new_fruitless = slot->sites[tally->index].fruitless - tally->site.fruitless;
            tally->site = slot->sites[tally->index];
            recorded->tallies[kept++] = *tally;
        }
    }
    recorded->tally_count = kept;
    if (unseen) {
        size_t count = kept + __builtin_popcountll(unseen);
        recorded->tallies = xrealloc(recorded->tallies, count * sizeof *recorded->tallies);
        for (; unseen; unseen &= unseen - 1)
            recorded->tallies[recorded->tally_count++] = new_tally(slot, __builtin_ctzll(unseen));
        qsort(recorded->tallies, count, sizeof *recorded->tallies, compare_first_use);
    }
}

static void update_headway(struct thread_record *recorded, const struct slot *now)
{
    const struct slot *before = recorded->slot;
    if (now->moved != before->moved || now->wakes != before->wakes ||
        now->assignment.started != before->assignment.started) {
        recorded->headway++;
        recorded->retries = recorded->naps = 0;
    } else if (now->timeouts != before->timeouts) {
        recorded->retries++;
    } else if (now->sleeps != before->sleeps) {
        recorded->naps++;
        recorded->sleeps++;
    }
}

static uint64_t tasks_started(const struct slot *slot)
{
    return slot->tasks_returned + slot->assignment.nesting;
}

static void update(struct record_cache *records, struct thread_record *recorded,
                   const struct slot *slot)
{
    /* What a new worker does on its way to blocking like the others is no progress. */
    if (records->glances > recorded->first_glance + 1)
        update_headway(recorded, slot);
    update_tallies(recorded, slot);
    FOR_EACH_TALLY(tally, recorded)
        tally->glance = tally->new_calls ? records->glances : tally->glance;
    records->tasks += tasks_started(slot) - tasks_started(recorded->slot);
    memcpy(recorded->slot, slot, SLOT_HEAD_BYTES);
    recorded->changed_ms = records->now_ms;
    recorded->last_change = records->glances;
    records->changed = true;
}

static struct thread_record *admit(struct record_cache *records, pid_t tid)
{
    struct thread_record *recorded = xcalloc(1, sizeof *recorded), *replaced;
    recorded->slot =
        memset(aligned_alloc(_Alignof(struct slot), SLOT_HEAD_BYTES), 0, SLOT_HEAD_BYTES);
    recorded->tid = tid;
    recorded->alive = true;
    recorded->first_glance = records->glances;
    records->new_threads = true;
    DL_APPEND(records->threads, recorded);
    HASH_REPLACE_INT(records->by_tid, tid, recorded, replaced);
    return recorded;
}

static void dismiss(struct record_cache *records, struct tenant *tenant)
{
    tenant->recorded->alive = false;
    tenant->recorded->last_change = records->glances;
    records->changed = true;
    tenant->recorded->headway++;
    tenant->recorded = NULL;
    records->ended_count++;
}

/* A wake may be noted on an entry that another site has just taken over from a lock. */
static void drop_stray_followers(struct slot *slot)
{
    FOR_EACH(site, slot->sites, SLOT_SITES)
        if (site->subject >> TAG_SHIFT != EVENT_LOCK)
            site->signalled = site->signals = site->rang = site->woke_later = site->waited = 0;
}

static void read_slot(struct record_cache *records, size_t index)
{
    struct tenant *tenant = &records->tenants[index];
    size_t offset = offsetof(struct record, slots) + index * sizeof(struct slot);
    struct slot slot;
    reader_copy(records->reader, offset, &slot.seq, sizeof slot.seq);
    if (slot.seq == tenant->seq)
        return;
    reader_copy(records->reader, offset, &slot, sizeof slot);
    if (slot.state != SLOT_LIVE && slot.state != SLOT_ENDED)
        return;
    drop_stray_followers(&slot);

    if (slot.tenancy != tenant->tenancy) {
        records->lost_threads |= tenant->recorded || slot.tenancy != tenant->tenancy + 1;
        if (tenant->recorded)
            dismiss(records, tenant);
        tenant->recorded = admit(records, slot.tid);
        tenant->recorded->offset = offset;
        tenant->tenancy = slot.tenancy;
    }
    tenant->seq = slot.seq;
    if (!tenant->recorded)
        return;
    update(records, tenant->recorded, &slot);
    if (slot.state == SLOT_ENDED)
        dismiss(records, tenant);
}

static void turn_page(struct record_cache *records)
{
    struct thread_record *recorded, *next;
    DL_FOREACH_SAFE(records->threads, recorded, next) {
        if (recorded->last_change == records->glances)
            FOR_EACH_TALLY(tally, recorded)
                tally->new_calls = tally->new_signals = tally->new_fruitless = 0;
        if (records->threads && !recorded->alive && records->ended_count > ENDED_KEPT) {
            DL_DELETE(records->threads, recorded);
            forget(records, recorded);
            records->ended_count--;
            records->partial = records->changed = true;
        }
    }
}

bool record_cache_glance(struct record_cache *records, int64_t now_ms)
{
    bool had_changed = records->changed;
    records->changed = records->new_threads = records->lost_threads = false;
    if (had_changed)
        turn_page(records);
    records->glances++;
    records->now_ms = now_ms;
    if (!reader_refresh(records->reader))
        return false;

    size_t used = reader_header(records->reader)->slots_used;
    if (used > records->tenant_count) {
        records->tenants = xrealloc(records->tenants, used * sizeof *records->tenants);
        while (records->tenant_count < used)
            records->tenants[records->tenant_count++] = (struct tenant){0};
    }
    for (size_t index = 0; index < records->tenant_count; index++)
        read_slot(records, index);
    records->partial |= records->lost_threads;
    return true;
}
