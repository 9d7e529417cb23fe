/* The way in for libFuzzer, which has the main(). FUZZ_TARGET names the target. */
#include <stdio.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"config", fuzz_config}, {"events", fuzz_events},     {"frames", fuzz_frames},
    {"guest", fuzz_guest},   {"hosts", fuzz_hosts},       {"install", fuzz_install},
    {"json", fuzz_json},     {"services", fuzz_services}, {"text", fuzz_text},
};

static fuzz_target *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (text_equal(getenv("FUZZ_TARGET"), targets[i].name))
            chosen = targets[i].run;
    if (!chosen) {
        fputs("set FUZZ_TARGET to the name of a folder in tests/fuzz/seeds\n", stderr);
        exit(2);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *terminated = mem_copy(data, size);
    chosen(terminated, size);
    return 0;
}
