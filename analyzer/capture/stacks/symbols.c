/* Symbol tables are searched from end to end: a process has few distinct frames, and each is named
 * once, so an index would cost more than it saves. */
#include "base/macros.h"
#include "capture/stacks/binary.h"

#include <string.h>

/* 0 if the tag is missing. */
static uint64_t dynamic_value(const struct binary *binary, int64_t tag)
{
    const Elf64_Phdr *segment = binary_segment(binary, PT_DYNAMIC);
    if (!segment)
        return 0;
    struct code table = binary_bytes_at(binary, segment->p_vaddr);
    Elf64_Dyn entry;
    for (size_t at = 0; at + sizeof entry <= MIN(table.size, segment->p_filesz);
         at += sizeof entry) {
        memcpy(&entry, table.bytes + at, sizeof entry);
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    }
    return 0;
}

/* Empty if it is missing or misaligned. */
static struct code dynamic_table(const struct binary *binary, uint64_t bias, int64_t tag,
                                 size_t alignment)
{
    uint64_t address = dynamic_value(binary, tag);
    if (!binary_segment_at(binary, address))
        address -= bias;
    struct code table = binary_bytes_at(binary, address);
    return address && (uintptr_t)table.bytes % alignment == 0 ? table : (struct code){0};
}

/* Only the hash table tells where the symbols end: with the chain of its highest bucket. */
static size_t count_exports(const struct binary *binary, uint64_t bias)
{
    enum { BUCKETS, FIRST_SYMBOL, FILTER_WORDS, HEADER = 4, CLASSIC_COUNT = 1 };
    struct code table = dynamic_table(binary, bias, DT_HASH, sizeof(uint32_t));
    if (table.size > CLASSIC_COUNT * sizeof(uint32_t) + sizeof(uint32_t))
        return ((const uint32_t *)table.bytes)[CLASSIC_COUNT];
    table = dynamic_table(binary, bias, DT_GNU_HASH, sizeof(uint32_t));
    const uint32_t *words = (const uint32_t *)table.bytes;
    size_t size = table.size / sizeof *words;
    if (size < HEADER)
        return 0;
    size_t buckets = HEADER + (size_t)words[FILTER_WORDS] * 2;
    size_t chains = buckets + words[BUCKETS];
    size_t last = 0;
    for (size_t i = buckets; i < MIN(chains, size); i++)
        last = MAX(last, words[i]);
    if (last < words[FIRST_SYMBOL])
        return words[FIRST_SYMBOL];
    for (size_t i = chains + last - words[FIRST_SYMBOL]; i < size && !(words[i] & 1); i++)
        last++;
    return last + 1;
}

static struct symbol_table make_table(const void *symbols, size_t count, const void *names,
                                      size_t names_size)
{
    const char *end = names && names_size ? memrchr(names, '\0', names_size) : NULL;
    if (!end || !symbols)
        return (struct symbol_table){0};
    return (struct symbol_table){symbols, count, names, end + 1 - (const char *)names};
}

static struct symbol_table dynamic_symbols(const struct binary *binary, uint64_t bias, size_t count)
{
    struct code symbols = dynamic_table(binary, bias, DT_SYMTAB, WORD_BYTES);
    struct code names = dynamic_table(binary, bias, DT_STRTAB, 1);
    return make_table(symbols.bytes, MIN(count, symbols.size / sizeof(Elf64_Sym)), names.bytes,
                      MIN(names.size, dynamic_value(binary, DT_STRSZ)));
}

struct symbol_table binary_exports(const struct binary *binary, uint64_t bias)
{
    return dynamic_symbols(binary, bias, count_exports(binary, bias));
}

struct symbol_table binary_symbols(const struct binary *binary)
{
    Elf_Scn *section = binary_section(binary, ".symtab");
    const Elf_Data *symbols = elf_getdata(section, NULL);
    if (!symbols || symbols->d_type != ELF_T_SYM)
        return (struct symbol_table){0};
    const Elf_Data *names =
        elf_getdata(elf_getscn(binary->elf, elf64_getshdr(section)->sh_link), NULL);
    if (!names || !names->d_buf)
        return (struct symbol_table){0};
    return make_table(symbols->d_buf, symbols->d_size / sizeof(Elf64_Sym), names->d_buf,
                      names->d_size);
}

static const char *name_of(const struct symbol_table *table, const Elf64_Sym *symbol)
{
    return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}

const char *binary_import_at(const struct binary *binary, uint64_t bias, uint64_t slot)
{
    static const int64_t tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    struct symbol_table table = dynamic_symbols(binary, bias, SIZE_MAX);
    for (size_t kind = 0; kind < COUNT_OF(tags); kind++) {
        struct code bytes = dynamic_table(binary, bias, tags[kind][0], WORD_BYTES);
        const Elf64_Rela *relocations = (const Elf64_Rela *)bytes.bytes;
        size_t count = MIN(bytes.size, dynamic_value(binary, tags[kind][1])) / sizeof *relocations;
        for (size_t i = 0; relocations && i < count; i++) {
            size_t symbol = ELF64_R_SYM(relocations[i].r_info);
            if (relocations[i].r_offset == slot && symbol < table.count &&
                is_import_relocation(ELF64_R_TYPE(relocations[i].r_info)))
                return name_of(&table, &table.symbols[symbol]);
        }
    }
    return NULL;
}

/* Of several names for one function, people know the short one with no underscores in front. */
static size_t obscurity(const char *name)
{
    enum { PER_UNDERSCORE = 1000 };
    return strspn(name, "_") * PER_UNDERSCORE + strcspn(name, "@");
}

const char *symbols_function_at(const struct symbol_table *table, uint64_t address)
{
    const char *best = NULL;
    for (size_t i = 0; i < table->count; i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        if (address - symbol->st_value >= symbol->st_size || symbol->st_shndx == SHN_UNDEF ||
            ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        const char *name = name_of(table, symbol);
        if (*name && (!best || obscurity(name) < obscurity(best)))
            best = name;
    }
    return best;
}

uint64_t symbols_find(const struct symbol_table *table, const char *name, const char *source_file)
{
    const char *file = "";
    for (size_t i = 0; i < table->count; i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        const char *found = name_of(table, symbol);
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FILE)
            file = found;
        else if (symbol->st_shndx != SHN_UNDEF && *found == *name && strcmp(found, name) == 0 &&
                 (!source_file || strcmp(basename(file), source_file) == 0))
            return symbol->st_value;
    }
    return 0;
}
