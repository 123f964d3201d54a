#include "capture/runtimes/dotnet/manifest.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <jansson.h>
#include <libiberty/libiberty.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_MANIFEST_BYTES = 16 << 20 };

static bool lists_file(json_t *library, const char *name)
{
    const char *path;
    json_t *details;
    json_object_foreach(json_object_get(library, "runtime"), path, details)
        if (strcmp(basename(path), name) == 0)
            return true;
    return false;
}

/* "targets" has the files of each library, and "libraries" says whether it is a project, a package,
 * a runtime pack, or a reference to a loose file, which may be anyone's. */
static enum declared_origin origin_in(json_t *manifest, const char *name)
{
    const char *framework, *id;
    json_t *libraries, *library;
    json_object_foreach(json_object_get(manifest, "targets"), framework, libraries)
        json_object_foreach(libraries, id, library) {
            json_t *entry = json_object_get(json_object_get(manifest, "libraries"), id);
            const char *type = json_string_value(json_object_get(entry, "type"));
            if (type && strcmp(type, "reference") != 0 && lists_file(library, name))
                return strcmp(type, "project") == 0 ? ORIGIN_PROGRAM : ORIGIN_DEPENDENCY;
        }
    return ORIGIN_UNDECLARED;
}

/* That of the assembly at `path`, if it is a program's; or NULL. */
static json_t *load_beside(struct target *target, const char *path)
{
    const char *suffix = strrchr(path, '.');
    if (!suffix || strcmp(suffix, ".dll") != 0)
        return NULL;
    SCOPED_FREE char *manifest = xasprintf("%.*s.deps.json", (int)(suffix - path), path);
    SCOPED_FD int fd = target_open_file(target, manifest);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > MAX_MANIFEST_BYTES)
        return NULL;
    SCOPED_FILE FILE *in = fdopen(take_fd(&fd), "r");
    return in ? json_loadf(in, 0, NULL) : NULL;
}

enum declared_origin manifest_origin(struct target *target, const char *assembly_path)
{
    const char *name = basename(assembly_path), *tried = "";
    size_t count;
    const struct mapping *mappings = target_mappings(target, &count);
    FOR_EACH(mapping, mappings, count) {
        if (strncmp(mapping->path, assembly_path, name - assembly_path) != 0 ||
            strcmp(mapping->path, tried) == 0)
            continue;
        tried = mapping->path;
        json_auto_t *manifest = load_beside(target, mapping->path);
        enum declared_origin origin = origin_in(manifest, name);
        if (origin != ORIGIN_UNDECLARED)
            return origin;
    }
    return ORIGIN_UNDECLARED;
}
