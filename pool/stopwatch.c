#include "pool/stopwatch.h"

#include "base/clock.h"

void stopwatch_start(struct stopwatch *watch, const struct sandbox *sandbox)
{
    *watch = (struct stopwatch){
        .sandbox = sandbox, .time = clock_now(), .paused = sandbox_paused_time(sandbox), .cpu = -1};
}

double stopwatch_read(struct stopwatch *watch, bool alone)
{
    double now = clock_now();
    double paused = sandbox_paused_time(watch->sandbox);
    double cpu = alone ? sandbox_counters(watch->sandbox).cpu : -1;

    double passed = now - watch->time;
    double waited = watch->holds && !watch->active ? passed : paused - watch->paused;
    double computed = cpu < 0 || watch->cpu < 0 ? 0 : cpu - watch->cpu;
    double ran = computed > passed - waited ? computed : passed - waited;
    watch->counted += ran < passed ? ran : passed;

    watch->time = now;
    watch->paused = paused;
    watch->cpu = cpu;
    return watch->counted;
}
