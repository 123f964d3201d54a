/* A function that ends in a call jumps instead, and leaves no frame. The call before the return
 * address still names it, and its own code shows the jump, so no debug information is needed. */
#include "base/hash.h"
#include "base/macros.h"
#include "stacks/sites.h"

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

/* Where the jump at `offset`, if there is one, leaves the function for; else 0. Every byte is tried
 * as an instruction: one that only looks like a jump will hardly lead to the start of a function.
 */
static uint64_t exit_at(struct sites *sites, const struct site *entry, struct code function,
                        size_t offset)
{
    struct branch jump = decode_jump(
        (struct code){function.bytes + offset, function.size - offset, function.address + offset});
    if (jump.kind == BRANCH_NONE || jump.operand - function.address < function.size)
        return 0;
    return sites_follow(sites, entry->loaded, jump);
}

/* Tries for a way of exactly `length` jumps. Of several, only their common start is kept. */
static bool find_way(struct search *search, uint64_t function, size_t length, struct detour *way)
{
    const struct site *entry = sites_at(search->sites, function);
    if (!entry || !entry->loaded)
        return false;
    if (!length) {
        *way = (struct detour){.arrival = function};
        return has_arrived(search, entry);
    }
    if (search->functions_left-- <= 0)
        return false;
    struct code code = site_code(entry);
    bool found = false;
    for (size_t offset = 0; offset < MIN(code.size, MOST_SCANNED_BYTES); offset++) {
        uint64_t next = exit_at(search->sites, entry, code, offset);
        struct detour rest;
        if (!next || !find_way(search, next, length - 1, &rest))
            continue;
        if (found) {
            way->count = 1;
            way->jumps[0] = function;
            way->arrival = way->arrival == rest.arrival ? rest.arrival : 0;
            continue;
        }
        found = true;
        *way = (struct detour){.arrival = rest.arrival, .count = 1 + rest.count};
        way->jumps[0] = function + offset + 1; /* its start would mean that the way is unknown */
        memcpy(way->jumps + 1, rest.jumps, rest.count * sizeof *rest.jumps);
    }
    return found;
}

const struct detour *sites_detour(struct sites *sites, uint64_t callee, uint64_t arrival)
{
    struct detour *detour, way = {0};
    uint64_t key = hash_number(hash_number(HASH_SEED, callee), arrival);
    HASH_FIND(hh, sites->detours, &key, sizeof key, detour);
    if (detour)
        return detour;
    struct search search = {sites, arrival, MOST_FUNCTIONS};
    bool found = false;
    for (size_t length = 0; !found && length <= MOST_TAIL_CALLS; length++)
        found = find_way(&search, callee, length, &way);
    detour = ARENA_NEW(&sites->arena, struct detour);
    /* Though it went on through a pointer, the callee itself is certain. */
    *detour = found ? way : (struct detour){.count = 1, .jumps = {callee}};
    detour->found = found;
    detour->key = key;
    HASH_ADD(hh, sites->detours, key, sizeof detour->key, detour);
    return detour;
}

bool sites_may_call(struct sites *sites, const struct site *caller, const struct site *callee)
{
    if (!caller || !(caller->ends_call || caller->returns_signal))
        return false;
    if (!caller->callee || !callee->function.start || caller->callee == callee->function.start)
        return true;
    return sites_detour(sites, caller->callee, callee->function.start)->found;
}
