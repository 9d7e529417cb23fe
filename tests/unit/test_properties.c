/* The fuzz targets, on their seeds and on mutations of them that are the same in every run. */
#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "tests/fuzz/fuzz.h"

#define SEEDS_MAX 64

struct corpus {
    struct buf seeds[SEEDS_MAX];
    size_t count;
};

static struct buf shown; /* the input being tried */

static void show_input(int signal)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it only calls write() */
    file_write_all(STDERR_FILENO, shown.block, shown.length);
}

static void try(fuzz_target *target, const struct buf *input)
{
    buf_truncate(&shown, 0);
    buf_add_text(&shown, "the input: ");
    text_add_inert(&shown, buf_text(input), input->length, false);
    buf_add_char(&shown, '\n');
    /* Of the exact size, for AddressSanitizer. */
    autofree char *data = mem_copy(buf_text(input), input->length);
    target(data, input->length);
}

static size_t below(size_t bound)
{
    static unsigned short state[3] = {1, 2, 3};
    return (size_t)nrand48(state) % bound;
}

/* Replaces a few bytes, perhaps none, with a byte, a piece of some seed, or nothing. */
static void mutate(struct buf *input, const struct corpus *corpus)
{
    const struct buf *donor = &corpus->seeds[below(corpus->count)];
    size_t from = below(donor->length + 1);
    size_t start = below(input->length + 1);
    size_t end = start + fuzz_piece(input->length, start, below(1 + below(8)));
    autofree char *old = mem_copy(buf_text(input), input->length);
    size_t length = input->length;

    buf_truncate(input, start);
    if (below(4) == 0)
        buf_add_char(input, (char)below(256));
    else
        buf_add(input, buf_text(donor) + from,
                fuzz_piece(donor->length, from, below(1 + below(24))));
    buf_add(input, old + end, length - end);
}

static void load(struct corpus *corpus, const char *name)
{
    glob_t found;
    cr_assert_eq(chdir(SEEDS), 0);
    cr_assert_eq(chdir(name), 0);
    cr_assert_eq(glob("*", 0, NULL, &found), 0);
    cr_assert_leq(found.gl_pathc, SEEDS_MAX);
    for (; corpus->count < found.gl_pathc; corpus->count++)
        cr_assert_eq(file_read(found.gl_pathv[corpus->count], MIB, &corpus->seeds[corpus->count]),
                     0);
    globfree(&found);
}

static void search(fuzz_target *target, const char *name, size_t mutants_of_each)
{
    struct corpus corpus = {0};
    load(&corpus, name);
    signal(SIGABRT, show_input);
    for (const struct buf *seed = corpus.seeds; seed < corpus.seeds + corpus.count; seed++) {
        try(target, seed);
        for (size_t i = 0; i < mutants_of_each; i++) {
            autobuf struct buf mutant = {0};
            buf_add(&mutant, buf_text(seed), seed->length);
            for (size_t changes = 1 + below(2); changes; changes--)
                mutate(&mutant, &corpus);
            try(target, &mutant);
        }
    }
    for (size_t i = 0; i < corpus.count; i++)
        buf_free(&corpus.seeds[i]);
    fuzz_remove_folder();
}

#define PROPERTIES(name, mutants_of_each)                                                          \
    Test(properties, name)                                                                         \
    {                                                                                              \
        search(fuzz_##name, #name, mutants_of_each);                                               \
    }

PROPERTIES(config, 100)
PROPERTIES(copy, 20)
PROPERTIES(embeddings, 2)
PROPERTIES(engines, 30)
PROPERTIES(events, 500)
PROPERTIES(executor, 1)
PROPERTIES(files, 50)
PROPERTIES(forward, 50)
PROPERTIES(frames, 500)
PROPERTIES(guest, 50)
PROPERTIES(helpers, 0)
PROPERTIES(hosts, 500)
PROPERTIES(inner, 1)
PROPERTIES(output, 100)
PROPERTIES(proxy, 1)
PROPERTIES(relay, 15)
PROPERTIES(services, 300)
PROPERTIES(socket, 1)
PROPERTIES(install, 300)
PROPERTIES(json, 300)
PROPERTIES(text, 200)

static void need_openat2(void)
{
    autoclose int fd = beneath_open(AT_FDCWD, "", O_PATH);
    if (fd < 0 && errno == ENOSYS)
        cr_skip_test("rig: needs openat2(), which qemu-user may lack");
}

Test(properties, history)
{
    need_openat2();
    search(fuzz_history, "history", 1);
}

Test(properties, protect)
{
    need_openat2();
    search(fuzz_protect, "protect", 2);
}

Test(properties, mounts)
{
    need_openat2();
    search(fuzz_mounts, "mounts", 5);
}

Test(properties, worktree)
{
    need_openat2();
    search(fuzz_worktree, "worktree", 2);
}
