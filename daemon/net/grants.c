#include "daemon/net/grants.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "daemon/net/allowlist.h"

#define FOLDER     "network"
#define GRANTS_MAX 1000 /* of one user */

static char *path_of(const char *state_folder, uid_t uid)
{
    return mem_printf("%s/" FOLDER "/%u.json", state_folder, uid);
}

static bool is_valid(const struct json *rows)
{
    JSON_FOREACH (row, rows) {
        const char *host = json_get_string(row, "host");
        autofree char *entry = host ? allowlist_canonical(host, NULL, NULL) : NULL;
        if (!entry || !json_get_string(row, "profile"))
            return false;
    }
    return json_type(rows) == JSON_ARRAY;
}

struct json *grants_load(const char *state_folder, uid_t uid, struct error *err)
{
    autofree char *path = path_of(state_folder, uid);
    autojson struct json *rows = NULL;
    if (!file_exists(path))
        return json_new_array();
    if (json_parse_file(path, &rows, err) < 0)
        return NULL;
    if (is_valid(rows))
        return TAKE(rows);
    error_set(err, EBADMSG, "%s is not a list of allowed hosts; mend or delete it", path);
    return NULL;
}

static int save(const char *state_folder, uid_t uid, const struct json *rows, struct error *err)
{
    autofree char *folder = mem_printf("%s/" FOLDER, state_folder);
    autofree char *path = path_of(state_folder, uid);
    autofree char *partial = mem_printf("%s.partial", path);
    autofree char *text = json_text(rows);
    file_make_folders(folder);
    autoclose int fd = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && !(errno = -file_write_all(fd, text, strlen(text))) && rename(partial, path) == 0)
        return 0;
    int result = error_errno(err, "cannot write %s", path);
    unlink(partial);
    return result;
}

static bool has(const struct json *row, const char *key, const char *wanted)
{
    return !wanted || text_equal(json_get_string(row, key), wanted);
}

bool grants_match(const struct json *row, const struct grant *filter)
{
    return has(row, "host", filter->host) && has(row, "profile", filter->profile) &&
           has(row, "workspace", filter->workspace);
}

int grants_add(const char *state_folder, uid_t uid, const struct grant *grant, struct error *err)
{
    autojson struct json *rows = grants_load(state_folder, uid, err);
    if (!rows)
        return -EBADMSG;
    JSON_FOREACH (row, rows)
        if (grants_match(row, grant) && (grant->workspace || !json_get(row, "workspace")))
            return 0;
    if (json_length(rows) >= GRANTS_MAX)
        return error_set(err, ENOSPC,
                         "%d hosts are allowed already; `sandboxctl network forget` removes one",
                         GRANTS_MAX);
    struct json *row = json_append(rows, json_new_object());
    json_set_string(row, "host", grant->host);
    json_set_string(row, "profile", grant->profile);
    json_set_string(row, "workspace", grant->workspace);
    return save(state_folder, uid, rows, err);
}

int grants_forget(const char *state_folder, uid_t uid, const struct grant *filter,
                  struct error *err)
{
    autojson struct json *rows = grants_load(state_folder, uid, err);
    if (!rows)
        return -EBADMSG;
    autojson struct json *left = json_new_array();
    JSON_FOREACH (row, rows)
        if (!grants_match(row, filter))
            json_append(left, json_copy(row));
    int removed = (int)(json_length(rows) - json_length(left));
    int result = removed ? save(state_folder, uid, left, err) : 0;
    return result < 0 ? result : removed;
}
