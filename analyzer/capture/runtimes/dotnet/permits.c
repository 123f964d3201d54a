#include "capture/runtimes/dotnet/permits.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/dotnet/il.h"
#include "capture/runtimes/dotnet/names.h"
#include "capture/runtimes/pattern.h"

#define SEMAPHORE "System.Threading.SemaphoreSlim."

bool permits_hold(const struct permits *permits, uint64_t field)
{
    FOR_EACH(held, permits->held, MAX_HELD_PERMITS)
        if (field && *held == field)
            return true;
    return false;
}

bool permits_overlap(const struct permits *permits, const struct permits *others)
{
    FOR_EACH(held, others->held, MAX_HELD_PERMITS)
        if (permits_hold(permits, *held))
            return true;
    return false;
}

static void replace_first(struct permits *permits, uint64_t old, uint64_t new)
{
    FOR_EACH(held, permits->held, MAX_HELD_PERMITS) {
        if (*held == old) {
            *held = new;
            return;
        }
    }
}

struct permits permits_at(struct arena *arena, struct definition method, struct il_range statement,
                          const char *wrapper)
{
    const struct metadata *metadata = &method.assembly->metadata;
    struct cursor il = assembly_il(method.assembly, arena, method.token);
    struct permits taken = {0}, permits = {0};
    uint64_t field = 0;
    for (struct il_call call = {0}; il_next_call(metadata, il, &call);) {
        const char *name = method_name(arena, metadata, call.method);
        bool waits = wrapper ? strcmp(name, wrapper) == 0 : matches(name, SEMAPHORE "Wait*");
        bool releases = matches(name, wrapper ? "*.Dispose?(Async)" : SEMAPHORE "Release");
        if (!waits && !releases)
            continue;
        /* One that is in a variable is known only within its method. */
        if (waits || !wrapper)
            field = hash_number(method.assembly->module,
                                il_receiver(arena, metadata, il, call) ?: method.token);
        permits.gives_back |= releases && field && field == permits.wanted;
        if (call.offset < statement.first) {
            replace_first(&taken, waits ? 0 : field, waits ? field : 0);
        } else if (waits && call.offset < statement.end) {
            permits.wanted = field;
        } else if (releases && permits_hold(&taken, field) && !permits_hold(&permits, field)) {
            replace_first(&permits, 0, field);
        }
    }
    return permits;
}

bool permits_are_disposable(struct arena *arena, const struct assembly *assembly)
{
    const struct metadata *metadata = &assembly->metadata;
    for (uint32_t row = 1; row <= metadata->rows[TABLE_METHOD_DEF]; row++) {
        uint32_t method = token_of(TABLE_METHOD_DEF, row);
        if (!strstr(metadata_text(metadata, method, METHOD_DEF_NAME), "Dispose"))
            continue;
        struct cursor il = assembly_il(assembly, arena, method);
        for (struct il_call call = {0}; il_next_call(metadata, il, &call);)
            if (matches(method_name(arena, metadata, call.method), SEMAPHORE "Release"))
                return true;
    }
    return false;
}

void permits_add(struct permits *all, struct permits outer)
{
    if (!all->wanted || (!all->gives_back && outer.gives_back)) {
        all->wanted = outer.wanted;
        all->gives_back = outer.gives_back;
    }
    FOR_EACH(held, outer.held, MAX_HELD_PERMITS)
        replace_first(all, 0, *held);
}
