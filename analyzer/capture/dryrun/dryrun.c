#include "capture/dryrun/dryrun.h"

void dry_run_deinit(struct dry_run *dry)
{
    id_table_clear(&dry->dispatches, NULL);
}

void dry_run_begin(struct dry_run *dry, struct look_context *look)
{
    dry->look = look;
    dry->guests = NULL;
    dry->lacked_registers = false;
    dry->sandbox.copier.target = dry->replays.copier.target = look->target;
    dry->sandbox.copier.stacks = dry->replays.copier.stacks = look->stacks;
    dry->sandbox.budget_us = look->budget_us;
    dry->sandbox.is_awaited = dry->replays.is_awaited = look->thorough;
}

void dry_run_end(struct dry_run *dry)
{
    struct snapshot *snapshot = dry->look->snapshot;
    if (dry_run_was_cut_short(dry))
        snapshot_add_doubt(snapshot, "its dry run was cut short");
    sandbox_close(&dry->sandbox);
    sandbox_close(&dry->replays);
    if (dry->lacked_registers && (dry->look->thorough || snapshot->for_report))
        snapshot_add_caveat(snapshot,
                            "some waits cannot be proven without their threads' registers; run "
                            "poolwatch as root on Linux 6.1 or later, or give --ptrace",
                            false);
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

bool dry_run_was_cut_short(const struct dry_run *dry)
{
    return dry->sandbox.was_cut_short || dry->replays.was_cut_short;
}

bool dry_run_is_forbidden(const struct dry_run *dry)
{
    return *dry->sandbox.refusal.message;
}
