#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/binary.h"
#include "capture/stacks/inflater.h"
#include "support/harness.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/mman.h>

/* More than is kept at once, and no whole number of blocks. */
enum { WORDS = (5 << 20) + 77, PROBES = 600 };

static uint32_t word_at(size_t index)
{
    return (uint32_t)(index / 64 * 2654435761U);
}

static const char *file_with_compressed_words(void)
{
    SCOPED_FREE uint32_t *words = XNEWVEC(uint32_t, WORDS);
    for (size_t i = 0; i < WORDS; i++)
        words[i] = word_at(i);
    const char *section =
        textf(".debug_loc=%s", scratch_bytes("words", words, WORDS * sizeof *words));
    const char *path = scratch("packed"), *objcopy = program("objcopy");
    assert_status(RUN(.argv = ARGS(objcopy, "--add-section", section, program("true"), path)), 0);
    assert_status(RUN(.argv = ARGS(objcopy, "--compress-debug-sections=zlib-gabi", path)), 0);
    return path;
}

static Elf_Data *words_of(const struct binary *file)
{
    return elf_rawdata(binary_section(file, ".debug_loc"), NULL);
}

static size_t resident_bytes(const Elf_Data *data)
{
    size_t pages = howmany(data->d_size, PAGE_BYTES), resident = 0;
    SCOPED_FREE unsigned char *flags = xmalloc(pages);
    cr_assert_eq(mincore(data->d_buf, data->d_size, flags), 0);
    FOR_EACH(flag, flags, pages)
        resident += (size_t)(*flag & 1) * PAGE_BYTES;
    return resident;
}

Test(inflater, gives_any_part_in_any_order_and_keeps_only_some)
{
    struct binary file;
    cr_assert(binary_open(&file, open(file_with_compressed_words(), O_RDONLY)));
    struct random random = {.state = 1};
    for (int opening = 0; opening < 2; opening++) {
        struct inflater *inflaters = inflaters_open(file.elf);
        const Elf_Data *data = words_of(&file);
        const uint32_t *words = data->d_buf;
        cr_assert_eq(data->d_size, WORDS * sizeof *words);
        cr_assert_eq(resident_bytes(data), 0);
        for (int probe = 0; probe < PROBES; probe++) {
            size_t index = probe ? random_below(&random, WORDS) : WORDS - 1;
            cr_assert_eq(words[index], word_at(index));
        }
        size_t wrong = 0;
        for (size_t i = 0; i < WORDS; i++)
            wrong += words[i] != word_at(i);
        cr_assert_eq(wrong, 0);
        cr_assert_leq(resident_bytes(data), 16 << 20);
        inflaters_close(inflaters);
    }
    binary_close(&file);
}

Test(inflater, survives_a_file_that_shrinks)
{
    struct binary file;
    const char *path = file_with_compressed_words();
    cr_assert(binary_open(&file, open(path, O_RDONLY)));
    struct inflater *inflaters = inflaters_open(file.elf);
    const Elf64_Shdr *header = elf64_getshdr(binary_section(&file, ".debug_loc"));
    const uint32_t *words = words_of(&file)->d_buf;
    cr_assert_eq(truncate(path, (off_t)(header->sh_offset + header->sh_size / 2)), 0);
    cr_assert_neq(words[WORDS - 1], word_at(WORDS - 1));
    cr_assert_eq(words[WORDS / 8], word_at(WORDS / 8));
    inflaters_close(inflaters);
    binary_close(&file);
}
