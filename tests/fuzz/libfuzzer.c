/* The way in for libFuzzer, which has the main(). FUZZ_TARGET names the target. */
#include <stdio.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define ROW(name) {#name, fuzz_##name},

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {FUZZ_TARGETS(ROW)};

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
    atexit(fuzz_remove_folder);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *terminated = mem_copy(data, size);
    chosen(terminated, size);
    return 0;
}
