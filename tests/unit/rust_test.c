#include "pools/sources.h"
#include "runtimes_damage.h"

#define DAMAGE(name, shape)                                                                 \
    Test(rust, name)                                                                        \
    {                                                                                       \
        assert_survives_damage(&rust_source,                                                \
                               START(.argv = ARGS(fixture("rust_shapes"), shape, "3")), 3); \
    }

DAMAGE(damaged_rayon_is_survived, "rayon-recv")
DAMAGE(damaged_tokio_is_survived, "tokio-block-on")
DAMAGE(a_damaged_blocking_pool_is_survived, "tokio-blocking-nested")
DAMAGE(a_damaged_threadpool_is_survived, "threadpool-recv")
