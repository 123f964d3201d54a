#include "capture/dryrun/calls.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/dryrun/guest.h"

enum {
    CALL_CPU_MS = 1000, /* only ends a call that has gone astray, in memory that was changing */
    ALIGNMENT = 16,
};

void calls_end_look(struct calls *calls, struct dry_run *dry)
{
    sandbox_close(&dry->sandbox);
    if (dry->sandbox.copier.instant)
        instant_drop(&calls->instant);
    dry->sandbox.copier.instant = NULL;
}

void calls_deinit(struct calls *calls)
{
    id_table_clear(&calls->exports, NULL);
    id_table_clear(&calls->instant.blocks, NULL);
}

struct caller caller_on(struct dry_run *dry, struct calls *calls, const struct thread *thread)
{
    struct caller caller = {dry, calls, thread, .scratch = SANDBOX_STACKS};
    caller.thread.tid = thread->inner_tid;
    caller.thread.thread_pointer = guest_thread_pointer(dry, thread);
    caller.thread.registers[REGISTER_SP] = thread->kernel.sp;
    caller.has_failed = !thread->kernel.sp || !caller.thread.thread_pointer;
    if (!dry->sandbox.copier.instant)
        caller_copy_afresh(&caller);
    return caller;
}

static uint64_t find_export(struct caller *caller, const char *name)
{
    uint64_t *address = ID_TABLE_GET(&caller->calls->exports, hash_text(HASH_SEED, name), uint64_t);
    return *address = *address ?: stacks_find_export(caller->dry->look->stacks, name);
}

void caller_copy_afresh(struct caller *caller)
{
    struct sandbox *sandbox = &caller->dry->sandbox;
    int64_t spent_us = sandbox->spent_us;
    sandbox_close(sandbox);
    sandbox->spent_us = spent_us;
    sandbox->copier.instant = &caller->calls->instant;
    caller->calls->has_had_failure |= caller->has_failed;
    if (!caller->calls->has_had_failure)
        return;
    /* malloc follows its lists of free chunks to other places in its heap each time. */
    struct target *target = sandbox->copier.target;
    uint64_t heap_end = 0;
    target_read(target, find_export(caller, "__curbrk"), &heap_end, sizeof heap_end);
    instant_need(sandbox->copier.instant,
                 memory_map_find(target_memory_map(target, true), heap_end - 1));
    instant_take(sandbox->copier.instant, target, caller->original);
}

uint64_t caller_call(struct caller *caller, const char *function,
                     const uint64_t arguments[static MOST_ARGUMENTS])
{
    static const int places[MOST_ARGUMENTS] = ARGUMENT_REGISTERS;
    uint64_t address = find_export(caller, function);
    caller->has_failed |= !address;
    if (caller->has_failed)
        return 0;
    struct run_request request = request_call(caller->thread, address, arguments, MOST_ARGUMENTS);
    request.cpu_ms = CALL_CPU_MS;
    const struct run_result *result = sandbox_run(&caller->dry->sandbox, &request);
    const uint64_t *registers = result->thread.registers;
    caller->has_failed = result->end != RUN_RETURNED;
    if (caller->has_failed)
        return 0;
    if (registers[REGISTER_SP] >= request.thread.registers[REGISTER_SP])
        return registers[REGISTER_RESULT];
    caller->thread.registers[REGISTER_SP] = registers[REGISTER_SP];
    return registers[places[0]];
}

uint64_t caller_reserve(struct caller *caller, size_t size)
{
    uint64_t address = caller->scratch;
    caller->scratch += roundup(size, ALIGNMENT);
    return address;
}

uint64_t caller_put(struct caller *caller, const void *bytes, size_t size)
{
    uint64_t address = caller_reserve(caller, size);
    caller_write(caller, address, bytes, size);
    return address;
}

uint64_t caller_put_text(struct caller *caller, const char *text)
{
    return caller_put(caller, text, strlen(text) + 1);
}

void caller_write(struct caller *caller, uint64_t address, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size && !caller->has_failed; at += PIECE_BYTES)
        caller->has_failed = !sandbox_write(&caller->dry->sandbox, address + at,
                                            (const char *)bytes + at, MIN(size - at, PIECE_BYTES));
}

void caller_read(struct caller *caller, uint64_t address, void *bytes, size_t size)
{
    for (size_t at = 0; at < size && !caller->has_failed; at += PIECE_BYTES)
        caller->has_failed = !sandbox_read(&caller->dry->sandbox, address + at, (char *)bytes + at,
                                           MIN(size - at, PIECE_BYTES));
    if (caller->has_failed)
        memset(bytes, 0, size);
}

uint64_t caller_read_word(struct caller *caller, uint64_t address)
{
    uint64_t word;
    caller_read(caller, address, &word, sizeof word);
    return word;
}
