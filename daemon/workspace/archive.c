#include "daemon/workspace/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "daemon/workspace/parked.h"
#include "daemon/workspace/parking_places.h"
#include "pool/job.h"

#define TRANSFER_TIMEOUT 300.0 /* seconds */
#define SURVEY_TIMEOUT   10.0  /* with a mounted folder, when there is nothing to transfer */
#define PIECE_SIZE       (256 * KIB)
#define SKIPPED_MAX      (2 * KIB)

struct archive {
    struct job *job;
    const struct env *env;
    unsigned place; /* where it is written */
    char *path;
    char *partial_path; /* NULL unless it is being written */
    int fd;
    uint64_t bytes;
    uint64_t most;
    bool failed;
    bool is_unwritable;
    struct buf skipped;
    bool tmp_files;
    bool home_files;
    struct error failure;
    archive_done *done;
    void *context;
};

/* Marks it as failed. Returns the error to fill in, or NULL if it had failed already. */
static struct error *fail(struct archive *archive)
{
    bool first = !archive->failed;
    archive->failed = true;
    return first ? &archive->failure : NULL;
}

static void fail_to_write(struct archive *archive, const char *path)
{
    archive->is_unwritable |= !archive->failed;
    error_errno(fail(archive), "cannot write %s", path);
}

/* The file is opened only when there is something to save, so that an empty workspace needs no
 * room. */
static int open_partial(struct archive *archive)
{
    if (archive->fd < 0 && !(errno = -parking_places_make(archive->env, archive->place)))
        archive->fd = open(archive->partial_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return archive->fd;
}

/* Gives the written file its name, unless it has failed. */
static void commit(struct archive *archive)
{
    if (close(archive->fd) < 0)
        fail_to_write(archive, archive->partial_path);
    archive->fd = -1;
    if (!archive->failed && rename(archive->partial_path, archive->path) < 0)
        fail_to_write(archive, archive->path);
    unlink(archive->partial_path);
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
    else if (open_partial(archive) < 0 || (errno = -file_write_all(archive->fd, data, length)))
        fail_to_write(archive, archive->partial_path);
    if (archive->failed)
        job_cancel(archive->job);
}

static void on_report(void *context, const struct json *report)
{
    struct archive *archive = context;
    const char *skipped = json_get_string(report, "skipped");
    if (json_get_string(report, "error"))
        error_set(fail(archive), EIO, "%s", json_get_string(report, "error"));
    if (skipped && !archive->skipped.length)
        text_add_inert(&archive->skipped, skipped,
                       utf8_floor(skipped, strlen(skipped), SKIPPED_MAX), false);
    archive->tmp_files |= json_true(json_get(report, "tmp_files"));
    archive->home_files |= json_true(json_get(report, "home_files"));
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

    if (archive->partial_path && archive->fd >= 0)
        commit(archive);
    mem_close_at(&archive->fd);
    archive->done(archive->context,
                  &(struct archive_outcome){
                      .failure = archive->failed ? archive->failure.text : NULL,
                      .is_unwritable = archive->is_unwritable,
                      .bytes = archive->bytes,
                      .skipped = archive->skipped.length ? buf_text(&archive->skipped) : NULL,
                      .tmp_files = archive->tmp_files,
                      .home_files = archive->home_files,
                  });
    buf_free(&archive->skipped);
    free(archive->partial_path);
    free(archive->path);
    free(archive);
}

static struct archive *start(struct archive *plan, struct sandbox *sandbox,
                             const struct json *request)
{
    static const struct job_handlers handlers = {
        .output = on_output, .report = on_report, .request = on_request, .done = on_done};
    struct archive *archive = mem_alloc(sizeof *archive);
    *archive = *plan;
    struct job_limits limits = {.wall_time = spec_mounts_workspace(sandbox_spec(sandbox))
                                                 ? SURVEY_TIMEOUT
                                                 : TRANSFER_TIMEOUT,
                                .output = archive->most + MIB};
    archive->job = job_start(sandbox, request, NULL, 0, &limits, &handlers, archive);
    return archive;
}

struct archive *archive_save(struct env *env, int64_t session, unsigned place,
                             struct sandbox *sandbox, archive_done *done, void *context)
{
    const struct spec *spec = sandbox_spec(sandbox);
    autofree char *folder = parking_places_path(env, place);
    struct archive plan = {
        .env = env,
        .place = place,
        .path = parked_path_in(folder, session, PARKED_ARCHIVE),
        .partial_path = parked_path_in(folder, session, PARKED_PARTIAL),
        .fd = -1,
        /* Names and attributes count against the memory limit, and not against the tmpfs. */
        .most = 2 * spec->workspace_size + spec->memory,
        .done = done,
        .context = context,
    };
    if ((errno = -parked_set_aside(env, session)))
        error_errno(fail(&plan), "cannot rename %s", plan.path);
    autojson struct json *request = json_new_object();
    json_set_string(request, "op", "save");
    json_set_bool(request, "mounted", spec_mounts_workspace(spec));
    return start(&plan, sandbox, request);
}

struct archive *archive_restore(const char *path, const char *into, struct sandbox *sandbox,
                                archive_done *done, void *context)
{
    struct archive plan = {.path = mem_strdup(path), .done = done, .context = context};
    if ((plan.fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        error_errno(fail(&plan), "cannot open %s", path);
    autojson struct json *request = json_new_object();
    json_set_string(request, "op", "restore");
    if (into)
        json_set_string(request, "into", into);
    return start(&plan, sandbox, request);
}

void archive_cancel(struct archive *archive)
{
    job_cancel(archive->job);
}
