#include "daemon/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/units.h"
#include "pool/job.h"

#define TRANSFER_TIMEOUT 300.0 /* seconds */
#define PIECE_SIZE       (256 * KIB)
#define PARTIAL          ".partial"
#define NOTICES          ".notices"

struct archive {
    struct job *job;
    char *path;
    char *partial_path; /* NULL when restoring */
    int fd;
    uint64_t bytes;
    uint64_t most;
    bool failed;
    struct error failure;
    archive_done *done;
    void *context;
};

static char *path_of(const struct daemon *daemon, int64_t session, const char *suffix)
{
    return mem_printf("%s/parked/%" PRId64 "%s", daemon->state_folder, session, suffix);
}

/* Where to describe a failure: nowhere, if it is not the first. */
static struct error *fail(struct archive *archive)
{
    bool first = !archive->failed;
    archive->failed = true;
    return first ? &archive->failure : NULL;
}

static void on_output(void *context, bool is_stderr, const char *data, size_t length)
{
    struct archive *archive = context;
    if (is_stderr || archive->failed || !archive->partial_path)
        return;
    archive->bytes += length;
    if (archive->bytes > archive->most)
        error_set(fail(archive), EFBIG, "its archive is larger than %s",
                  units_size(archive->most).text);
    else if ((errno = -file_write_all(archive->fd, data, length)))
        error_errno(fail(archive), "cannot write %s", archive->partial_path);
    if (archive->failed)
        job_cancel(archive->job);
}

static void on_report(void *context, const struct json *report)
{
    if (json_get_string(report, "error"))
        error_set(fail(context), EIO, "%s", json_get_string(report, "error"));
}

static void on_request(void *context, const struct json *request)
{
    struct archive *archive = context;
    autobuf struct buf piece = {0};
    ssize_t count = buf_read(&piece, archive->fd, PIECE_SIZE);
    if (count < 0 && (errno = (int)-count))
        error_errno(fail(archive), "cannot read %s", archive->path);
    archive->bytes += piece.length;
    job_answer(archive->job, NULL, buf_text(&piece), piece.length);
}

static void on_done(void *context, const struct job_outcome *outcome)
{
    struct archive *archive = context;
    if (outcome->sandbox_lost)
        error_set(fail(archive), EIO, "the sandbox was lost: %s", outcome->sandbox_lost);
    else if (outcome->end != JOB_EXITED || outcome->exit_code)
        error_set(fail(archive), EIO, "the guest was stopped, with exit code %d",
                  outcome->exit_code);

    mem_close_at(&archive->fd);
    if (archive->partial_path) {
        if (!archive->failed && !archive->bytes)
            unlink(archive->path);
        else if (!archive->failed && rename(archive->partial_path, archive->path) < 0)
            error_errno(fail(archive), "cannot make %s", archive->path);
        unlink(archive->partial_path);
    }
    archive->done(archive->context, archive->bytes, archive->failed ? archive->failure.text : NULL);
    free(archive->partial_path);
    free(archive->path);
    free(archive);
}

static struct archive *start(struct archive *plan, struct sandbox *sandbox, const char *operation)
{
    static const struct job_handlers handlers = {
        .output = on_output, .report = on_report, .request = on_request, .done = on_done};
    struct archive *archive = mem_alloc(sizeof *archive);
    *archive = *plan;
    if (archive->fd < 0)
        error_errno(fail(archive), "cannot open %s", archive->path);

    autojson struct json *request = json_new_object();
    json_set_string(request, "op", operation);
    struct job_limits limits = {.wall_time = TRANSFER_TIMEOUT, .output = archive->most + MIB};
    archive->job = job_start(sandbox, request, NULL, 0, &limits, &handlers, archive);
    return archive;
}

struct archive *archive_save(struct daemon *daemon, int64_t session, struct sandbox *sandbox,
                             archive_done *done, void *context)
{
    struct archive plan = {
        .path = path_of(daemon, session, ""),
        .partial_path = path_of(daemon, session, PARTIAL),
        /* Names and empty files take room in an archive, and none in a tmpfs. */
        .most = 2 * sandbox_spec(sandbox)->workspace_size + 16 * MIB,
        .done = done,
        .context = context,
    };
    autofree char *folder = paths_parent(plan.path);
    file_make_folders(folder);
    plan.fd = open(plan.partial_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return start(&plan, sandbox, "save");
}

struct archive *archive_restore(struct daemon *daemon, int64_t session, struct sandbox *sandbox,
                                archive_done *done, void *context)
{
    struct archive plan = {.path = path_of(daemon, session, ""), .done = done, .context = context};
    plan.fd = open(plan.path, O_RDONLY | O_CLOEXEC);
    return start(&plan, sandbox, "restore");
}

void archive_cancel(struct archive *archive)
{
    job_cancel(archive->job);
}

bool archive_exists(const struct daemon *daemon, int64_t session)
{
    autofree char *path = path_of(daemon, session, "");
    return file_exists(path);
}

void archive_remove(const struct daemon *daemon, int64_t session)
{
    autofree char *path = path_of(daemon, session, "");
    autofree char *partial = path_of(daemon, session, PARTIAL);
    autofree char *notices = path_of(daemon, session, NOTICES);
    unlink(path);
    unlink(partial);
    unlink(notices);
}

void archive_save_notices(const struct daemon *daemon, int64_t session, const struct strv *notices)
{
    autofree char *path = path_of(daemon, session, NOTICES);
    autofree char *folder = paths_parent(path);
    autofree char *text = strv_join(notices, "\n");
    file_make_folders(folder);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0)
        log_warning("cannot write %s, so a session will not hear of a loss", path);
}

void archive_take_notices(const struct daemon *daemon, int64_t session, struct strv *notices)
{
    autofree char *path = path_of(daemon, session, NOTICES);
    autobuf struct buf text = {0};
    if (file_read(path, 64 * KIB, &text) == 0)
        strv_split(notices, buf_text(&text), "\n");
    unlink(path);
}
