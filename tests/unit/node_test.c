#include "pools/sources.h"
#include "runtimes_damage.h"

Test(node, damaged_memory_is_survived)
{
    struct process *host =
        START(.argv = ARGS(program("node"), SOURCE_DIR "/tests/programs/node/shapes.js", "reads"),
              .env = ARGS("UV_THREADPOOL_SIZE=3"));
    assert_survives_damage(&libuv_source, host, 3);
}
