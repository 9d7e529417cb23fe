#include "client/kb/key_files.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/mem.h"

#define KEY_LENGTH_MIN   32  /* characters of base64 or hexadecimal in a row */
#define KEY_DISTANCE_MAX 256 /* bytes from a marker, past headers such as DEK-Info */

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

bool key_files_match_text(const char *text)
{
    static const char *const markers[] = {
        "PRIVATE KEY-----",       /* PEM and OpenSSH */
        "PRIVATE KEY ----",       /* ssh.com */
        "PRIVATE KEY BLOCK-----", /* OpenPGP */
        "Private-Lines:",         /* PuTTY */
        "PrivateKey =",           /* WireGuard */
        "client-key-data:",       /* Kubernetes */
        "AGE-SECRET-KEY-",        "BEGIN OpenVPN Static key",
        "aws_secret_access_key",  "AWS_SECRET_ACCESS_KEY",
    };
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        for (const char *at = text; (at = strstr(at, markers[i]));)
            if (starts_with_key(at += strlen(markers[i])))
                return true;
    return false;
}
