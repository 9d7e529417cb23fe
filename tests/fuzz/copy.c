/* What a guest sends for `sandboxctl cp`, as it is made into files on the host. The target exists
 * already, with links of the user's that lead out of it. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "client/copy/receive.h"
#include "tests/fuzz/fuzz.h"

#define FILE_MAX (2 * MIB) /* a size in the input reserves that much room */

static int is_child(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

/* It climbs only at its start, where no link can have misled it, and not past the copy's top. */
static void check_link(const char *target, unsigned depth)
{
    autostrv struct strv parts = {0};
    strv_split(&parts, target, "/");
    unsigned ups = 0;
    unsigned names = 0;
    STRV_FOREACH (part, &parts) {
        ups += text_equal(part, "..");
        names += !text_equal(part, "..") && !text_equal(part, ".");
        HOLDS(!text_equal(part, "..") || !names);
    }
    HOLDS(*target != '/' && ups < depth);
}

/* `depth` is 0 for the top of the copy. */
static void describe(int parent, const char *name, unsigned depth, struct buf *out)
{
    struct stat info;
    HOLDS(fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0);
    HOLDS(!(info.st_mode & (S_ISUID | S_ISGID | S_ISVTX)));
    buf_printf(out, "%u %s %o\n", depth, name, info.st_mode);
    if (S_ISLNK(info.st_mode)) {
        char target[PATH_MAX] = "";
        HOLDS(readlinkat(parent, name, target, sizeof target - 1) > 0);
        if (depth != 1 || !text_after(name, "exit") || !text_after(target, "../beside"))
            check_link(target, depth);
        buf_add_text(out, target);
        return;
    }
    HOLDS(S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));
    HOLDS(fchmodat(parent, name, 0700, 0) == 0);
    autoclose int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (S_ISREG(info.st_mode)) {
        HOLDS(buf_read(out, fd, (size_t)info.st_size + 1) == info.st_size);
        return;
    }
    autofree struct dirent **children = NULL;
    int count = scandirat(fd, ".", &children, is_child, alphasort);
    for (int i = 0; i < count; i++) {
        describe(fd, children[i]->d_name, depth + 1, out);
        free(children[i]);
    }
}

static int make_scene(bool target_exists)
{
    fuzz_empty_folder();
    fuzz_put_file("beside/file", "mine", strlen("mine"));
    int top = open(fuzz_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    HOLDS(!target_exists ||
          (mkdirat(top, "target", 0700) == 0 && symlinkat("../beside", top, "target/exit") == 0 &&
           symlinkat("../beside/file", top, "target/exit-file") == 0));
    return top;
}

static void receive(const char *data, size_t size, size_t piece, bool target_exists,
                    struct buf *transcript)
{
    autoclose int top = make_scene(target_exists);
    autobuf struct buf stream = {0};
    fuzz_add_blocks(&stream, data, size, piece);
    autoconnection struct connection connection = {
        .fd = file_in_memory(buf_text(&stream), stream.length),
        .lines = {.limit = MIB, .has_blocks = true},
    };
    autochannel struct channel channel = {.connection = &connection};
    autofree char *path = mem_printf("%s/target", fuzz_folder());
    struct error err = {""};
    int result = receive_path(&channel, path, &err);
    result = result < 0 ? result : channel_finish(&channel, &err);
    HOLDS(result == 0 || *err.text);

    buf_printf(transcript, "%d %u\n", result < 0, channel.left_out);
    if (faccessat(top, "target", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        describe(top, "target", 0, transcript);
    HOLDS(fuzz_mentions(data, size, "sandboxd") ||
          !fuzz_mentions(buf_text(transcript), transcript->length, ".sandboxd-"));

    /* Nothing else was changed or made, so this leaves the folder empty. */
    autobuf struct buf mine = {0};
    autofree char *file = mem_printf("%s/beside/file", fuzz_folder());
    struct stat info;
    HOLDS(file_read(file, KIB, &mine) == 0 && text_equal(buf_text(&mine), "mine"));
    HOLDS(lstat(file, &info) == 0 && info.st_mode == (S_IFREG | 0600) && unlink(file) == 0);
    HOLDS(unlinkat(top, "beside", AT_REMOVEDIR) == 0);
    autofree struct dirent **left = NULL;
    int count = scandirat(top, ".", &left, is_child, NULL);
    HOLDS(count == 0 || (count == 1 && text_equal(left[0]->d_name, "target")));
    if (count)
        free(left[0]);
}

static void receive_into_folder(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    receive(data, size, piece, true, transcript);
}

void fuzz_copy(const char *data, size_t size)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    HOLDS(setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_MAX, usual.rlim_max}) == 0);
    fuzz_catch_printing();
    autobuf struct buf transcript = {0};
    receive(data, size, size, false, &transcript);
    fuzz_check_pieces(receive_into_folder, data, size);
    fuzz_check_printing();
    setrlimit(RLIMIT_FSIZE, &usual);
}
