#include "stacks/ownership.h"

#include "base/macros.h"

#include <fnmatch.h>
#include <string.h>

// clang-format off
static const char *const runtime_programs[] = {
    "python", "python[0-9]*", "pypy*", "node", "nodejs", "java", "dotnet", "ruby", "ruby[0-9]*",
    "perl", "perl[0-9]*", NULL,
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

static const char *const system_libraries[] = {
    "/lib/*", "/lib64/*", "/usr/lib/*", "/usr/lib64/*", "/nix/store/*", "*/site-packages/*",
    "*/dist-packages/*", "*/lib-dynload/*", "*/node_modules/*", NULL,
};

static const char *const library_sources[] = {
    "*/usr/include/*", "/usr/local/include/*", "/usr/lib/*", "*/lib/gcc/*", "*/lib/clang/*",
    "*/include/c++/*", "*/include/boost/*", "/nix/store/*/include/*", "*/vcpkg_installed/*",
    "*/.conan*/*", "*/_deps/*-src/*", "*/poolwatch.h",
    "*/third?party/*", "*/thirdparty/*", "*/3rdparty/*",
    "/rustc/*", "/rust/deps/*", "/usr/src/rustc-*", "*/lib/rustlib/*", "*/registry/src/*.*-*/*.rs",
    "*/git/checkouts/*.rs", "/usr/share/cargo/registry/*", NULL,
};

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

static bool matches(const char *const *globs, const char *text)
{
    while (*globs && fnmatch(*globs, text, 0) != 0)
        globs++;
    return *globs;
}

enum module_owner owner_of_module(const char *path, bool is_program)
{
    const char *name = basename(path);
    if (fnmatch("libpoolwatch.so*", name, 0) == 0)
        return OWNER_HOOKS;
    if (matches(runtime_programs, name) || matches(runtime_libraries, name))
        return OWNER_RUNTIME;
    return !is_program && matches(system_libraries, path) ? OWNER_SYSTEM : OWNER_USER;
}

bool is_library_code(const struct frame *frame)
{
    if (frame->file)
        return matches(library_sources, frame->file);
    if (!frame->function)
        return false;
    /* A Rust method is "<Type as Trait>::method", and belongs with its type. */
    return matches(library_functions, frame->function + strspn(frame->function, "<&"));
}
