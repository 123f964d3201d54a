/* A core file, as the kernel or gcore writes it. */
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/backend.h"
#include "capture/target/core_notes.h"

#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <sys/stat.h>

struct core {
    struct target target;
    int fd;
    Elf *elf;
    struct memory_map *dumped; /* memory that is in the file, with its offset there */
    struct core_notes notes;
};

static struct core *core_of(struct target *target)
{
    return (struct core *)target;
}

static size_t read_mapping(int fd, const struct mapping *mapping, uint64_t address, void *buffer,
                           size_t size)
{
    ssize_t got = pread(fd, buffer, MIN(size, mapping->end - address),
                        (off_t)(mapping->file_offset + (address - mapping->start)));
    return MAX(got, 0);
}

/* A core keeps the first page of each ELF file, which holds its build id. Stripping changes only
 * the file header in it. Of any other file a core keeps nothing but a path, which may lead
 * anywhere. */
static bool is_same_file(struct core *core, const struct mapping *mapping, int fd)
{
    const struct mapping *start = memory_map_file_start(core->target.newest, mapping);
    const struct mapping *kept = start ? memory_map_find(core->dumped, start->start) : NULL;
    char then[PAGE_BYTES], now[PAGE_BYTES];
    size_t skipped = sizeof(Elf64_Ehdr);
    if (!kept || read_mapping(core->fd, kept, start->start, then, sizeof then) != sizeof then ||
        memcmp(then, ELFMAG, SELFMAG) != 0)
        return false;
    size_t size = read_mapping(fd, start, start->start, now, sizeof now);
    return size > skipped && memcmp(then + skipped, now + skipped, size - skipped) == 0;
}

/* A core leaves out the pages of files that the process never changed. */
static size_t core_read(struct target *target, uint64_t address, void *buffer, size_t size)
{
    struct core *core = core_of(target);
    const struct mapping *mapping = memory_map_find(core->dumped, address);
    if (mapping)
        return read_mapping(core->fd, mapping, address, buffer, size);
    mapping = memory_map_find(target->newest, address);
    if (!mapping)
        return 0;
    SCOPED_FD int fd = target_open_mapped(target, mapping);
    if (fd >= 0 && is_same_file(core, mapping, fd))
        return read_mapping(fd, mapping, address, buffer, size);
    return target->read_file ? target->read_file(target->read_file_context, address, buffer, size)
                             : 0;
}

/* gcore, run outside a container, lists other ids than the locks inside it hold. */
static pid_t inner_tid_of(struct target *target, const struct core_thread *thread)
{
    saved_registers saved = thread->registers;
    uint64_t base = *thread_pointer(&saved), marks[GLIBC_MARK_WORDS];
    for (uint64_t end = base - GLIBC_DESCRIPTOR_BYTES; GLIBC_STORAGE_IS_ABOVE && base != end;
         base -= GLIBC_DESCRIPTOR_ALIGNMENT)
        if (target_read(target, base, marks, sizeof marks) && is_glibc_descriptor(marks, base))
            break;
    pid_t tid;
    bool known = target_read(target, base, marks, sizeof marks) &&
                 is_glibc_descriptor(marks, base) &&
                 target_read(target, base + GLIBC_TID_OFFSET, &tid, sizeof tid) && tid > 0;
    return known ? tid : thread->tid;
}

static bool core_list_threads(struct target *target, struct snapshot *snapshot, struct error *error)
{
    (void)error;
    const UT_array *saved = &core_of(target)->notes.threads;
    struct thread *thread = threads_allocate(snapshot, utarray_len(saved));
    for (const struct core_thread *at = NULL; (at = utarray_next(saved, at)); thread++) {
        thread->tid = at->tid;
        thread->inner_tid = target->inner_pid == target->pid ? at->tid : inner_tid_of(target, at);
    }
    return true;
}

static bool core_inspect_thread(struct target *target, struct arena *arena, struct thread *thread)
{
    const struct core_thread *saved = core_notes_thread(&core_of(target)->notes, thread->tid);
    if (!saved)
        return false;
    if (arena) /* a core has only the name of the process */
        thread->name = arena_strdup(arena, core_of(target)->notes.name);
    thread->kernel = kernel_state_from_registers(&saved->registers);
    return true;
}

static bool core_time_thread(struct target *target, struct thread *thread)
{
    return core_notes_thread(&core_of(target)->notes, thread->tid);
}

static bool core_capture_thread(struct target *target, pid_t tid, struct capture *capture)
{
    const struct core_thread *saved = core_notes_thread(&core_of(target)->notes, tid);
    if (saved) {
        saved_registers registers = saved->registers;
        capture->registers = registers_from_kernel(&registers);
        capture->thread_pointer = *thread_pointer(&registers);
    }
    return saved;
}

/* Whoever owns the file may have written anything in it. */
static uid_t core_user(struct target *target)
{
    struct stat file;
    if (fstat(core_of(target)->fd, &file) != 0)
        return USER_NOBODY;
    return file.st_uid ?: core_of(target)->notes.user;
}

static int core_open_file(struct target *target, const char *path)
{
    (void)target;
    return open_regular_file(path);
}

static int core_open_mapped(struct target *target, const struct mapping *mapping)
{
    return core_open_file(target, mapping->path);
}

static void core_close(struct target *target)
{
    struct core *core = core_of(target);
    core_notes_deinit(&core->notes);
    memory_map_free(core->dumped);
    elf_end(core->elf);
    scoped_close(&core->fd);
    free(core);
}

static const struct target_backend core_backend = {
    .read = core_read,
    .list_threads = core_list_threads,
    .inspect_thread = core_inspect_thread,
    .time_thread = core_time_thread,
    .capture_thread = core_capture_thread,
    .user = core_user,
    .open_file = core_open_file,
    .open_mapped = core_open_mapped,
    .close = core_close,
};

static bool check_header(int fd, const char *path, struct error *error)
{
    Elf64_Ehdr header = {0};
    ssize_t size = pread(fd, &header, sizeof header, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return fail(error, "%s is not a core file (a compressed one must be unpacked first)", path);
    if (size != sizeof header)
        return fail(error, "core file %s is cut off after %zd bytes", path, size);
    if (header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_type != ET_CORE)
        return fail(error, "%s is a program or library, not a core file", path);
    if (header.e_ident[EI_CLASS] == ELFCLASS32)
        return fail(error, "%s is the core of a 32-bit program; only " MACHINE_NAME " is supported",
                    path);
    if (header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_machine != MACHINE_ELF)
        return fail(error, "%s is a core of another processor; only " MACHINE_NAME " is supported",
                    path);
    return true;
}

static bool check_length(int fd, const Elf64_Phdr *segments, size_t count, const char *path,
                         struct error *error)
{
    uint64_t size = lseek(fd, 0, SEEK_END), needed = 0;
    FOR_EACH(segment, segments, count)
        if (segment->p_filesz)
            needed = MAX(needed, segment->p_offset + segment->p_filesz);
    if (size >= needed)
        return true;
    return fail(error,
                "core file %s is cut off: it has %" PRIu64 " of %" PRIu64
                " bytes (check `ulimit -c` and free disk space)",
                path, size, needed);
}

static struct memory_map *map_dumped(const Elf64_Phdr *segments, size_t count)
{
    struct mapping *mappings = XCNEWVEC(struct mapping, count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD)
            mappings[i] = (struct mapping){.start = segments[i].p_vaddr,
                                           .end = segments[i].p_vaddr + segments[i].p_filesz,
                                           .file_offset = segments[i].p_offset,
                                           .path = ""};
    return memory_map_new(mappings, count, NULL);
}

/* gcore does not say which of the pages that it left out were code, but their file's header does.
 */
static bool header_says_code(struct core *core, const struct mapping *mapping)
{
    enum { MOST_SEGMENTS = 32 };
    const struct mapping *start = memory_map_file_start(core->target.newest, mapping);
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!start || !target_read(&core->target, start->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MOST_SEGMENTS ||
        !target_read(&core->target, start->start + header.e_phoff, segments,
                     header.e_phnum * sizeof *segments))
        return false;
    FOR_EACH(segment, segments, header.e_phnum)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            segment->p_offset / page_bytes() == mapping->file_offset / page_bytes())
            return true;
    return false;
}

static void recover_syscalls(struct core *core)
{
    for (struct core_thread *at = NULL; (at = utarray_next(&core->notes.threads, at));) {
        uint8_t bytes[2 * SYSCALL_BYTES];
        uint64_t start = registers_from_kernel(&at->registers).values[REGISTER_PC] - SYSCALL_BYTES;
        size_t size = target_read_some(&core->target, start, bytes, sizeof bytes);
        recover_syscall(&at->registers, (struct code){bytes, size, start});
    }
}

static void describe_process(struct core *core, const Elf64_Phdr *segments, size_t count)
{
    struct target *target = &core->target;
    struct memory_map *map = core_notes_map(&core->notes, segments, count);
    target->newest = target->published = map;
    FOR_EACH(mapping, map->mappings, map->count)
        if (*mapping->path == '/' && !mapping->executable)
            mapping->executable = header_says_code(core, mapping);
    recover_syscalls(core);
    const struct core_thread *first = core_notes_thread(&core->notes, core->notes.pid);
    target->pid = core->notes.pid;
    target->inner_pid = first ? inner_tid_of(target, first) : target->pid;
    target->program_address = core->notes.entry;
    const struct mapping *program = memory_map_find(map, core->notes.entry);
    snprintf(target->program, sizeof target->program, "%s",
             program && *program->path ? lbasename(program->path) : core->notes.name);
}

/* Without them no pool would be found, and a hung process would pass for healthy. */
static bool check_stacks(struct core *core, const char *path, struct error *error)
{
    static const char blank[PAGE_BYTES / 4];
    for (const struct core_thread *at = NULL; (at = utarray_next(&core->notes.threads, at));) {
        struct kernel_state kernel = kernel_state_from_registers(&at->registers);
        char top[sizeof blank];
        if (kernel.state == RUN_WAITING &&
            memcmp(top, blank, target_read_some(&core->target, kernel.sp, top, sizeof top)) == 0)
            return fail(error,
                        "core file %s lacks the stack of thread %d: it is damaged, or "
                        "coredump_filter left out private memory",
                        path, at->tid);
    }
    return true;
}

static bool load(struct core *core, const char *path, struct error *error)
{
    core->fd = open_regular_file(path);
    if (core->fd < 0 && access(path, R_OK) != 0)
        return fail(error, "cannot open %s: %m", path);
    if (core->fd < 0)
        return fail(error, "%s is not a regular file, which a core must be", path);
    if (!check_header(core->fd, path, error))
        return false;
    elf_version(EV_CURRENT);
    core->elf = elf_begin(core->fd, ELF_C_READ, NULL);
    size_t count;
    const Elf64_Phdr *segments = elf64_getphdr(core->elf);
    if (!segments || elf_getphdrnum(core->elf, &count) != 0)
        return fail(error, "core file %s is cut off or damaged: its headers cannot be read", path);
    if (!check_length(core->fd, segments, count, path, error))
        return false;
    if (!core_notes_read(&core->notes, core->elf, segments, count))
        return fail(error, "core file %s is damaged or not from Linux: it lists no %s", path,
                    utarray_len(&core->notes.threads) ? "mapped files" : "threads");
    core->dumped = map_dumped(segments, count);
    describe_process(core, segments, count);
    return check_stacks(core, path, error);
}

struct target *target_open_core(const char *path, struct error *error)
{
    struct core *core = XCNEW(struct core);
    core->target.backend = &core_backend;
    core_notes_init(&core->notes);
    if (load(core, path, error))
        return &core->target;
    target_close(&core->target);
    return NULL;
}
