#include "capture/dryrun/dryrun.h"

void dry_run_deinit(struct dry_run *dry)
{
    id_table_clear(&dry->dispatches, NULL);
}

void dry_run_begin(struct dry_run *dry, struct look_context *look)
{
    dry->look = look;
    dry->guests = NULL;
    dry->sandbox.copier.target = look->target;
    dry->sandbox.copier.stacks = look->stacks;
}

void dry_run_end(struct dry_run *dry)
{
    struct snapshot *snapshot = dry->look->snapshot;
    sandbox_close(&dry->sandbox);
    if (dry_run_is_forbidden(dry))
        snapshot_add_caveat(snapshot,
                            arena_printf(&snapshot->arena,
                                         "native queues cannot be counted, as this system forbids "
                                         "the sandbox for dry runs (%s)",
                                         dry->sandbox.refusal.message),
                            true);
    dry->look = NULL;
}

bool dry_run_has_budget(const struct dry_run *dry)
{
    return !dry_run_is_forbidden(dry) && dry->sandbox.spent_us < dry->look->budget_us;
}

bool dry_run_is_forbidden(const struct dry_run *dry)
{
    return *dry->sandbox.refusal.message;
}
