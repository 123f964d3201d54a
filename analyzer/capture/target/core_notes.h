/* What the notes of a core file say about the process. */
#pragma once

#include "capture/target/backend.h"

#include <libelf.h>
#include <utarray.h>

struct core_thread {
    pid_t tid;
    saved_registers registers;
};

struct core_notes {
    pid_t pid;
    uid_t user;
    char name[THREAD_NAME_BYTES];
    uint64_t entry, vdso;     /* addresses; 0 if unknown */
    UT_array threads;         /* by tid */
    struct memory_map *files; /* with nothing marked executable */
};

void core_notes_init(struct core_notes *notes);
void core_notes_deinit(struct core_notes *notes);
/* False unless they list both threads and files. */
bool core_notes_read(struct core_notes *notes, Elf *core, const Elf64_Phdr *segments, size_t count);

const struct core_thread *core_notes_thread(const struct core_notes *notes, pid_t tid);
/* The files together with the core's own segments. Its paths live as long as the notes. */
struct memory_map *core_notes_map(const struct core_notes *notes, const Elf64_Phdr *segments,
                                  size_t count);
