#include "capture/stacks/inflater.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"

#include <libiberty/libiberty.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <utlist.h>
#include <zlib.h>

enum {
    LARGE_SECTION = 4 << 20,
    BLOCK_BYTES = 64 << 10,
    KEPT_BLOCKS = 256,
    /* Places from which inflating can go on. Each takes 40 KB. */
    CHECKPOINTS = 128,
    BEST_RATIO = 1032, /* that deflate can reach */
};

struct inflater {
    Elf64_Shdr *header;
    Elf_Data *data, *raw_data,
        compressed; /* which of the two libdw asks for, its version decides */
    char *start;
    size_t size, spacing; /* the latter of the checkpoints */
    z_stream stream, checkpoints[CHECKPOINTS];
    size_t checkpoint_count, filled_count;
    char *kept[KEPT_BLOCKS];
    struct inflater *prev, *next, *next_of_file;
};

static struct inflater *all_inflaters;

/* Reading past the end of a file raises SIGBUS. `start` may be NULL. */
static void *map_nothing(void *start, size_t size)
{
    SCOPED_FD int empty = memfd_create("poolwatch-dwarf", MFD_CLOEXEC);
    return mmap(start, size, PROT_READ, MAP_SHARED | (start ? MAP_FIXED : 0), empty, 0);
}

/* The compressed bytes are large too. They stay in the page cache, but need not count as ours. */
static void unmap_input(const Bytef *start, const Bytef *end, const Elf_Data *section)
{
    enum { STRIDE = 4 << 20 };
    uintptr_t passed = (uintptr_t)end / STRIDE * STRIDE;
    if ((uintptr_t)start < passed && passed - STRIDE >= (uintptr_t)section->d_buf)
        madvise((void *)(passed - STRIDE), STRIDE, MADV_DONTNEED);
}

/* After damage in the stream, the rest is zeroes. */
static void inflate_block(struct inflater *inflater, size_t offset, char *block)
{
    z_stream *stream = &inflater->stream;
    z_stream *nearest =
        &inflater->checkpoints[MIN(offset / inflater->spacing, inflater->checkpoint_count - 1)];
    if (stream->total_out > offset || stream->total_out < nearest->total_out) {
        inflateEnd(stream);
        inflateCopy(stream, nearest);
    }
    for (size_t at = stream->total_out; at <= offset; at += BLOCK_BYTES) {
        if (at == inflater->checkpoint_count * inflater->spacing &&
            inflateCopy(&inflater->checkpoints[inflater->checkpoint_count], stream) == Z_OK)
            inflater->checkpoint_count++;
        stream->next_out = (Bytef *)block;
        stream->avail_out = BLOCK_BYTES;
        const Bytef *input = stream->next_in;
        inflate(stream, Z_NO_FLUSH);
        unmap_input(input, stream->next_in, &inflater->compressed);
        if (stream->avail_out) {
            size_t good = at == offset ? BLOCK_BYTES - stream->avail_out : 0;
            memset(block + good, 0, BLOCK_BYTES - good);
            return;
        }
    }
}

bool inflaters_fill(const void *address)
{
    struct inflater *inflater = all_inflaters;
    while (inflater && (uintptr_t)address - (uintptr_t)inflater->start >= inflater->size)
        inflater = inflater->next;
    if (!inflater)
        return false;
    size_t offset = ((const char *)address - inflater->start) / BLOCK_BYTES * BLOCK_BYTES;
    char **kept = &inflater->kept[inflater->filled_count++ % KEPT_BLOCKS];
    if (*kept)
        map_nothing(*kept, BLOCK_BYTES);
    *kept = inflater->start + offset;
    if (mmap(*kept, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
             -1, 0) == MAP_FAILED)
        return false;
    inflate_block(inflater, offset, *kept);
    return true;
}

static struct inflater *take_over(Elf_Scn *section)
{
    const Elf64_Chdr *packing = elf64_getchdr(section);
    Elf_Data *data = packing ? elf_getdata(section, NULL) : NULL;
    Elf_Data *raw = data ? elf_rawdata(section, NULL) : NULL;
    if (!raw || packing->ch_type != ELFCOMPRESS_ZLIB || packing->ch_size < LARGE_SECTION ||
        data->d_size > UINT_MAX || packing->ch_size / BEST_RATIO > data->d_size)
        return NULL;
    size_t size = roundup(packing->ch_size, (size_t)BLOCK_BYTES);
    char *start = map_nothing(NULL, size);
    if (start == MAP_FAILED)
        return NULL;
    struct inflater *inflater = XNEW(struct inflater);
    *inflater = (struct inflater){
        elf64_getshdr(section),
        data,
        raw,
        *raw,
        start,
        size,
        .spacing = roundup(size / CHECKPOINTS + 1, (size_t)BLOCK_BYTES),
        .checkpoint_count = 1,
        .stream = {(Bytef *)raw->d_buf + sizeof *packing, data->d_size - sizeof *packing}};
    inflateInit(&inflater->stream);
    inflateCopy(inflater->checkpoints, &inflater->stream);
    inflater->header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    *data = *inflater->raw_data =
        (Elf_Data){start, ELF_T_BYTE, EV_CURRENT, packing->ch_size, .d_align = 1};
    return inflater;
}

struct inflater *inflaters_open(Elf *elf)
{
    struct inflater *list = NULL;
    if (syscall_probe(SYS_memfd_create, 0) != SYSCALL_ALLOWED)
        return list;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        struct inflater *inflater = take_over(section);
        if (inflater) {
            DL_APPEND(all_inflaters, inflater);
            LL_PREPEND2(list, inflater, next_of_file);
        }
    }
    return list;
}

void inflaters_close(struct inflater *list)
{
    struct inflater *inflater, *next;
    LL_FOREACH_SAFE2(list, inflater, next, next_of_file)
    {
        DL_DELETE(all_inflaters, inflater);
        inflater->header->sh_flags |= SHF_COMPRESSED;
        *inflater->data = *inflater->raw_data = inflater->compressed;
        inflateEnd(&inflater->stream);
        FOR_EACH(checkpoint, inflater->checkpoints, inflater->checkpoint_count)
            inflateEnd(checkpoint);
        munmap(inflater->start, inflater->size);
        free(inflater);
    }
}
