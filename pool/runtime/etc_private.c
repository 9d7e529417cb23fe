#include "pool/runtime/etc_private.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#define TEXT_MAX (512 * KIB)

static const char *const private_names[] = {
    "ssh",      "ssl",        "pki",           "private",   "systemd", "*passw*",
    "*secret*", "*shadow*",   "*credential*",  "*.key",     "*.pem",   "*.p12",
    "*.pfx",    "*.jks",      "*keytab",       "*keystore", "*.env",   "*npmrc",
    "pip.conf", "*gitconfig", "settings*.xml", "*netrc",    "*.php",   "*.pgpass",
};

static const char *const credential_words[] = {"passw",  "passphrase", "secret",    "token",
                                               "apikey", "api_key",    "credential"};

static bool has_private_name(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(private_names); i++)
        if (fnmatch(private_names[i], strrchr(path, '/') + 1, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool has_url_with_user(const char *line)
{
    for (const char *at = line; (at = strstr(at, "://"));) {
        at += strlen("://");
        if (at[strcspn(at, "@/ \t")] == '@')
            return true;
    }
    return false;
}

/* As in `password = x`, `"token": "x"` and `<password>x`. */
static bool sets_credential(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(credential_words); i++) {
        const char *word = strcasestr(line, credential_words[i]);
        if (word && strpbrk(word, "=:>, \t"))
            return true;
    }
    return strstr(line, "PRIVATE KEY") || has_url_with_user(line);
}

/* Any other binary file could be a key store. */
static bool is_known_binary(const char *path)
{
    return paths_within(path, "/etc/terminfo") ||
           text_equal(strrchr(path, '/'), "/public_suffix_list.dat");
}

static bool may_hold_credentials(const char *path)
{
    autobuf struct buf content = {0};
    if (file_read(path, TEXT_MAX, &content) < 0)
        return true;
    if (strlen(buf_text(&content)) < content.length)
        return !is_known_binary(path);
    autofree char *text = buf_take(&content);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (line[strspn(line, " \t")] != '#' && sets_credential(line))
            return true;
    return false;
}

bool etc_private(const char *path, const struct stat *info)
{
    mode_t needed = S_ISDIR(info->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if (info->st_uid != 0 || (info->st_mode & needed) != needed || has_private_name(path))
        return true;
    if (S_ISREG(info->st_mode))
        return may_hold_credentials(path);
    return !S_ISDIR(info->st_mode) && !S_ISLNK(info->st_mode);
}
