#include "client/kb/key_files.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/credentials.h"
#include "base/mem.h"

#define KEY_LENGTH_MIN   32   /* characters of base64 or hexadecimal in a row */
#define KEY_DISTANCE_MAX 256  /* bytes from a marker, past headers such as DEK-Info */
#define TOKEN_FILE_MAX   8192 /* bytes */
#define TOKEN_SPACES_MAX 2    /* in a line such as `export NAME=token` or `name = token` */

bool key_files_match_name(const char *name)
{
    static const char *const patterns[] = {
        "id_rsa*",
        "id_dsa*",
        "id_ecdsa*",
        "id_ed25519*",
        "ssh_host_*_key",
        "*.pem",
        "*.key",
        "*.p8",
        "*.p12",
        "*.pfx",
        "*.ppk",
        "*.jks",
        "*.keystore",
        "*.kdbx",
        "*.keytab",
        "*.env",
        ".env*",
        "[._]netrc",
        ".pgpass",
        "kubeconfig",
        "credentials",
        "credentials.json",
        ".git-credentials",
        "client_secret*.json",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool starts_with_key(const char *text)
{
    size_t run = 0;
    for (size_t i = 0; text[i] && i < KEY_DISTANCE_MAX && run < KEY_LENGTH_MIN; i++)
        run = isalnum((unsigned char)text[i]) || strchr("+/", text[i]) ? run + 1 : 0;
    return run == KEY_LENGTH_MIN;
}

static bool has_key_block(const char *text)
{
    static const char *const markers[] = {
        "PRIVATE KEY-----",       /* PEM and OpenSSH */
        "PRIVATE KEY ----",       /* ssh.com */
        "PRIVATE KEY BLOCK-----", /* OpenPGP */
        "Private-Lines:",         /* PuTTY */
        "AGE-SECRET-KEY-",        "BEGIN OpenVPN Static key",
    };
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        for (const char *at = text; (at = strstr(at, markers[i]));)
            if (starts_with_key(at += strlen(markers[i])))
                return true;
    return false;
}

/* A key has capitals, unlike a commit hash. */
static bool assigns_key(const char *text)
{
    text += strspn(text, " \t=:\"'`");
    bool has_capital = false;
    size_t run = 0;
    for (; isalnum((unsigned char)text[run]) || text[run] == '+' || text[run] == '/'; run++)
        has_capital |= isupper((unsigned char)text[run]) != 0;
    return run >= KEY_LENGTH_MIN && has_capital;
}

static bool has_key_setting(const char *text)
{
    static const char *const names[] = {
        "PrivateKey =",     /* WireGuard */
        "client-key-data:", /* Kubernetes */
        "aws_secret_access_key",
        "AWS_SECRET_ACCESS_KEY",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (const char *at = text; (at = strstr(at, names[i]));)
            if (assigns_key(at += strlen(names[i])))
                return true;
    return false;
}

static bool is_token_line(const char *line)
{
    const char *token = strstr(line, REDACTED);
    if (!token)
        return false;
    size_t spaces = 0;
    for (const char *at = line; at < token; at++)
        spaces += *at == ' ';
    const char *rest = token + strlen(REDACTED);
    return spaces <= TOKEN_SPACES_MAX && !rest[strspn(rest, " \t\"'")];
}

/* A note with a token in the middle of prose is not a key file. */
static bool has_only_tokens(const char *text)
{
    size_t length = strlen(text);
    autobuf struct buf redacted = {0};
    if (length > TOKEN_FILE_MAX || !credentials_redact(&redacted, text, length, false))
        return false;
    autofree char *lines = buf_take(&redacted);
    for (char *rest = lines, *line; (line = strsep(&rest, "\r\n"));)
        if (*line && !is_token_line(line))
            return false;
    return true;
}

bool key_files_match_text(const char *text)
{
    return has_key_block(text) || has_key_setting(text) || has_only_tokens(text);
}
