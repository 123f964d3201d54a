/* Pools in Rust code: finds the library that each thread works for, and lets that one read it. */
#include "base/macros.h"
#include "base/scoped.h"
#include "pools/rust/crew.h"
#include "pools/sources.h"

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
static bool has_rust_code(struct scene *scene)
{
    const struct mapping *program = target_find_mapping(scene->target, "?*");
    size_t count;
    const struct mapping *mappings = target_mappings(scene->target, &count);
    FOR_EACH(mapping, mappings, count)
        if (mapping->executable && mapping->path[0] == '/' &&
            (!is_system_library(mapping->path) || strcmp(mapping->path, program->path) == 0) &&
            is_built_by_rustc(scene->target, mapping->path))
            return true;
    return stacks_find_symbol(scene->stacks, program, "rust_eh_personality", NULL);
}

static void *rust_open(struct scene *scene)
{
    if (!has_rust_code(scene))
        return NULL;
    struct memos *memos = xcalloc(1, sizeof *memos);
    memos->entry_size = sizeof(struct rust_thread);
    return memos;
}

struct block_search {
    struct snapshot *snapshot;
    struct rust_thread *threads;
};

static void note_block(void *context, pid_t inner_tid, uint64_t block)
{
    struct block_search *search = context;
    const struct thread *thread = snapshot_thread(search->snapshot, inner_tid);
    if (thread)
        search->threads[thread - search->snapshot->threads].block = block;
}

static bool is_due(const struct scene *scene, const struct rust_thread *thread)
{
    enum { RECHECK_LOOKS = 16 };
    const struct memo *memo = &thread->memo;
    return memo->thread->tid != scene->snapshot->pid && !memo->thread->managed &&
           (scene->asked || memo_is_due(memo) || memo->looks % RECHECK_LOOKS == 0);
}

/* One thread that waits leads to all, the running ones too, whose stacks cannot be found. */
static void find_blocks(struct scene *scene, struct rust_thread *threads, size_t count)
{
    enum { TRIES = 3 };
    bool wanted = false;
    FOR_EACH(thread, threads, count)
        wanted |= !thread->block && is_due(scene, thread);
    struct block_search search = {scene->snapshot, threads};
    int tries = 0;
    FOR_EACH(thread, threads, count) {
        const struct thread *native = thread->memo.thread;
        if (!wanted || native->tid == scene->snapshot->pid || !native->kernel.sp ||
            tries++ == TRIES)
            continue;
        uint64_t block = thread->block ? thread->block : thread_block_above(scene->target, native);
        thread_blocks_visit(scene->target, block, native->inner_tid, note_block, &search);
        wanted = !thread->block && tries < TRIES;
    }
}

static void recognise(struct scene *scene, struct rust_thread *thread)
{
    struct words locals = thread_locals(scene->target, &scene->snapshot->arena, thread->block);
    thread->library = NULL;
    FOR_EACH(library, libraries, COUNT_OF(libraries))
        if (!thread->library && (*library)->recognise(scene, thread, locals))
            thread->library = *library;
}

static void update(struct scene *scene, struct rust_thread *thread)
{
    const struct rust_library *library = thread->library;
    const struct thread *native = thread->memo.thread;
    if (!thread->memo.unchanged)
        thread->judged = thread->searched = false;
    if (!thread->block || native->managed)
        return;
    if (library ? library->reassigns && !thread->memo.unchanged : is_due(scene, thread))
        recognise(scene, thread);
    /* This searches a stack, so it is tried once in each wait that lasts. */
    bool is_guess = thread->library == &tokio_library && !thread->seat;
    if ((thread->library && !is_guess) || thread->searched ||
        !(scene->asked || thread->memo.unchanged))
        return;
    thread->searched = true;
    if (threadpool_library.recognise(scene, thread, (struct words){0}))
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

static void rust_look(void *state, struct scene *scene)
{
    struct memos *memos = state;
    memos_update(memos, scene->snapshot);
    struct rust_thread *threads = memos->entries;
    find_blocks(scene, threads, memos->count);

    struct rust_thread **members =
        ARENA_ARRAY(&scene->snapshot->arena, struct rust_thread *, memos->count);
    size_t count = 0;
    FOR_EACH(thread, threads, memos->count) {
        update(scene, thread);
        if (thread->library && !thread->memo.thread->pool)
            members[count++] = thread;
    }
    qsort(members, count, sizeof *members, compare_members);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && members[end]->owner == members[start]->owner &&
               members[end]->library == members[start]->library)
            end++;
        members[start]->library->add_pools(scene, (struct rust_crew){members + start, end - start});
    }
}

static void rust_close(void *state)
{
    memos_deinit(state);
    free(state);
}

const struct pool_source rust_source = {rust_open, rust_look, rust_close};
