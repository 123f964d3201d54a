#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/runtimes/dotnet/eventpipe.h"
#include "capture/runtimes/dotnet/frames.h"
#include "capture/runtimes/dotnet/il.h"
#include "capture/runtimes/dotnet/names.h"
#include "capture/runtimes/dotnet/pdb.h"
#include "capture/sources.h"
#include "runtimes_damage.h"
#include "stacks_probe.h"

#define SHAPES SOURCE_DIR "/tests/programs/dotnet/Shapes.cs"
#define BYTES(text) cursor_of(text, sizeof(text) - 1)

enum { PATIENCE_MS = 60000 };

static struct arena arena;
static struct random randomness = {.state = 1};

static void open_arena(void)
{
    arena_init(&arena);
}

static void close_arena(void)
{
    arena_deinit(&arena);
}

TestSuite(dotnet, .init = open_arena, .fini = close_arena);

static struct process *start_shape(const char *shape)
{
    struct process *host =
        START(.argv = ARGS(program("dotnet"), textf("%s.dll", fixture("dotnet_shapes")), shape, "3",
                           "100000"),
              .env = ARGS(textf("TMPDIR=%s", scratch(""))));
    await_output(host, "started");
    return host;
}

Test(dotnet, made_up_names_become_those_of_the_source)
{
    static const char *const NAMES[][3] = {
        {"Shop+<Price>d__4", "MoveNext", "Shop.Price"},
        {"Shop+<>c", "<Price>b__0_1", "Shop.Price.lambda"},
        {"Shop", "<Price>g__Round|0_0", "Shop.Price.Round"},
        {"Shop+<>c+<<Price>b__0_1>d", "MoveNext", "Shop.Price.lambda"},
        {"Cache`1[System.__Canon]", "Get", "Cache.Get"},
        {"Shop+Cursor", "MoveNext", "Shop.Cursor.MoveNext"},
    };
    FOR_EACH(name, NAMES, COUNT_OF(NAMES))
        cr_assert_str_eq(source_name(&arena, (*name)[0], (*name)[1]), (*name)[2]);
}

Test(dotnet, any_name_is_bounded)
{
    static const char LETTERS[] = "<<<>>>+[`|bdg_A";
    for (int round = 0; round < 2000; round++) {
        char name[2048] = "";
        for (size_t i = random_below(&randomness, round % 10 ? 20 : sizeof name); i-- > 0;)
            name[i] = LETTERS[random_below(&randomness, sizeof LETTERS - 1)];
        cr_assert_lt(strlen(source_name(&arena, name, name)), 1024);
    }
}

/* The values are from ECMA-335, II.23.2. */
Test(dotnet, compressed_integers)
{
    struct cursor bytes = BYTES("\x7f\xae\x57\xdf\xff\xff\xff"
                                "\x06\x7b\x80\x01\xc0\x00\x00\x01");
    cr_assert_eq(metadata_unsigned(&bytes), 0x7f);
    cr_assert_eq(metadata_unsigned(&bytes), 0x2e57);
    cr_assert_eq(metadata_unsigned(&bytes), 0x1fffffff);
    cr_assert_eq(metadata_signed(&bytes), 3);
    cr_assert_eq(metadata_signed(&bytes), -3);
    cr_assert_eq(metadata_signed(&bytes), -8192);
    cr_assert_eq(metadata_signed(&bytes), -268435456);
    cr_assert(!bytes.failed && !bytes.left);
}

Test(dotnet, calls_are_found_among_operands_that_look_like_them)
{
    /* ldc.i4 0x28282828; switch (1); ldsfld 04000002; callvirt 0a000003; br.s to the ldsfld; ret */
    struct cursor il = BYTES("\x20\x28\x28\x28\x28"
                             "\x45\x01\0\0\0\x6f\x6f\x6f\x6f"
                             "\x7e\x02\0\0\x04"
                             "\x6f\x03\0\0\x0a"
                             "\x2b\xf4\x2a");
    const struct metadata metadata = {0};
    struct il_call call = {0};
    cr_assert(il_next_call(&metadata, il, &call));
    cr_assert_eq(call.method, token_of(TABLE_MEMBER_REF, 3));
    cr_assert(il_is_in_loop(il, call.offset));
    cr_assert_not(il_is_in_loop(il, 0));
    cr_assert_not(il_next_call(&metadata, il, &call));

    for (int round = 0; round < 2000; round++) {
        size_t size;
        SCOPED_FREE void *copy = mutated_copy(&randomness, il.at, il.left, &size);
        for (call = (struct il_call){0}; il_next_call(&metadata, cursor_of(copy, size), &call);) {
            cr_assert(call.offset < call.end && call.end <= size);
            il_is_in_loop(cursor_of(copy, size), call.offset);
            cr_assert_eq(il_receiver(&arena, &metadata, cursor_of(copy, size), call), 0);
        }
    }
}

static bool has_line(struct cursor bytes, int line)
{
    enum { METHODS = 64, IL_BYTES = 32, STEP = 8 };
    struct metadata pdb;
    bool found = false;
    for (uint32_t method = metadata_open(&pdb, bytes) ? METHODS : 0; method; method--) {
        for (uint32_t offset = 0; offset < IL_BYTES; offset += STEP) {
            struct frame frame = {0};
            pdb_locate(&pdb, &arena, method, offset, &frame);
            cr_assert_geq(frame.line, 0);
            found |= frame.line == line && frame.file && strcmp(frame.file, SHAPES) == 0;
        }
    }
    return found;
}

Test(dotnet, a_pdb_gives_lines_and_a_damaged_one_does_no_harm)
{
    size_t size, cut;
    const char *bytes = read_file(textf("%s.pdb", fixture("dotnet_shapes")), &size);
    struct metadata pdb;
    cr_assert_not(pdb_open(&pdb, cursor_of(bytes, size), BYTES("another build's.")));
    cr_assert(has_line(cursor_of(bytes, size), marked_line(SHAPES, "holds the worker")));
    for (int round = 0; round < 300; round++) {
        SCOPED_FREE void *copy = mutated_copy(&randomness, bytes, size, &cut);
        cr_assert_not(has_line(cursor_of(copy, cut), -1));
    }
}

static bool has_type(struct cursor bytes, const char *name)
{
    enum { ROWS = 200 };
    struct metadata metadata;
    bool found = false;
    for (uint32_t row = metadata_open(&metadata, bytes) ? ROWS : 0; row; row--) {
        found |= strcmp(type_name(&arena, &metadata, token_of(TABLE_TYPE_DEF, row)), name) == 0;
        cr_assert_not_null(method_name(&arena, &metadata, token_of(TABLE_METHOD_DEF, row)));
        cr_assert_not_null(method_name(&arena, &metadata, token_of(TABLE_MEMBER_REF, row)));
    }
    return found;
}

Test(dotnet, metadata_gives_names_and_damaged_metadata_does_no_harm)
{
    size_t size, cut;
    const char *file = read_file(textf("%s.dll", fixture("dotnet_shapes")), &size);
    const char *root = memmem(file, size, "BSJB", strlen("BSJB"));
    cr_assert_not_null(root);
    size -= root - file;
    cr_assert(has_type(cursor_of(root, size), "Shapes"));
    for (int round = 0; round < 300; round++) {
        SCOPED_FREE void *copy = mutated_copy(&randomness, root, size, &cut);
        has_type(cursor_of(copy, cut), "");
    }
}

static int count_sleepers(struct target *target, struct cursor stream)
{
    SCOPED(trace_deinit) struct nettrace trace;
    if (!trace_parse(&trace, stream))
        return 0;
    SCOPED(clr_deinit) struct clr clr;
    clr_init(&clr, target);
    SCOPED(frame_maker_deinit) struct frame_maker maker;
    frame_maker_init(&maker, &clr, &trace, &arena);
    int count = 0;
    for (const struct trace_sample *sample = trace.samples; sample; sample = sample->hh.next) {
        const struct stack *stack = &frames_of_sample(&maker, sample, 0)->stack;
        FOR_EACH(frame, stack->frames, stack->depth)
            cr_assert(frame->function && frame->line >= 0);
        count += stack_find(stack, "Shapes.Nap") != NULL;
    }
    return count;
}

struct recording {
    struct target *target;
    struct exchange session;
    struct cursor stream;
};

static bool records_sleepers(struct process *host, void *context)
{
    (void)host;
    struct recording *recording = context;
    exchange_deinit(&recording->session);
    recording->session = (struct exchange)EXCHANGE_INIT(monotonic_ms() + PATIENCE_MS);
    return eventpipe_sample(recording->target, 10, &recording->session, &recording->stream, NULL) &&
           count_sleepers(recording->target, recording->stream) == 3;
}

Test(dotnet, a_trace_gives_stacks_and_a_damaged_one_does_no_harm)
{
    struct process *host = start_shape("sleep");
    struct recording recording = {open_live(host->pid, OWN_ACCESS), EXCHANGE_INIT(0), {0}};
    await_condition(host, records_sleepers, &recording, "three sleepers");
    for (int round = 0; round < 300; round++) {
        size_t size;
        SCOPED_FREE void *copy =
            mutated_copy(&randomness, recording.stream.at, recording.stream.left, &size);
        count_sleepers(recording.target, cursor_of(copy, size));
    }
    exchange_deinit(&recording.session);
    target_close(recording.target);
}

Test(dotnet, a_damaged_heap_is_survived)
{
    assert_survives_damage(&dotnet_source, start_shape("combined"), 3);
}
