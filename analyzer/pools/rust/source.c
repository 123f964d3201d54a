/* Pools in Rust code: finds the library that each thread works for, and lets that one read it. */
#include "base/macros.h"
#include "base/scoped.h"
#include "pools/rust/crew.h"
#include "pools/sources.h"
#include "threads/pthreads.h"

#include <gelf.h>
#include <libiberty/libiberty.h>

/* tokio comes last, since it takes any thread with a much-shared Arc for one of its own. */
static const struct rust_library *const libraries[] = {&rayon_library, &tokio_library};

static bool is_rustc_comment(Elf *elf, size_t names, Elf_Scn *section)
{
    GElf_Shdr header;
    const char *name =
        gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
    Elf_Data *data = name && strcmp(name, ".comment") == 0 ? elf_getdata(section, NULL) : NULL;
    return data && data->d_buf && memmem(data->d_buf, data->d_size, "rustc ", strlen("rustc "));
}

static bool is_built_by_rustc(struct target *target, const char *path)
{
    SCOPED_FD int fd = target_open_file(target, path);
    elf_version(EV_CURRENT);
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    size_t names;
    bool found = false;
    if (elf && elf_getshdrstrndx(elf, &names) == 0)
        for (Elf_Scn *section = NULL; !found && (section = elf_nextscn(elf, section));)
            found = is_rustc_comment(elf, names, section);
    elf_end(elf);
    return found;
}

static bool is_system_library(const char *path)
{
    return strstr(path, "/lib-dynload/") || strncmp(basename(path), "lib", strlen("lib")) == 0;
}

/* The program itself, or a module that it has loaded. Compilers before 1.73 leave no comment. */
static bool has_rust_code(struct look_context *look)
{
    const struct mapping *program = target_find_mapping(look->target, "?*");
    size_t count;
    const struct mapping *mappings = target_mappings(look->target, &count);
    FOR_EACH(mapping, mappings, count)
        if (mapping->executable && mapping->path[0] == '/' &&
            (!is_system_library(mapping->path) || strcmp(mapping->path, program->path) == 0) &&
            is_built_by_rustc(look->target, mapping->path))
            return true;
    return stacks_find_symbol(look->stacks, program, "rust_eh_personality", NULL);
}

struct rust {
    struct memos memos;
    struct pthread_layout layout;
    bool readable;
};

static void *rust_open(struct look_context *look)
{
    if (!has_rust_code(look))
        return NULL;
    struct rust *rust = xcalloc(1, sizeof *rust);
    rust->memos.entry_size = sizeof(struct rust_thread);
    return rust;
}

struct block_search {
    struct snapshot *snapshot;
    struct rust_thread *threads;
};

static bool note_block(void *context, pid_t inner_tid, const struct pthread_birth *birth)
{
    struct block_search *search = context;
    const struct thread *thread = snapshot_thread(search->snapshot, inner_tid);
    if (thread)
        search->threads[thread - search->snapshot->threads].block = birth->self;
    return true;
}

static bool is_due(const struct look_context *look, const struct rust_thread *thread)
{
    enum { RECHECK_LOOKS = 16 };
    const struct memo *memo = &thread->memo;
    return memo->thread->tid != look->snapshot->pid && !memo->thread->managed &&
           (look->thorough || memo_is_due(memo) || memo->looks % RECHECK_LOOKS == 0);
}

static void find_blocks(struct rust *rust, struct look_context *look)
{
    struct block_search search = {look->snapshot, rust->memos.entries};
    bool wanted = false;
    FOR_EACH(thread, search.threads, rust->memos.count)
        wanted |= !thread->block && is_due(look, thread);
    if (wanted)
        pthreads_walk(look, &rust->layout, note_block, &search);
}

static void recognise(struct look_context *look, struct rust_thread *thread)
{
    struct words locals = thread_locals(look->target, &look->snapshot->arena, thread->block);
    thread->library = NULL;
    FOR_EACH(library, libraries, COUNT_OF(libraries))
        if (!thread->library && (*library)->recognise(look, thread, locals))
            thread->library = *library;
}

static void update(struct look_context *look, struct rust_thread *thread)
{
    const struct rust_library *library = thread->library;
    const struct thread *native = thread->memo.thread;
    if (!thread->memo.unchanged)
        thread->judged = thread->searched = false;
    if (!thread->block || native->managed || native->tid == look->snapshot->pid)
        return;
    if (library ? library->reassigns && !thread->memo.unchanged : is_due(look, thread))
        recognise(look, thread);
    /* This searches a stack, so it is tried once in each wait that lasts. */
    bool is_guess = thread->library == &tokio_library && !thread->seat;
    if ((thread->library && !is_guess) || thread->searched ||
        !(look->thorough || thread->memo.unchanged))
        return;
    thread->searched = true;
    if (threadpool_library.recognise(look, thread, (struct words){0}))
        thread->library = &threadpool_library;
}

static int compare_members(const void *left, const void *right)
{
    const struct rust_thread *a = *(struct rust_thread *const *)left;
    const struct rust_thread *b = *(struct rust_thread *const *)right;
    if (a->owner != b->owner)
        return a->owner < b->owner ? -1 : 1;
    if (a->seat != b->seat)
        return a->seat < b->seat ? -1 : 1;
    return a->memo.tid - b->memo.tid;
}

static void rust_look(void *state, struct look_context *look)
{
    struct rust *rust = state;
    /* The process may have been opened before its libc was loaded. */
    rust->readable = rust->readable || pthreads_find_layout(look, &rust->layout);
    if (!rust->readable) {
        if (look->thorough && look->snapshot->thread_count > 1)
            snapshot_add_caveat(look->snapshot,
                                "rayon and tokio are read only with a shared glibc 2.34 or later; "
                                "their threads are judged by their stacks",
                                false);
        return;
    }
    struct memos *memos = &rust->memos;
    memos_update(memos, look->snapshot);
    struct rust_thread *threads = memos->entries;
    find_blocks(rust, look);

    struct rust_thread **members =
        ARENA_ARRAY(&look->snapshot->arena, struct rust_thread *, memos->count);
    size_t count = 0;
    FOR_EACH(thread, threads, memos->count) {
        update(look, thread);
        if (thread->library && !thread->memo.thread->pool)
            members[count++] = thread;
    }
    qsort(members, count, sizeof *members, compare_members);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && members[end]->owner == members[start]->owner &&
               members[end]->library == members[start]->library)
            end++;
        members[start]->library->add_pools(look, (struct rust_crew){members + start, end - start});
    }
}

static void rust_close(void *state)
{
    struct rust *rust = state;
    memos_deinit(&rust->memos);
    free(rust);
}

const struct pool_source rust_source = {rust_open, rust_look, rust_close};
