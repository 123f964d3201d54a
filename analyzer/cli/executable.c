#include "cli/executable.h"

#include "base/scoped.h"

#include <fcntl.h>
#include <gelf.h>
#include <libiberty/libiberty.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define DEFAULT_PATH "/bin:/usr/bin"

static char *find_in_path(const char *name)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    SCOPED_FREE char *directories = xstrdup(getenv("PATH") ?: DEFAULT_PATH);
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        char *path = xasprintf("%s/%s", *directory ? directory : ".", name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static bool gains_privilege(const char *path, const struct stat *status)
{
    return (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
           (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static const char *obstacle_in(Elf *elf)
{
    size_t count;
    if (elf_kind(elf) != ELF_K_ELF || elf_getphdrnum(elf, &count) != 0)
        return NULL; /* a script */
    if (gelf_getclass(elf) != ELFCLASS64)
        return "is a 32-bit program";
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (gelf_getphdr(elf, (int)i, &header) && header.p_type == PT_INTERP)
            return NULL;
    }
    return "is statically linked";
}

const char *executable_obstacle(const char *name)
{
    SCOPED_FREE char *path = find_in_path(name);
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    if (gains_privilege(path, &status))
        return "is setuid or otherwise privileged";

    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const char *obstacle = obstacle_in(elf);
    elf_end(elf);
    return obstacle;
}
