/* Memory that a target must refuse to read. */
#include "base/scoped.h"
#include "capture/target/target.h"
#include "support/harness.h"

#include <fcntl.h>
#include <sys/mman.h>

static struct process *start_host(const char *company)
{
    struct process *host = START(.argv = ARGS(fixture("harmless_host"), "semaphore", company));
    await_output(host, "ready");
    return host;
}

static const struct mapping *mapping_of(struct target *target, const char *name)
{
    const struct mapping *mapping = target_find_mapping(target, name);
    cr_assert_not_null(mapping, "%s is not mapped", name);
    return mapping;
}

/* Neither file has a page in the host, and only the plain one may be opened. */
Test(memory, of_a_device_is_not_read)
{
    struct process *host = start_host("sparse");
    struct error error;
    struct target *target = target_open_live(host->pid, (struct live_access){-1, -1, 0}, &error);
    cr_assert_not_null(target, "%s", error.message);
    char byte;
    cr_assert(target_read(target, mapping_of(target, "sparse")->start, &byte, 1));
    const struct mapping *device = mapping_of(target, "zero");
    while (device->shared) /* shared anonymous memory has the same name */
        device++;
    cr_assert_str_eq(device->path, "/dev/zero");
    cr_assert_not(target_read(target, device->start, &byte, 1));
    target_close(target);
}

/* As .NET does with an assembly: it reserves the addresses, and then maps the file over them. */
Test(memory, of_a_file_that_is_newer_than_the_map_is_known_to_be_misread)
{
    static const char TEXT[] = "in the file";
    size_t size = (size_t)getpagesize();
    char *place = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *copy = (char *)textf("%*s", (int)size, "");
    struct target *target = target_open_live(getpid(), (struct live_access){-1, -1, 0}, NULL);
    target_refresh_mappings(target);
    target_read(target, (uintptr_t)place, copy, size);
    target_refresh_mappings(target);
    cr_assert_not(target_take_misreading(target), "there was indeed nothing");

    SCOPED_FD int fd = open(scratch_file("late", TEXT), O_RDONLY | O_CLOEXEC);
    cr_assert_eq(mmap(place, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0), place);
    target_read(target, (uintptr_t)place, copy, size);
    cr_assert(target_may_have_misread(target));
    target_refresh_mappings(target);
    cr_assert(target_take_misreading(target));

    cr_assert(target_read(target, (uintptr_t)place, copy, size));
    cr_assert_str_eq(copy, TEXT);
    cr_assert_not(target_may_have_misread(target));
    target_close(target);
}

Test(memory, of_a_core_is_not_filled_from_a_file_without_a_build_id)
{
    const char *data = scratch_file("data", "whatever is there now");
    struct process *host = start_host("data");
    const char *pid = textf("%d", host->pid);
    assert_status(RUN(.argv = ARGS(program("gcore"), "-o", data, pid)), 0);
    struct error error;
    struct target *core = target_open_core(textf("%s.%s", data, pid), &error);
    cr_assert_not_null(core, "%s", error.message);
    char bytes[8];
    cr_assert_not(target_read(core, mapping_of(core, "data")->start, bytes, sizeof bytes));
    cr_assert(target_read(core, target_entry(core), bytes, sizeof bytes));
    target_close(core);
}
