/* A function that ends in a call jumps instead, and leaves no frame. The call before the return
 * address still names it, and its own code shows the jump, so no debug information is needed. */
#include "base/hash.h"
#include "base/macros.h"
#include "capture/stacks/sites.h"

enum { MOST_FUNCTIONS = 64, MOST_SCANNED_BYTES = 64 << 10 };

struct search {
    struct sites *sites;
    uint64_t arrival;
    int functions_left;
};

static bool has_arrived(const struct search *search, const struct site *entry)
{
    if (search->arrival == ARRIVAL_ANY_HOOK)
        return site_is_hook(entry);
    return entry->address == search->arrival;
}

/* A jump out of a function, to the start of another. */
struct exit {
    uint64_t address; /* inside the jump: the function's start would mean that the way is unknown */
    uint64_t destination;
    const struct exit *next;
};

static const struct exit *exits_of(struct sites *sites, struct site *entry)
{
    if (entry->has_exits)
        return entry->exits;
    entry->has_exits = true;
    struct code function = site_code(entry), rest = function;
    for (rest.size = MIN(rest.size, MOST_SCANNED_BYTES); rest.size;) {
        struct branch jump = take_jump(&rest);
        bool leaves = jump.kind != BRANCH_NONE && jump.operand - function.address >= function.size;
        uint64_t destination = leaves ? sites_follow(sites, entry->loaded, jump) : 0;
        if (!destination)
            continue;
        struct exit *exit = ARENA_NEW(&sites->arena, struct exit);
        *exit = (struct exit){rest.address - 1, destination, entry->exits};
        entry->exits = exit;
    }
    return entry->exits;
}

/* Tries for a way of exactly `length` jumps. Of several, only their common start is kept. */
static bool find_way(struct search *search, uint64_t function, size_t length,
                     struct tail_calls *way)
{
    struct site *entry = sites_at(search->sites, function);
    if (!entry || !entry->loaded)
        return false;
    if (!length) {
        *way = (struct tail_calls){.arrival = function};
        return has_arrived(search, entry);
    }
    if (search->functions_left-- <= 0)
        return false;
    bool found = false;
    for (const struct exit *exit = exits_of(search->sites, entry); exit; exit = exit->next) {
        struct tail_calls rest;
        if (!find_way(search, exit->destination, length - 1, &rest))
            continue;
        if (found) {
            way->count = 1;
            way->jumps[0] = function;
            way->arrival = way->arrival == rest.arrival ? rest.arrival : 0;
            continue;
        }
        found = true;
        *way = (struct tail_calls){.arrival = rest.arrival, .count = 1 + rest.count};
        way->jumps[0] = exit->address;
        memcpy(way->jumps + 1, rest.jumps, rest.count * sizeof *rest.jumps);
    }
    return found;
}

const struct tail_calls *sites_tail_calls(struct sites *sites, uint64_t callee, uint64_t arrival)
{
    struct tail_calls *skipped, way = {0};
    uint64_t key = hash_number(hash_number(HASH_SEED, callee), arrival);
    HASH_FIND(hh, sites->tail_calls, &key, sizeof key, skipped);
    if (skipped)
        return skipped;
    struct search search = {sites, arrival, MOST_FUNCTIONS};
    bool found = false;
    for (size_t length = 0; !found && length <= MOST_TAIL_CALLS; length++)
        found = find_way(&search, callee, length, &way);
    skipped = ARENA_NEW(&sites->arena, struct tail_calls);
    /* Though it went on through a pointer, the callee itself is certain. */
    *skipped = found ? way : (struct tail_calls){.count = 1, .jumps = {callee}};
    skipped->found = found;
    skipped->key = key;
    HASH_ADD(hh, sites->tail_calls, key, sizeof skipped->key, skipped);
    return skipped;
}

bool sites_may_call(struct sites *sites, const struct site *caller, const struct site *callee)
{
    if (!caller || !(caller->ends_call || caller->returns_signal))
        return false;
    if (!caller->callee || !callee->function.start || caller->callee == callee->function.start)
        return true;
    return sites_tail_calls(sites, caller->callee, callee->function.start)->found;
}
