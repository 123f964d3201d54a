#include "capture/runtimes/dotnet/manifest.h"
#include "stacks_probe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static enum declared_origin origin_of(const char *name)
{
    struct target *self = open_live(getpid(), OWN_ACCESS);
    target_refresh_mappings(self);
    enum declared_origin origin = manifest_origin(self, scratch(name));
    target_close(self);
    return origin;
}

Test(manifest, tells_packages_from_projects)
{
    int program = open(scratch_file("Shop.dll", "MZ"), O_RDONLY);
    cr_assert_neq(mmap(NULL, 2, PROT_READ, MAP_PRIVATE, program, 0), MAP_FAILED);
    cr_expect_eq(origin_of("Npgsql.dll"), ORIGIN_UNDECLARED);
    scratch_file("Shop.deps.json", "{\"targets\": 7");
    cr_expect_eq(origin_of("Npgsql.dll"), ORIGIN_UNDECLARED);

    scratch_file("Shop.deps.json",
                 "{\"targets\": {\".NETCoreApp,Version=v8.0\": {"
                 " \"Shop.Core/1.0.0\": {\"runtime\": {\"Shop.Core.dll\": {}}},"
                 " \"Npgsql/8.0.3\": {\"runtime\": {\"lib/net8.0/Npgsql.dll\": {}}}}},"
                 " \"libraries\": {\"Shop.Core/1.0.0\": {\"type\": \"project\"},"
                 " \"Npgsql/8.0.3\": {\"type\": \"package\"}}}");
    cr_expect_eq(origin_of("Npgsql.dll"), ORIGIN_DEPENDENCY);
    cr_expect_eq(origin_of("Shop.Core.dll"), ORIGIN_PROGRAM);
    cr_expect_eq(origin_of("Plugin.dll"), ORIGIN_UNDECLARED);
}
