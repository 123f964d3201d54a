#include "base/macros.h"
#include "judge/parties.h"
#include "judge/verdict.h"

#include <utlist.h>

struct overview *verdict_overview(struct snapshot *snapshot)
{
    struct overview *overview = ARENA_NEW(&snapshot->arena, struct overview);
    *overview = (struct overview){
        .pid = snapshot->pid,
        .program = snapshot->program,
        .thread_count = snapshot->thread_count,
        .clients = snapshot->clients,
        .caveats = snapshot->caveats,
    };
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        struct party *party = party_of_pool(snapshot, pool, ROLE_BYSTANDER);
        DL_APPEND(overview->parties, party);
    }
    for (const struct resource *each = snapshot->resources; each; each = each->next) {
        struct party *party = party_of_resource(snapshot, each, ROLE_BYSTANDER);
        DL_APPEND(overview->parties, party);
    }

    const struct thread **others =
        ARENA_ARRAY(&snapshot->arena, const struct thread *, snapshot->thread_count);
    size_t count = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (!thread->pool)
            others[count++] = thread;
    struct party *groups = parties_of_threads(snapshot, others, count, ROLE_BYSTANDER);
    DL_CONCAT(overview->parties, groups);
    return overview;
}
