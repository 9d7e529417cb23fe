#include "daemon/config/host_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>

#include "base/text.h"
#include "daemon/config/host_folder.h"
#include "folder/survey.h"
#include "pool/mounts.h"

/* Whether mounts_parse() would read the entry back as these two paths. */
static bool is_unambiguous(const char *entry, const char *source, const char *target)
{
    autofree char *parsed_source = NULL;
    autofree char *parsed_target = NULL;
    mounts_parse(entry, &parsed_source, &parsed_target);
    return text_equal(source, parsed_source) && text_equal(target, parsed_target);
}

/* `tried` finds now what would otherwise fail the sandbox's start, such as a reserved target. */
static int add(struct json *allowed, struct mounts *tried, const char *source, const char *target,
               struct error *err)
{
    autofree char *entry = mem_printf("%s:%s", source, target);
    if (!is_unambiguous(entry, source, target))
        return error_set(err, EINVAL,
                         "cannot mount %s: a colon in it could be taken for a separator", entry);
    json_append(allowed, json_new_string(entry));
    return mounts_add(tried, &(struct pool_env){0}, source, target, err);
}

/* Only the workspace can have paths covered, so a mount that would show a hidden one is refused. */
static int check_hidden(char *source, const struct json *hide, struct error *err)
{
    if (!json_length(hide))
        return 0;
    autoclose int root = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    FTS *walk = root < 0 ? NULL
                         : fts_open((char *[]){source, NULL},
                                    FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!walk)
        return error_errno(err, "cannot list %s", source);
    const struct survey_rules rules = {.root = root, .folder = source, .hide = hide};
    autosurvey struct survey survey = {0};
    for (const FTSENT *entry; !survey.hidden.count && (entry = fts_read(walk));)
        if (entry->fts_level > 0 && survey_is_candidate(&rules, entry->fts_name))
            survey_add(&survey, &rules, entry->fts_path + strlen(source) + 1);
    fts_close(walk);
    if (!survey.hidden.count)
        return 0;
    return error_set(err, EPERM,
                     "cannot mount %s: it would show %s, which the profile's \"hide\" covers; "
                     "mount a folder without it, or use --workspace, which hides it",
                     source, survey.hidden.items[0]);
}

struct json *host_mounts_allow(const struct client_hello *hello, const struct json *roots,
                               const struct json *hide, const struct identity *peer,
                               const struct strv *secrets, struct error *err)
{
    autojson struct json *allowed = json_new_array();
    CLEANUP(mounts_free) struct mounts tried = {0};
    JSON_FOREACH (entry, hello->mounts) {
        if (!json_is_text(entry) || json_string(entry)[0] != '/') {
            error_set(err, EINVAL, "a mount must start with an absolute path");
            return NULL;
        }
        autofree char *asked = NULL;
        autofree char *target = NULL;
        mounts_parse(json_string(entry), &asked, &target);
        autofree char *source = host_folder_allow_mount(asked, roots, peer, secrets, err);
        if (!source || add(allowed, &tried, source, target, err) < 0 ||
            check_hidden(source, hide, err) < 0)
            return NULL;
    }
    return TAKE(allowed);
}
