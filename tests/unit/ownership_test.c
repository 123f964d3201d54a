#include "capture/stacks/ownership.h"
#include "support/harness.h"

#include <sys/stat.h>

static bool is_library_source(const char *file, const char *function)
{
    return is_library_code(&(struct frame){.function = function, .file = file}, OWNER_USER);
}

Test(ownership, headers_belong_to_where_they_were_installed)
{
    static const char *const installed[] = {
        "/opt/conda/include/fmt/core.h",
        "/home/a/miniforge3/envs/shop/include/grpcpp/completion_queue.h",
        "/opt/vcpkg/installed/x64-linux/include/pqxx/connection.hxx",
        "/home/a/.conan2/p/b/poco1f/p/include/Poco/Event.h",
        "/opt/Qt/6.5.0/gcc_64/include/QtCore/qfuture.h",
        "external/com_google_absl/absl/synchronization/notification.h",
        "bazel-out/k8-opt/bin/external/grpc/_virtual_includes/server.h",
        "/src/shop/vendor/rayon-core/src/latch.rs",
        "/root/go/pkg/mod/github.com/lib/pq@v1.10.9/conn.go",
    };
    for (size_t i = 0; i < sizeof installed / sizeof *installed; i++)
        cr_expect(is_library_source(installed[i], "wait"), "%s", installed[i]);
    cr_expect(is_library_source("/deps/include/folly/futures/Future.h", "folly::Future<int>::get"));

    cr_expect_not(is_library_source("/src/shop/include/shop/cart.h", "shop::Cart::total"));
    cr_expect_not(is_library_source("/src/shop/include/shop/io.h", "read"));
    cr_expect_not(is_library_source("/src/shop/external/bank.c", "charge"));
    cr_expect_not(is_library_source("/src/shop/src/vendor/mod.rs", "shop::vendor::list"));
}

Test(ownership, a_conda_environment_is_known_by_its_mark)
{
    const char *library = scratch("lib/libarrow.so.1500"), *header = scratch("include/arrow/api.h");
    cr_expect_eq(owner_of_module(library, false), OWNER_USER);
    cr_assert_eq(mkdir(scratch("conda-meta"), 0700), 0);
    cr_expect_eq(owner_of_module(library, false), OWNER_SYSTEM);
    cr_expect(is_library_source(header, "arrow::Future::Wait"));
    cr_expect_eq(owner_of_module(scratch("bin/shop"), true), OWNER_USER);
}

static bool is_library_class(const char *path, const char *function, const char *main_class)
{
    return is_library_origin(&(struct code_origin){path, function, .main_class = main_class});
}

Test(ownership, jars)
{
    const char *shop = "com.acme.shop.Main", *tomcat = "org.apache.catalina.startup.Bootstrap";
    const char *own = "com.acme.billing.Invoice.send", *other = "okhttp3.RealCall.execute";
    cr_expect_not(is_library_class("/srv/shop/lib/billing-1.0.jar", own, shop));
    cr_expect(is_library_class("/srv/shop/lib/okhttp-4.12.0.jar", other, shop));
    cr_expect_not(is_library_class("/srv/shaded.jar", own, shop));
    cr_expect(is_library_class("/srv/shaded.jar", other, shop));
    cr_expect_not(is_library_class("/srv/shop.jar!/BOOT-INF/classes!/", own, NULL));
    cr_expect(is_library_class("/srv/shop.jar!/BOOT-INF/lib/okhttp.jar!/", other, NULL));
    cr_expect(is_library_class("file:/usr/share/java/okhttp.jar", other, "Main"));
    cr_expect(is_library_class("jars/okhttp.jar", other, "Main"));
    cr_expect_not(is_library_class("/srv/shop-1.0.jar", "Main.handle", "Main"));
    cr_expect_not(is_library_class("/src/shop/target/classes/", own, tomcat));
    cr_expect(
        is_library_class("/opt/tomcat/lib/catalina.jar", "org.apache.catalina.A.run", tomcat));
}

Test(ownership, what_a_runtime_declares_beats_the_place)
{
    struct code_origin installed = {.path = "/srv/venv/lib/python3.11/site-packages/shop/app.py"};
    cr_expect(is_library_origin(&installed));
    installed.declared = ORIGIN_PROGRAM;
    cr_expect_not(is_library_origin(&installed));
    cr_expect_not(is_library_origin(&(struct code_origin){.path = "/app/Shop.dll"}));
    cr_expect(is_library_origin(
        &(struct code_origin){.path = "/app/Npgsql.dll", .declared = ORIGIN_DEPENDENCY}));
}

Test(ownership, the_user_has_the_last_word)
{
    ownership_claim("acme");
    ownership_claim("libshop.so*");
    cr_expect_eq(owner_of_module("/usr/lib/libshop.so.2", false), OWNER_USER);
    cr_expect_eq(owner_of_module("/usr/lib/libcurl.so.4", false), OWNER_SYSTEM);
    cr_expect_not(is_library_code(&(struct frame){.function = "acme::send"}, OWNER_SYSTEM));
    cr_expect_not(is_library_source("/src/third_party/acme/db.c", "query"));
    cr_expect(is_library_source("/usr/include/c++/12/future", "std::future<acme::Job>::get"));
    cr_expect_not(is_library_class("/root/.m2/repository/a/b-1.jar", "com.acme.Db.query", NULL));
}
