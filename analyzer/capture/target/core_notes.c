#include "capture/target/core_notes.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <gelf.h>
#include <libiberty/libiberty.h>
#include <sys/procfs.h>

void core_notes_init(struct core_notes *notes)
{
    static const UT_icd thread_icd = {.sz = sizeof(struct core_thread)};
    *notes = (struct core_notes){0};
    utarray_init(&notes->threads, &thread_icd);
}

void core_notes_deinit(struct core_notes *notes)
{
    utarray_done(&notes->threads);
    memory_map_free(notes->files);
}

/* Notes are aligned to four bytes only, so each reader copies what it needs. */

static void read_thread(struct core_notes *notes, const char *bytes, size_t size)
{
    struct elf_prstatus status;
    if (size != sizeof status)
        return;
    memcpy(&status, bytes, size);
    struct core_thread thread = {.tid = status.pr_pid};
    memcpy(&thread.registers, status.pr_reg, sizeof status.pr_reg);
    utarray_push_back(&notes->threads, &thread);
}

/* It follows the thread's other registers. */
static void read_thread_pointer(struct core_notes *notes, const char *bytes, size_t size)
{
    struct core_thread *thread = utarray_back(&notes->threads);
    if (thread && size >= WORD_BYTES)
        memcpy(thread_pointer(&thread->registers), bytes, WORD_BYTES);
}

static void read_process(struct core_notes *notes, const char *bytes, size_t size)
{
    struct elf_prpsinfo process;
    if (size != sizeof process)
        return;
    memcpy(&process, bytes, size);
    notes->pid = process.pr_pid;
    notes->user = process.pr_uid;
    memcpy(notes->name, process.pr_fname, sizeof notes->name - 1);
}

static void read_auxiliary_vector(struct core_notes *notes, const char *bytes, size_t size)
{
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
        memcpy(&entry, bytes + at, sizeof entry);
        if (entry.a_type == AT_ENTRY)
            notes->entry = entry.a_un.a_val;
        if (entry.a_type == AT_SYSINFO_EHDR)
            notes->vdso = entry.a_un.a_val;
    }
}

/* The header and its ranges are followed by as many terminated paths. */
struct file_note {
    uint64_t count, page_bytes;
    struct file_range {
        uint64_t start, end, first_page;
    } ranges[];
};

static void read_files(struct core_notes *notes, const char *bytes, size_t size)
{
    if (notes->files || size < sizeof(struct file_note))
        return;
    char *copy = xmemdup(bytes, size, size + 1);
    const struct file_note *note = (const void *)copy;
    size_t count = note->count <= (size - sizeof *note) / sizeof *note->ranges ? note->count : 0;
    struct mapping *mappings = XCNEWVEC(struct mapping, count);
    char *next = copy + sizeof *note + count * sizeof *note->ranges;
    for (size_t i = 0; i < count && next < copy + size; i++) {
        char *path = next;
        next += strlen(path) + 1;
        drop_deleted_mark(path);
        const struct file_range *range = &note->ranges[i];
        mappings[i] = (struct mapping){.start = range->start,
                                       .end = range->end,
                                       .file_offset = range->first_page * note->page_bytes,
                                       .path = *path == '/' ? path : ""};
    }
    notes->files = memory_map_new(mappings, count, copy);
}

static void read_note(struct core_notes *notes, uint32_t type, const char *bytes, size_t size)
{
    if (type == NT_PRSTATUS)
        read_thread(notes, bytes, size);
    else if (type == NT_PRPSINFO)
        read_process(notes, bytes, size);
    else if (type == NT_AUXV)
        read_auxiliary_vector(notes, bytes, size);
    else if (type == NT_FILE)
        read_files(notes, bytes, size);
}

static void read_segment(struct core_notes *notes, Elf *core, const Elf64_Phdr *segment)
{
    static const char owner[] = "CORE";
    Elf_Data *data =
        elf_getdata_rawchunk(core, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name, body;
    for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name, &body));) {
        const char *bytes = data->d_buf;
        if (note.n_namesz == sizeof owner && memcmp(bytes + name, owner, sizeof owner) == 0)
            read_note(notes, note.n_type, bytes + body, note.n_descsz);
        else if (NOTE_OF_THREAD_POINTER && note.n_type == NOTE_OF_THREAD_POINTER)
            read_thread_pointer(notes, bytes + body, note.n_descsz);
    }
}

static int by_tid(const void *left, const void *right)
{
    const struct core_thread *a = left, *b = right;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

bool core_notes_read(struct core_notes *notes, Elf *core, const Elf64_Phdr *segments, size_t count)
{
    FOR_EACH(segment, segments, count) {
        if (segment->p_type == PT_NOTE) { /* Linux writes one */
            read_segment(notes, core, segment);
            break;
        }
    }
    if (!utarray_len(&notes->threads))
        return false;
    utarray_sort(&notes->threads, by_tid);
    return notes->files && notes->files->count;
}

const struct core_thread *core_notes_thread(const struct core_notes *notes, pid_t tid)
{
    struct core_thread key = {.tid = tid};
    return utarray_find(&notes->threads, &key, by_tid);
}

struct memory_map *core_notes_map(const struct core_notes *notes, const Elf64_Phdr *segments,
                                  size_t count)
{
    const struct memory_map *files = notes->files;
    struct mapping *mappings = xmemdup(files->mappings, files->count * sizeof *mappings,
                                       (files->count + count) * sizeof *mappings);
    size_t used = files->count;
    FOR_EACH(segment, segments, count) {
        if (segment->p_type != PT_LOAD)
            continue;
        const struct mapping *file = memory_map_find(files, segment->p_vaddr);
        struct mapping *mapping = &mappings[file ? (size_t)(file - files->mappings) : used++];
        if (!file)
            *mapping = (struct mapping){.start = segment->p_vaddr,
                                        .end = segment->p_vaddr + segment->p_memsz,
                                        .path = segment->p_vaddr == notes->vdso ? VDSO_PATH : ""};
        mapping->executable = segment->p_flags & PF_X;
        mapping->read_only = (segment->p_flags & (PF_R | PF_W)) == PF_R;
    }
    return memory_map_new(mappings, used, NULL);
}
