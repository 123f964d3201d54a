#include "capture/stacks/ownership.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <fnmatch.h>
#include <libiberty/libiberty.h>
#include <string.h>

// clang-format off
static const char *const runtime_programs[] = {
    "python", "python[0-9]*", "pypy*", "node", "nodejs", "java", "dotnet", "ruby", "ruby[0-9]*",
    "perl", "perl[0-9]*", "php", "php[0-9]*", "php-fpm*", "php-cgi*", NULL,
};

/* Known by name, since they are often bundled with a program or installed in a home directory. */
static const char *const runtime_libraries[] = {
    "\\[vdso\\]", "ld-linux*", "ld-musl*", "libc.so*", "libc-[0-9]*", "libm.so*", "libpthread[.-]*",
    "librt[.-]*", "libdl[.-]*", "libgcc_s.*", "libstdc++.*", "libc++*", "libstd-*", "lib[almt]san.*",
    "libgomp[.-]*", "libomp.*", "libiomp5.*", "libtbb*", "libglib-2*", "libgio-2*", "libgobject-2*",
    "libQt[0-9]*", "libuv.*", "libboost_*", "libabsl_*", "librefpool.*", "libjemalloc*",
    "libtcmalloc*", "libpython*", "libnode.*", "libjvm.*", "libjava.*", "libjli.*", "libnio.*",
    "libnet.so", "libcoreclr.*", "libclrjit.*", "libhostfxr.*", "libhostpolicy.*", "libSystem.*",
    NULL,
};

/* Fingerprints depend on what these two lists hold, so new places go into the third. */
static const char *const system_libraries[] = {
    "/lib/*", "/lib64/*", "/usr/lib/*", "/usr/lib64/*", "/nix/store/*", "*/site-packages/*",
    "*/dist-packages/*", "*/lib-dynload/*", "*/node_modules/*", NULL,
};

static const char *const library_sources[] = {
    "*/usr/include/*", "/usr/local/include/*", "/usr/lib/*", "*/lib/gcc/*", "*/lib/clang/*",
    "*/include/c++/*", "*/include/boost/*", "/nix/store/*/include/*", "*/vcpkg_installed/*",
    "*/.conan*/*", "*/_deps/*-src/*", "*/poolwatch.h",
    "*/sysdeps/unix/*", "*/sysdeps/nptl/*", "*/nptl/*.c", "*/csu/*.c",
    "*/third?party/*", "*/thirdparty/*", "*/3rdparty/*",
    "/rustc/*", "/rust/deps/*", "/usr/src/rustc-*", "*/lib/rustlib/*", "*/registry/src/*.*-*/*.rs",
    "*/git/checkouts/*.rs", "/usr/share/cargo/registry/*", NULL,
};

/* Where package managers keep what they fetch: binaries, sources, jars and assemblies. */
static const char *const package_stores[] = {
    "*/site-packages/*", "*/dist-packages/*", "*/opt/spack/*", "*/.linuxbrew/*", "*/conda-bld/*",
    "*/feedstock_root/*", "*/vcpkg_installed/*", "*/vcpkg/installed/*", "*/vcpkg/buildtrees/*",
    "*/vcpkg/packages/*", "*/.conan*/*", "*/include/qt[56]/*", "*/include/Qt[A-Z]*/*",
    "*/vendor/*/src/*.rs", "/usr/local/go/src/*", "/usr/share/go*/src/*", "*/pkg/mod/*.go",
    "*/.m2/repository/*", "*/.gradle/caches/*", "*/.ivy2/*", "*/coursier/*", "*/usr/share/java/*",
    "*/usr/share/maven-repo/*", "*/.nuget/packages/*",
    /* Bazel */
    "external/*", "./external/*", "/proc/self/cwd/external/*", "*/execroot/*/external/*",
    "*/_bazel_*/external/*", "*bazel-out/*/external/*", "*/_solib_*external_S*", NULL,
};

/* The usual homes of conda environments, for those in a container or on the build machine. */
static const char *const conda_prefixes[] = {
    "*/conda", "*/miniconda?", "*/anaconda?", "*/miniforge?", "*conda*/envs/*", "*mamba*/envs/*",
    "*/miniforge?/envs/*", "*/.pixi/envs/*", NULL,
};

/* Main classes of servers and test runners, which say nothing of the user's own packages. */
static const char *const java_launchers[] = {
    "org.apache.*", "org.eclipse.*", "org.jboss.*", "org.springframework.*", "org.junit.*",
    "org.testng.*", "*org.gradle.*", "io.quarkus.*", "io.vertx.*", NULL,
};

/* Classes that are made at run time, in the user's packages. */
static const char *const generated_classes[] = {
    "*$$Lambda*", "*CGLIB$$*", "*$Proxy[0-9]*", "*$HibernateProxy$*", NULL,
};

static const char *const own_class_folders[] = {"*/BOOT-INF/classes*", "*/WEB-INF/classes*", NULL};

/* For code with no line information. The C library's own are here for static programs. */
static const char *const library_functions[] = {
    "std::*", "boost::*", "asio::*", "tbb::*", "oneapi::*", "absl::*", "folly::*", "QtPrivate::*",
    "QtConcurrent::*", "core::*", "alloc::*", "tokio::*", "rayon::*", "rayon_core::*", "futures_*::*",
    "crossbeam*::*", "parking_lot*::*", "mio::*", "threadpool::*",
    "__*", "_IO_*", "_dl_*", "_start", "start_thread", "clone", "clone3", "execute_native_thread_*",
    "pthread_*", "sem_*wait", "cnd_*wait", "mtx_*lock", "thrd_*", "syscall", "futex_wait", "sleep",
    "usleep", "nanosleep", "clock_nanosleep", "pause", "read", "write", "recv", "recvfrom",
    "recvmsg", "send", "sendto", "sendmsg", "accept", "accept4", "connect", "poll", "ppoll",
    "select", "pselect", "epoll_wait", "epoll_pwait", NULL,
};
// clang-format on

static char **claims; /* ends with NULL */

static bool matches(const char *const *globs, const char *text)
{
    while (*globs && fnmatch(*globs, text, 0) != 0)
        globs++;
    return *globs;
}

void ownership_claim(const char *pattern)
{
    int count = countargv(claims);
    claims = XRESIZEVEC(char *, claims, count + 2);
    claims[count] = strpbrk(pattern, "*?[") ? xstrdup(pattern) : concat("*", pattern, "*", NULL);
    claims[count + 1] = NULL;
}

static bool is_claimed_path(const char *path)
{
    const char *const *globs = (const char *const *)claims;
    return globs && path && (matches(globs, path) || matches(globs, basename(path)));
}

/* A Rust method is "<Type as Trait>::method", and belongs with its type. */
static const char *from_its_type(const char *function)
{
    return function + strspn(function, "<&");
}

/* std::vector<acme::Job> is not acme's. */
static bool is_claimed_function(const char *function)
{
    if (!claims || !function)
        return false;
    function = from_its_type(function);
    SCOPED_FREE char *name = xstrndup(function, strcspn(function, "<("));
    return matches((const char *const *)claims, name);
}

/* Is the path in PREFIX/`folder` of a conda environment? One can be anywhere, but has a mark. */
static bool is_in_conda(const char *path, const char *folder)
{
    for (const char *at = path; (at = strstr(at, folder)); at++) {
        SCOPED_FREE char *prefix = xstrndup(path, at - path);
        SCOPED_FREE char *mark = concat(prefix, "/conda-meta", NULL);
        if (matches(conda_prefixes, prefix) || access(mark, F_OK) == 0)
            return true;
    }
    return false;
}

static bool is_from_package(const char *path)
{
    return matches(package_stores, path) || is_in_conda(path, "/lib/") ||
           is_in_conda(path, "/include/");
}

enum module_owner owner_of_module(const char *path, bool is_program)
{
    const char *name = basename(path);
    if (fnmatch("libpoolwatch.so*", name, 0) == 0)
        return OWNER_HOOKS;
    if (matches(runtime_programs, name) || matches(runtime_libraries, name))
        return OWNER_RUNTIME;
    if (is_program || is_claimed_path(path))
        return OWNER_USER;
    return matches(system_libraries, path) || is_from_package(path) ? OWNER_SYSTEM : OWNER_USER;
}

static const char *name_of(const struct frame *frame)
{
    return frame->function ? from_its_type(frame->function) : "";
}

bool is_system_code(const struct frame *frame, enum module_owner owner)
{
    if (owner == OWNER_RUNTIME || owner == OWNER_HOOKS ||
        (owner == OWNER_SYSTEM && matches(system_libraries, frame->module)))
        return true;
    return frame->file ? matches(library_sources, frame->file)
                       : matches(library_functions, name_of(frame));
}

/* Headers can be installed anywhere, but folly::f() is in include/folly/. */
static bool is_in_library_header(const struct frame *frame)
{
    const char *name = name_of(frame);
    SCOPED_FREE char *folder = xasprintf("/include/%.*s/", (int)strcspn(name, ":"), name);
    return strstr(frame->file, folder) && matches(library_functions, name);
}

bool is_library_code(const struct frame *frame, enum module_owner owner)
{
    if (is_claimed_function(frame->function) || is_claimed_path(frame->file))
        return false;
    return owner != OWNER_USER || is_system_code(frame, owner) ||
           (frame->file && (is_from_package(frame->file) || is_in_library_header(frame)));
}

/* The length of "com.acme." in "com.acme.shop.Main", or of as much of a package as there is. */
static size_t organisation_length(const char *class_name)
{
    const char *first = strchr(class_name, '.');
    return (strchr(first + 1, '.') ?: first) + 1 - class_name;
}

/* "okhttp-4.12.0.jar" */
static bool has_version(const char *jar)
{
    return fnmatch("*-[0-9]*.jar*", basename(jar), 0) == 0;
}

/* A jar lies beside its dependencies, or has them packed into it, so its place says little. The
 * user's packages are those of the organisation that wrote the main class. */
static bool is_library_jar(const struct code_origin *origin)
{
    const char *main_class = origin->main_class, *function = origin->function;
    if (function && strchr(function, '.') == strrchr(function, '.'))
        return false; /* no library is in the default package */
    if (function && main_class && !matches(java_launchers, main_class))
        return !strchr(main_class, '.') ||
               strncmp(function, main_class, organisation_length(main_class)) != 0;
    return strstr(origin->path, "/lib/") || has_version(origin->path);
}

bool is_library_origin(const struct code_origin *origin)
{
    if (origin->function && matches(generated_classes, origin->function))
        return true;
    if (is_claimed_function(origin->function) || is_claimed_path(origin->path))
        return false;
    if (origin->declared != ORIGIN_UNDECLARED)
        return origin->declared == ORIGIN_DEPENDENCY;
    if (!origin->path || matches(own_class_folders, origin->path))
        return false;
    return is_from_package(origin->path) ||
           (strstr(origin->path, ".jar") && is_library_jar(origin));
}
