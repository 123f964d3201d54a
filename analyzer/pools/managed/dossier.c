#include "pools/managed/dossier.h"

#include <libiberty/libiberty.h>

void dossier_init(struct dossier *dossier)
{
    *dossier = (struct dossier){0};
    arena_init(&dossier->arena);
}

void dossier_deinit(struct dossier *dossier)
{
    dossier_update(dossier, &(struct snapshot){0});
    arena_deinit(&dossier->arena);
}

struct witness *dossier_witness(const struct dossier *dossier, pid_t inner_tid)
{
    struct witness *witness;
    HASH_FIND_INT(dossier->witnesses, &inner_tid, witness);
    return witness;
}

void dossier_update(struct dossier *dossier, const struct snapshot *snapshot)
{
    struct witness *witness, *next;
    dossier->look++;
    for (size_t i = 0; i < snapshot->thread_count; i++) {
        witness = dossier_witness(dossier, snapshot->threads[i].inner_tid);
        if (!witness) {
            witness = xcalloc(1, sizeof *witness);
            witness->tid = snapshot->threads[i].inner_tid;
            HASH_ADD_INT(dossier->witnesses, tid, witness);
        }
        witness->look = dossier->look;
    }
    HASH_ITER(hh, dossier->witnesses, witness, next) {
        if (witness->look == dossier->look)
            continue;
        HASH_DEL(dossier->witnesses, witness);
        free(witness);
    }
}
