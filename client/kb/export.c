#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "client/complain.h"
#include "client/kb/folders.h"
#include "client/kb/remote.h"
#include "db/kb_uri.h"

struct export
{
    const char *folder; /* NULL for stdout */
    char *base;         /* the start of a URI that the folder stands for */
    size_t exported;
    size_t failed;
};

static int create(const char *folder, const char *name, const char *text, struct error *err)
{
    autofree char *path = mem_printf("%s/%s", folder, name);
    autofree char *parent = paths_parent(path);
    file_make_folders(parent); /* if that fails, so does the next step */
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || (errno = -file_write_all(fd, text, strlen(text))))
        return error_errno(err, "cannot write %s", path);
    return 0;
}

/* The folder must be empty, so nothing is overwritten or mixed with an earlier export. */
static int prepare(const struct export *export, struct error *err)
{
    DIR *folder = opendir(export->folder);
    if (!folder && errno != ENOENT)
        return error_errno(err, "cannot export to %s", export->folder);
    size_t entries = 0;
    while (folder && entries <= 2 && readdir(folder))
        entries++;
    if (folder)
        closedir(folder);
    if (entries > 2)
        return error_set(err, EEXIST, "%s is not empty; export to a new folder", export->folder);
    return create(export->folder, FOLDERS_SCOPE, export->base, err);
}

static int write_document(const struct export *export, const struct json *document,
                          struct error *err)
{
    const char *uri = json_get_string(document, "uri");
    if (kb_uri_check_portable(uri, err) < 0)
        return -EINVAL;
    const char *name = text_after(uri, export->base);
    int result = create(export->folder, name, json_get_string(document, "content"), err);
    const struct json *metadata = json_get(document, "metadata");
    const struct json *links = json_get(document, "links");
    if (result < 0 || (!json_length(metadata) && !json_length(links)))
        return result;
    autojson struct json *about = json_new_object();
    json_set(about, "metadata", json_copy(metadata));
    json_set(about, "links", json_copy(links));
    autofree char *text = json_text(about);
    autofree char *folder = mem_printf("%s/" FOLDERS_ABOUT, export->folder);
    return create(folder, name, text, err);
}

static void put(struct export *export, const struct json *document)
{
    struct error err;
    if (!export->folder) {
        export->failed += (size_t)verb_print_json(document);
    } else if (write_document(export, document, &err) == 0) {
        export->exported++;
    } else {
        complain("%s; `sandboxctl kb export -` prints every document", err.text);
        export->failed++;
    }
}

/* The first page says whether the URI is a document or a scope. */
static int begin(struct export *export, const struct json *page, struct error *err)
{
    const char *scope = json_get_string(page, "scope");
    if (!json_length(json_get(page, "documents")) && !text_equal(scope, KB_URI_ROOT))
        return error_set(err, ENOENT,
                         "there are no documents in %s; `sandboxctl kb list` shows what there is",
                         scope);
    export->base = mem_copy(scope, (size_t)(strrchr(scope, '/') + 1 - scope));
    return export->folder ? prepare(export, err) : 0;
}

static int put_all(struct export *export, const char *scope, struct error *err)
{
    autoconnection struct connection connection = {.fd = -1};
    autofree char *after = NULL;
    for (;;) {
        autojson struct json *page = NULL;
        struct json *arguments = remote_about(scope);
        json_set_string(arguments, "after", after);
        int result = remote_ask(&connection, "export", arguments, &page, err);
        if (result == 0 && !after)
            result = begin(export, page, err);
        if (result < 0 || !json_length(json_get(page, "documents")))
            return result;
        JSON_FOREACH (document, json_get(page, "documents")) {
            put(export, document);
            mem_replace(&after, json_get_string(document, "uri"));
        }
    }
}

int folders_export(const struct options *options, const char *path, const char *scope)
{
    if (!*path)
        return verb_usage("the folder's name is empty; give a new folder, or - for JSON lines");
    struct export export = {text_equal(path, "-") ? NULL : path};
    struct error err;
    int result = put_all(&export, scope ? scope : KB_URI_ROOT, &err);
    free(export.base);
    if (result < 0)
        return verb_fail(result, &err);
    if (export.folder)
        printf(options_get(options, "--json") ? "{\"exported\":%zu,\"failed\":%zu}\n"
                                              : "%zu exported, %zu failed\n",
               export.exported, export.failed);
    return export.failed > 0;
}
