#include "hooks/squeeze.h"

#include "hooks/process.h"
#include "hooks/real.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

static int cap(void)
{
    static int known = -1;
    if (known < 0 && environ) {
        const char *text = secure_getenv("POOLWATCH_SQUEEZE");
        known = text ? (int)MIN(parse_number(text), INT32_MAX) : 0;
    }
    return MAX(known, 0);
}

int squeezed(int count)
{
    if (!cap() || count <= cap())
        return count;
    after_squeezing();
    return cap();
}

/* Most other pools take their size from the number of processors. */

EXPORT long sysconf(int name)
{
    long value = REAL(sysconf)(name);
    return name == _SC_NPROCESSORS_ONLN ? squeezed((int)value) : value;
}

EXPORT int get_nprocs(void)
{
    return squeezed(REAL(get_nprocs)());
}

static int squeeze_set(int failure, size_t size, cpu_set_t *cpus)
{
    int count = 0;
    for (size_t cpu = 0; !failure && cap() && cpu < size * NBBY; cpu++) {
        count += CPU_ISSET_S(cpu, size, cpus) != 0;
        if (squeezed(count) < count)
            CPU_CLR_S(cpu, size, cpus);
    }
    return failure;
}

EXPORT int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus)
{
    return squeeze_set(REAL(sched_getaffinity)(pid, size, cpus), size, cpus);
}

EXPORT int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *cpus)
{
    return squeeze_set(REAL(pthread_getaffinity_np)(thread, size, cpus), size, cpus);
}
