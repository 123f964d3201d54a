/* Memory that a target must refuse to read. */
#include "capture/target/target.h"
#include "support/harness.h"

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
