#include "hooks/squeeze.h"

#include "hooks/real.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

static int cap(void)
{
    static int known = -1;
    if (known < 0 && environ) {
        const char *text = secure_getenv("POOLWATCH_SQUEEZE");
        int value = 0;
        for (; text && *text >= '0' && *text <= '9' && value < CPU_SETSIZE; text++)
            value = value * 10 + (*text - '0');
        known = value;
    }
    return MAX(known, 0);
}

int squeezed(int count)
{
    return cap() ? MIN(count, cap()) : count;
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

EXPORT int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus)
{
    int failure = REAL(sched_getaffinity)(pid, size, cpus);
    int kept = 0;
    for (size_t cpu = 0; !failure && cap() && cpu < size * NBBY; cpu++)
        if (CPU_ISSET_S(cpu, size, cpus) && ++kept > cap())
            CPU_CLR_S(cpu, size, cpus);
    return failure;
}
