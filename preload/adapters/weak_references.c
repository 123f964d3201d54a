/* A program may test a weak symbol to learn whether a library is there. The loader binds it to our
 * adapter, so it is set back to null here, in the modules that the program starts with. */
#include "host.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

/* Our code lies between these. */
extern HIDDEN const char __ehdr_start[], __start_adapted[];

struct relocations {
    const Elf64_Rela *table;
    size_t first, count; /* those before `first` name no symbol */
    const Elf64_Sym *symbols;
    const char *names;
};

static const Elf64_Phdr *segment_at(const struct dl_phdr_info *module, uint32_t type,
                                    uintptr_t offset)
{
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++)
        if (part->p_type == type && (type == PT_DYNAMIC || offset - part->p_vaddr < part->p_memsz))
            return part;
    return NULL;
}

static struct relocations relocations_of(const struct dl_phdr_info *module)
{
    struct relocations found = {0};
    uintptr_t base = module->dlpi_addr;
    const Elf64_Phdr *dynamic = segment_at(module, PT_DYNAMIC, 0);
    for (const Elf64_Dyn *entry = dynamic ? (const void *)(base + dynamic->p_vaddr) : NULL;
         entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these addresses only where it can write. */
        uintptr_t value = entry->d_un.d_val;
        const void *address = (const void *)(value < base ? value + base : value);
        if (entry->d_tag == DT_RELA)
            found.table = address;
        else if (entry->d_tag == DT_RELASZ)
            found.count = value / sizeof *found.table;
        else if (entry->d_tag == DT_RELACOUNT)
            found.first = value;
        else if (entry->d_tag == DT_SYMTAB)
            found.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            found.names = address;
    }
    return found.table && found.symbols && found.names ? found : (struct relocations){0};
}

static void set_to_null(const struct dl_phdr_info *module, uintptr_t offset)
{
    uintptr_t page_bytes = getpagesize();
    uintptr_t address = module->dlpi_addr + offset, page = address & -page_bytes;
    const Elf64_Phdr *relro = segment_at(module, PT_GNU_RELRO, offset);
    /* The loader protects only whole pages. */
    bool is_protected = relro && (offset | (page_bytes - 1)) < relro->p_vaddr + relro->p_memsz;
    if (is_protected && SYSCALL(mprotect, page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    *(void **)address = NULL;
    if (is_protected)
        SYSCALL(mprotect, page, page_bytes, PROT_READ);
}

static int unbind_in(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    struct relocations all = relocations_of(module);
    for (size_t i = all.first; i < all.count; i++) {
        const Elf64_Sym *symbol = &all.symbols[ELF64_R_SYM(all.table[i].r_info)];
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            continue;
        uintptr_t offset = all.table[i].r_offset;
        const Elf64_Phdr *segment = segment_at(module, PT_LOAD, offset);
        if (!segment || !(segment->p_flags & PF_W))
            continue;
        const char *bound = *(const char **)(module->dlpi_addr + offset);
        /* dlsym() passes over our adapters (see adapter.h), and so tells what else there is. */
        if (bound > __ehdr_start && bound < __start_adapted &&
            !dlsym(RTLD_DEFAULT, all.names + symbol->st_name)) {
            dlerror();
            set_to_null(module, offset);
        }
    }
    return 0;
}

__attribute__((constructor)) static void unbind_weak_references(void)
{
    int saved_errno = errno;
    dl_iterate_phdr(unbind_in, NULL);
    errno = saved_errno;
}
