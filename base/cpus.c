#include "base/cpus.h"

#include <sched.h>

size_t cpus_available(void)
{
    cpu_set_t allowed;
    /* It fails only where there are more cores than the set can hold. */
    return sched_getaffinity(0, sizeof allowed, &allowed) < 0 ? CPU_SETSIZE
                                                              : (size_t)CPU_COUNT(&allowed);
}
