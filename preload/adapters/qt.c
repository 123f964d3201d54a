/* QThreadPool, and with it QtConcurrent. A pool starts its threads within a submit, which is how
 * hazards tell the workers of one from those of another. */
#include "adapters/adapter.h"
#include "hooks/squeeze.h"
#include "record/nested_waits.h"

#define QT_ADAPTER(major, name, parameters, symbol) \
    ADAPTER_AS(void, name##major, parameters, symbol, "Qt_" #major, "Qt_" #major)

#define START_ADAPTER(major, name, symbol)                                  \
    QT_ADAPTER(major, name, (void *pool, void *task, int priority), symbol) \
    {                                                                       \
        following.submits_to = (uintptr_t)pool;                             \
        ADAPTED(name##major)(pool, task, priority);                         \
        following.submits_to = 0;                                           \
        follow_library_submit((uintptr_t)pool, FRAME());                    \
    }

/* A std::function is passed by its address, like a runnable. */
#define QT_ADAPTERS(major)                                                            \
    START_ADAPTER(major, start_runnable, "_ZN11QThreadPool5startEP9QRunnablei")       \
    START_ADAPTER(major, start_function, "_ZN11QThreadPool5startESt8functionIFvvEEi") \
    QT_ADAPTER(major, set_maximum, (void *pool, int count),                           \
               "_ZN11QThreadPool17setMaxThreadCountEi")                               \
    {                                                                                 \
        ADAPTED(set_maximum##major)(pool, squeezed(count));                           \
    }

QT_ADAPTERS(5)
QT_ADAPTERS(6)
