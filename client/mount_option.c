#include "client/mount_option.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

static int add(struct strv *mounts, const char *typed, struct error *err)
{
    const char *mode = strrchr(typed, ':');
    if (text_equal(mode, ":rw"))
        return error_set(err, EINVAL,
                         "--mount is always read-only; to write there, use --workspace");
    autofree char *text = mem_copy(typed, strlen(typed) - (text_equal(mode, ":ro") ? 3 : 0));
    const char *target = strstr(text, ":/");
    autofree char *folder = mem_copy(text, target ? (size_t)(target - text) : strlen(text));
    if (!*folder || (!target && strchr(folder, ':') && !file_exists(folder)))
        return error_set(err, EINVAL,
                         "--mount takes a folder, and perhaps an absolute path for it in the "
                         "sandbox, as in ./data:/data; not \"%s\"",
                         typed);
    /* A client expands such a variable in its config. */
    autofree char *absolute =
        text_after(folder, "${") ? mem_strdup(folder) : paths_absolute(folder);
    strv_printf(mounts, "%s%s", absolute, target ? target : "");
    return 0;
}

int mount_option_list(const struct options *options, struct strv *mounts, struct error *err)
{
    JSON_FOREACH (typed, options_get_all(options, "--mount"))
        if (add(mounts, json_string(typed), err) < 0)
            return -EINVAL;
    return 0;
}

int mount_option_add_to_hello(const struct options *options, struct json *hello, struct error *err)
{
    autostrv struct strv mounts = {0};
    int result = mount_option_list(options, &mounts, err);
    if (mounts.count)
        json_set(hello, "mounts", json_new_strings(&mounts));
    return result;
}
