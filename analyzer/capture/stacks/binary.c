#include "capture/stacks/binary.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/inflater.h"

#include <elfutils/libdwelf.h>
#include <libiberty/libiberty.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

/* A file that shrinks while we have it mapped, as under `cp`, then reads as zeros. */
static void fill_lost_page(int number, siginfo_t *fault, void *context)
{
    (void)context;
    if (fault->si_code == BUS_ADRERR && inflaters_fill(fault->si_addr))
        return;
    char *page = (char *)fault->si_addr - (uintptr_t)fault->si_addr % page_bytes();
    if (fault->si_code != BUS_ADRERR ||
        mmap(page, page_bytes(), PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
             -1, 0) == MAP_FAILED) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
}

static void prepare_once(void)
{
    static bool prepared;
    if (prepared)
        return;
    prepared = true;
    elf_version(EV_CURRENT);
    struct sigaction action = {.sa_sigaction = fill_lost_page, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGBUS, &action, NULL);
}

void format_build_id(char text[BUILD_ID_TEXT_BYTES], const void *id, ssize_t size)
{
    *text = '\0';
    for (ssize_t i = 0; i < MIN(size, BUILD_ID_TEXT_BYTES / 2); i++)
        snprintf(text + 2 * i, sizeof "ff", "%02x", ((const uint8_t *)id)[i]);
}

static bool read_headers(struct binary *binary)
{
    binary->bytes = (const uint8_t *)elf_rawfile(binary->elf, &binary->size);
    const Elf64_Ehdr *header = elf64_getehdr(binary->elf);
    if (!binary->bytes || !header || header->e_machine != MACHINE_ELF ||
        header->e_phoff % WORD_BYTES || header->e_shoff % WORD_BYTES) {
        binary_close(binary);
        return false;
    }
    binary->segments = elf64_getphdr(binary->elf);
    if (!binary->segments || elf_getphdrnum(binary->elf, &binary->segment_count) != 0)
        binary->segment_count = 0;
    const void *id = NULL;
    ssize_t id_size = dwelf_elf_gnu_build_id(binary->elf, &id);
    format_build_id(binary->build_id, id, id_size);
    return true;
}

bool binary_open(struct binary *binary, int fd)
{
    SCOPED_FD int file = fd;
    *binary = (struct binary){0};
    if (file < 0 || fstat(file, &binary->status) != 0)
        return false;
    prepare_once();
    binary->elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    elf_cntl(binary->elf, ELF_C_FDDONE);
    return read_headers(binary);
}

static bool is_piece_of(const struct memory_map *map, const struct mapping *piece,
                        const struct mapping *start)
{
    return piece < map->mappings + map->count && memory_map_file_start(map, piece) == start;
}

bool binary_from_memory(struct binary *binary, struct target *target, const struct mapping *start,
                        size_t limit)
{
    *binary = (struct binary){0};
    Elf64_Ehdr header;
    if (!target_read(target, start->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    const struct memory_map *map = target_memory_map(target, false);
    size_t size = sizeof header;
    const struct mapping *end = start;
    for (; is_piece_of(map, end, start); end++)
        size = MAX(size, MIN(limit, end->file_offset + (end->end - end->start)));
    char *copy = xcalloc(size, 1);
    for (const struct mapping *piece = start; piece != end; piece++)
        if (piece->file_offset < size)
            binary->has_holes |=
                !target_read_some(target, piece->start, copy + piece->file_offset,
                                  MIN(piece->end - piece->start, size - piece->file_offset));
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0; /* sections are not loaded */
    memcpy(copy, &header, sizeof header);
    prepare_once();
    binary->copy = copy;
    binary->elf = elf_memory(copy, size);
    return read_headers(binary);
}

struct binary binary_share(const struct binary *binary)
{
    elf_begin(-1, ELF_C_READ_MMAP, binary->elf); /* counts a reference */
    return *binary;
}

bool binary_is_same_file(const struct binary *one, const struct binary *other)
{
    const struct stat *a = &one->status, *b = &other->status;
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

void binary_close(struct binary *binary)
{
    elf_end(binary->elf);
    free(binary->copy);
    *binary = (struct binary){0};
}

const Elf64_Phdr *binary_segment(const struct binary *binary, uint32_t type)
{
    for (size_t i = 0; i < binary->segment_count; i++)
        if (binary->segments[i].p_type == type)
            return &binary->segments[i];
    return NULL;
}

const Elf64_Phdr *binary_segment_at(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->segment_count; i++) {
        const Elf64_Phdr *segment = &binary->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    }
    return NULL;
}

Elf_Scn *binary_section(const struct binary *binary, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(binary->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *found = header ? elf_strptr(binary->elf, names, header->sh_name) : NULL;
        if (found && header->sh_type != SHT_NOBITS && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

bool binary_has_dwarf(const struct binary *binary)
{
    return binary_section(binary, ".debug_info") || binary_section(binary, ".zdebug_info");
}

struct code binary_bytes_at(const struct binary *binary, uint64_t address)
{
    const Elf64_Phdr *segment = binary_segment_at(binary, address);
    uint64_t into = segment ? address - segment->p_vaddr : 0;
    if (!segment || segment->p_offset + into >= binary->size)
        return (struct code){binary->bytes, 0, address};
    size_t offset = segment->p_offset + into;
    return (struct code){binary->bytes + offset,
                         MIN(segment->p_filesz - into, binary->size - offset), address};
}
