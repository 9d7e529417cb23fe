#include "client/diff/contents.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/credentials.h"
#include "base/units.h"

#define EXCERPT_FILE_MAX MIB

void contents_open(struct contents *contents, const char *state_folder, const char *folder)
{
    struct stat info;
    contents->folder_uid = contents->uid && stat(folder, &info) == 0 ? (int64_t)info.st_uid : -1;
    contents->store = store_open(state_folder, folder, DATABASE_READ, &contents->failure);
}

void contents_close(struct contents *contents)
{
    store_close(TAKE(contents->store));
}

/* History can hold files that a sandbox could delete but not read. Its code has the rights of the
 * folder's owner. */
static bool may_see(const struct contents *contents, const struct file_version *version)
{
    return !contents->uid || version->uid == *contents->uid || version->uid == contents->folder_uid;
}

static int map(int fd, struct content *content, struct error *why)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return error_errno(why, "its content cannot be read");
    if (!info.st_size)
        return 0;
    const char *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return error_errno(why, "its content cannot be read");
    content->mapped = (size_t)info.st_size;
    content->bytes = (struct span){bytes, bytes + content->mapped};
    return 0;
}

static void unmap(struct content *content)
{
    if (content->mapped)
        munmap((char *)content->bytes.start, content->mapped);
    content->mapped = 0;
}

/* The whole file is redacted, since a hunk can show a secret without the line that marks it. */
static void redact(struct content *content)
{
    struct buf *text = &content->redacted;
    if (memchr(content->bytes.start, '\0', content->mapped))
        return; /* an excerpt does not show binary files */
    credentials_redact(text, content->bytes.start, content->mapped, false);
    unmap(content);
    content->bytes = (struct span){buf_text(text), buf_text(text) + text->length};
}

int contents_read(const struct contents *contents, const struct file_version *version,
                  struct content *content, struct error *why)
{
    content->bytes.start = content->bytes.end = "";
    if (!version->mode || S_ISDIR(version->mode))
        return 0;
    if (!may_see(contents, version))
        return error_set(why, EACCES, "it is another user's");
    if (!*version->hash)
        return error_set(why, ENOENT, "its %s were not stored: too large, or unreadable",
                         units_size((uint64_t)version->size).text);
    if (contents->for_excerpt && version->size > (int64_t)EXCERPT_FILE_MAX)
        return error_set(why, EFBIG, "it is too large for a report");
    if (!contents->store)
        return error_set(why, ENOENT, "history cannot be read: %s", contents->failure.text);
    autoclose int fd = store_read(contents->store, version->hash, why);
    if (fd < 0)
        return fd == -ENOENT ? error_set(why, ENOENT, "history has dropped its content") : fd;
    int result = map(fd, content, why);
    if (result == 0 && contents->for_excerpt)
        redact(content);
    return result;
}

void content_free(struct content *content)
{
    unmap(content);
    buf_free(&content->redacted);
}
