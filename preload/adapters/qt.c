/* QThreadPool, and with it QtConcurrent. Only --squeeze needs an adapter here. */
#include "adapters/adapter.h"
#include "hooks/squeeze.h"

#define SQUEEZE_QT(major)                                                           \
    ADAPTER_AS(void, set_maximum##major, (void *pool, int count),                   \
               "_ZN11QThreadPool17setMaxThreadCountEi", "Qt_" #major, "Qt_" #major) \
    {                                                                               \
        ADAPTED(set_maximum##major)(pool, squeezed(count));                         \
    }

SQUEEZE_QT(5)
SQUEEZE_QT(6)
