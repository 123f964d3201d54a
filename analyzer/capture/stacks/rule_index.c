#include "capture/stacks/rule_index.h"

#include "base/macros.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>

/* libunwind reads entries by address, so those that we build get one that no process can have. */
#define BUILT_ADDRESS UINT64_C(0xf000000000000000)

/* .eh_frame_hdr, in the one format that linkers write. */
struct header {
    uint8_t format[4];
    int32_t rules;
    uint32_t count;
};

struct entry {
    int32_t function, rules;
};

static struct code find_index(const struct binary *binary, struct header *header)
{
    static const uint8_t format[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                     DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const Elf64_Phdr *segment = binary_segment(binary, PT_GNU_EH_FRAME);
    struct code bytes = segment ? binary_bytes_at(binary, segment->p_vaddr) : (struct code){0};
    bool found = code_read(bytes, bytes.address, header, sizeof *header) &&
                 memcmp(header->format, format, sizeof format) == 0;
    return found ? bytes : (struct code){0};
}

static int by_function(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->function > b->function) - (a->function < b->function);
}

/* gcc links a static program without an index. */
static void build(struct rule_index *index, const struct binary *binary, uint64_t bias)
{
    enum { SMALLEST_RULES = 16 };
    Elf_Scn *section = binary_section(binary, ".eh_frame");
    Elf_Data *data = elf_getdata(section, NULL);
    if (!data || !data->d_buf)
        return;
    size_t capacity = data->d_size / SMALLEST_RULES, count = 0;
    struct entry *entries = XNEWVEC(struct entry, capacity);
    Dwarf_CFI_Entry rules;
    for (Dwarf_Off at = 0, next;
         count < capacity && dwarf_next_cfi(binary->bytes, data, true, at, &next, &rules) == 0;
         at = next) {
        int32_t distance; /* from here to the function, as compilers encode it */
        if (dwarf_cfi_cie_p(&rules) || rules.fde.end - rules.fde.start < (long)sizeof distance)
            continue;
        memcpy(&distance, rules.fde.start, sizeof distance);
        int64_t function = rules.fde.start - (const uint8_t *)data->d_buf + distance;
        entries[count++] = (struct entry){(int32_t)function, (int32_t)at};
    }
    qsort(entries, count, sizeof *entries, by_function);
    index->base = bias + elf64_getshdr(section)->sh_addr;
    index->entries =
        (struct code){(const uint8_t *)entries, count * sizeof *entries, BUILT_ADDRESS};
    index->built = entries;
}

void rule_index_init(struct rule_index *index, const struct binary *binary, uint64_t bias)
{
    *index = (struct rule_index){0};
    struct header header;
    struct code own = find_index(binary, &header);
    if (!own.size) {
        build(index, binary, bias);
        return;
    }
    index->base = bias + own.address;
    index->entries =
        (struct code){own.bytes + sizeof header,
                      MIN(own.size - sizeof header, header.count * sizeof(struct entry)),
                      index->base + sizeof header};
}

void rule_index_deinit(struct rule_index *index)
{
    free(index->built);
}
