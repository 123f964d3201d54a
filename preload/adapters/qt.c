/* QThreadPool, and with it QtConcurrent. The analyzer reads these pools from memory, and knows each
 * by the address of its QThreadPool; only the submits have to be seen as they happen. */
#include "adapters/adapter.h"
#include "hooks/squeeze.h"
#include "record/described.h"

#define QT_ADAPTER(major, name, parameters, symbol) \
    ADAPTER_AS(void, name##major, parameters, symbol, "Qt_" #major, "Qt_" #major)

#define START_ADAPTER(major, name, symbol)                                  \
    QT_ADAPTER(major, name, (void *pool, void *task, int priority), symbol) \
    {                                                                       \
        ADAPTED(name##major)(pool, task, priority);                         \
        note_submit((uintptr_t)pool, FRAME());                              \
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
