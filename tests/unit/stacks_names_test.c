#include "stacks_probe.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/demangle.h"
#include "capture/stacks/ownership.h"

#include <dlfcn.h>
#include <libiberty/demangle.h>
#include <unistd.h>

static const char *readable(const char *symbol)
{
    struct name name = {0};
    name_append_symbol(&name, symbol);
    return textf("%s", name.text);
}

Test(names, symbols_read_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"render.constprop.0.isra.0", "render"},
        {"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"},
        {"_ZN4shop4CartIiE8checkoutB5cxx11ERSt6futureIiEi.cold", "shop::Cart<int>::checkout"},
        {"_ZN5names4Cart8checkout17h0123456789abcdefE", "names::Cart::checkout"},
        {".omp_outlined.", ".omp_outlined"},
        {"_Znonsense", "_Znonsense"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(readable(cases[i][0]), cases[i][1], "%s", readable(cases[i][0]));
}

Test(names, newer_rust_symbols_do_too)
{
    static const char *const cases[][2] = {
        {"_ZN5names4Cart8checkout17h0123456789abcdefE.llvm.123", "names::Cart::checkout"},
        {"_RNvNtCs1234_7mycrate4cart8checkout", "mycrate::cart::checkout"},
        {"_RNvNtCs1234_7mycrate4cart8checkout.llvm.7", "mycrate::cart::checkout"},
        {"_RNvCs1234_0_4cart", "::cart"},
    };
    SCOPED_FREE char *known = rust_demangle("_RNvC1a1b.0", DMGL_NO_OPTS);
    if (!known)
        cr_skip_test("this libiberty is too old for them");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(readable(cases[i][0]), cases[i][1], "%s", readable(cases[i][0]));
}

Test(names, a_symbol_that_expands_without_end_is_cut)
{
    const char *symbol = "_ZN1AI1BIiiE";
    for (int level = 1; level < 36; level++) {
        char previous = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[level];
        symbol = textf("%sS0_IS%c_S%c_E", symbol, previous, previous);
    }
    cr_assert_eq(strlen(readable(textf("%sE1fEv", symbol))), sizeof(struct name){0}.text - 1);
}

Test(names, modules_have_owners)
{
    cr_expect_eq(owner_of_module("/usr/sbin/nginx", true), OWNER_USER);
    cr_expect_eq(owner_of_module("/usr/lib/postgresql/15/bin/postgres", true), OWNER_USER);
    cr_expect_eq(owner_of_module("/srv/app/libshop.so", false), OWNER_USER);
    cr_expect_eq(owner_of_module("/usr/lib/x86_64-linux-gnu/libcurl.so.4", false), OWNER_SYSTEM);
    cr_expect_eq(owner_of_module("/srv/app/libstdc++.so.6", false), OWNER_RUNTIME);
    cr_expect_eq(owner_of_module("/usr/bin/python3.11", true), OWNER_RUNTIME);
    cr_expect_eq(owner_of_module("/opt/lib/libpoolwatch.so", false), OWNER_HOOKS);
}

Test(names, library_code_is_told_by_its_file_or_else_its_name)
{
    static const struct frame frames[] = {
        {.file = "/usr/include/c++/12/future", .library = true},
        {.file = "/home/a/.cargo/registry/src/index.example-6f17/tokio-1.0.0/src/lib.rs",
         .library = true},
        {.file = "/home/a/registry/src/user-service/main.rs"},
        {.file = "/home/a/shop/include/cart.h", .function = "std::hash<Cart>::operator()"},
        {.function = "std::future<int>::get", .library = true},
        {.function = "<core::pin::Pin<P> as core::future::Future>::poll", .library = true},
        {.function = "<shop::Cart as core::future::Future>::poll"},
        {.function = "read_orders"},
        {.function = NULL},
    };
    FOR_EACH(frame, frames, COUNT_OF(frames))
        cr_expect_eq(is_library_code(frame, OWNER_USER), frame->library, "case %td",
                     frame - frames);
}

static const struct stack *buyer_of(const char *name)
{
    return probe_stack(probe_process(start_waiting(ARGS(fixture(name)))->pid, NULL), "buyer");
}

static void check_cart(const char *name)
{
    const struct stack *stack = buyer_of(name);
    assert_line(stack_culprit(stack), SOURCE_DIR "/tests/programs/stacks/names.cc", "the wait");
    assert_contains(own_functions(stack), "operator() shop::Cart<int>::checkout main::");
    const struct frame *get = stack_find(stack, "std::future<int>::get");
    cr_assert(get && get->library, "%s", describe_stack(stack));
    assert_lacks(get->file, "..");
}

Test(names, cxx_by_gcc)
{
    check_cart("stacks_names_gcc");
}

Test(names, cxx_by_clang)
{
    check_cart("stacks_names_clang");
}

Test(names, rust)
{
    const struct stack *stack = buyer_of("stacks_names_rust");
    const struct frame *culprit = stack_culprit(stack);
    assert_line(culprit, SOURCE_DIR "/tests/programs/stacks/names.rs", "the wait");
    assert_contains(culprit->function, "names::Cart");
    cr_assert_str_eq(strrchr(culprit->function, ':'), ":checkout");
}

Test(names, without_lines_the_standard_library_is_still_not_the_culprit)
{
    const char *copy = copy_of(fixture("stacks_names_gcc"), "names");
    TOOL("strip", "--strip-debug", copy);
    const struct stack *stack =
        probe_stack(probe_process(start_waiting(ARGS(copy))->pid, NULL), "buyer");
    assert_own_functions(stack, "shop::Cart<int>::checkout");
}

static volatile int private_counter;

Test(names, symbols_are_found_by_name)
{
    struct probe *probe = probe_process(getpid(), NULL);
    const struct mapping *libc = target_find_mapping(probe->target, "libc[.-]*");
    const struct mapping *self = target_find_mapping(probe->target, "unit_stacks_names");
    cr_assert_eq(stacks_find_symbol(probe->stacks, libc, "getppid", NULL), (uintptr_t)getppid);
    cr_assert_eq(stacks_find_symbol(probe->stacks, libc, "no_such_symbol", NULL), 0);
    cr_assert_eq(stacks_find_symbol(probe->stacks, self, "private_counter", "stacks_names_test.c"),
                 (uintptr_t)&private_counter);
    cr_assert_eq(stacks_find_symbol(probe->stacks, self, "private_counter", "other.c"), 0);
}

Test(names, a_library_loaded_later_is_named)
{
    struct probe *probe = probe_process(getpid(), NULL);
    cr_assert(target_refresh_mappings(probe->target));
    cr_assert_not(target_refresh_mappings(probe->target));
    cr_assert_str_eq(stacks_function_at(probe->stacks, (uintptr_t)getppid), "getppid");
    void *function = dlsym(dlopen("libBrokenLocale.so.1", RTLD_NOW), "__ctype_get_mb_cur_max");
    cr_assert(target_refresh_mappings(probe->target));
    cr_assert_str_eq(stacks_function_at(probe->stacks, (uintptr_t)function),
                     "__ctype_get_mb_cur_max");
}
