#include "capture/target/live/identity.h"
#include "support/harness.h"

#include <stdlib.h>

static struct arena arena;

static void begin(void)
{
    arena_init(&arena);
}

static void end(void)
{
    arena_deinit(&arena);
}

TestSuite(identity, .init = begin, .fini = end);

/* The literal's own last zero ends the last argument. */
#define TITLE(program, command) \
    (identity_title(&arena, program, command "\0", sizeof(command), sizeof(command)) ?: "")
#define SCRIPT(program, command) \
    (identity_script(&arena, program, command "\0", sizeof(command)) ?: "")

Test(identity, a_title_is_what_replaced_the_arguments)
{
    cr_assert_str_eq(TITLE("postgres", "postgres: shop 10.0.0.1(512) idle in transaction\0\0\0"),
                     "postgres: shop 10.0.0.1(512) idle in transaction");
    cr_assert_str_eq(identity_title(&arena, "nginx", "nginx: worker process", 22, 6),
                     "nginx: worker process");
    cr_assert_str_empty(TITLE("tool", "tool\0secret"));
    cr_assert_str_empty(TITLE("tool", "a name with spaces"));
}

Test(identity, a_title_ends_where_it_repeats_them)
{
    cr_assert_str_eq(TITLE("nginx", "nginx: master process /usr/sbin/nginx secret\0\0"),
                     "nginx: master process");
    cr_assert_str_eq(TITLE("python3", "[celeryd: main] (--password secret)\0\0"),
                     "[celeryd: main]");
    cr_assert_str_eq(TITLE("ruby", "worker redis://me:secret@host\0\0"), "worker");
    cr_assert_str_empty(TITLE("browser", "browser secret\0\0"));
}

Test(identity, a_script_is_only_the_file_that_an_interpreter_runs)
{
    cr_assert_str_eq(SCRIPT("python3.11", "python3\0-u\0app/backend.py\0secret"), "backend.py");
    cr_assert_str_eq(SCRIPT("python3.11", "python3\0/usr/bin/gunicorn\0secret"), "gunicorn");
    cr_assert_str_eq(SCRIPT("java", "java\0-Xmx1g\0-jar\0shop.jar"), "shop.jar");
    cr_assert_str_empty(SCRIPT("python3.11", "python3\0-c\0secret.py"));
    cr_assert_str_empty(SCRIPT("node", "node\0--token\0secret\0app.js"));
    cr_assert_str_empty(SCRIPT("cat", "cat\0secret.py"));
}

Test(identity, the_innermost_unit_and_the_container)
{
    char text[] = "0::/user.slice/user@0.service/app.slice/web.service/docker-"
                  "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef.scope\n";
    struct process_identity identity = {0};
    identity_place(&arena, text, &identity);
    cr_assert_str_eq(identity.unit, "web.service");
    cr_assert_str_eq(identity.container, "0123456789ab");
}

Test(identity, damaged_text_yields_only_parts_of_itself)
{
    static const char sound[] = "ruby: web -x/a.service/b\0-w\0lib/app.rb\0\0";
    struct random random = {.state = 21};
    for (int i = 0; i < 5000; i++) {
        char *text = memcpy(calloc(1, sizeof sound + 1), sound, sizeof sound);
        mutate(&random, text, sizeof sound);
        const char *title = identity_title(&arena, "ruby", text, sizeof sound, 1);
        const char *script = identity_script(&arena, "ruby", text, sizeof sound);
        cr_assert(!title || (!strncmp(title, text, strlen(title)) && !strpbrk(title, "/=@")));
        cr_assert(!script || memmem(text, sizeof sound, script, strlen(script)));
        identity_place(&arena, text, &(struct process_identity){0});
        free(text);
    }
}

Test(identity, a_pod_under_either_cgroup_driver)
{
    char by_systemd[] =
        "0::/kubepods.slice/kubepods-burstable-pod0a1b_2c3d.slice/cri-containerd-0f\n";
    char by_folders[] = "0::/../../pod0a1b-2c3d/0f\n",
         other[] = "0::/system.slice/podman.service\n";
    cr_assert(identity_place(&arena, by_systemd, &(struct process_identity){0}));
    cr_assert(identity_place(&arena, by_folders, &(struct process_identity){0}));
    cr_assert_not(identity_place(&arena, other, &(struct process_identity){0}));
}
