#include "db/kb_uri.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

#define URI_MAX 1024

static const char *fault_of_part(const char *part, size_t length)
{
    if (length == 0)
        return "has an empty part";
    if (length > NAME_MAX)
        return "has a part of over 255 bytes";
    if (length <= 2 && strspn(part, ".") == length)
        return "has . or .. as a part";
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)part[i] < ' ' || part[i] == 0x7F)
            return "has a control character";
    return NULL;
}

static int refuse(const char *uri, const char *fault, struct error *err)
{
    return error_set(err, EINVAL, "\"%.200s\" %s; a document is at kb://namespace/collection/name",
                     uri, fault);
}

int kb_uri_check_scope(const char *uri, struct error *err)
{
    const char *part = text_after(uri, KB_URI_ROOT);
    const char *fault = !part                   ? "does not start with kb://"
                        : strlen(uri) > URI_MAX ? "is over 1024 bytes long"
                                                : NULL;
    while (!fault && *part) {
        size_t length = strcspn(part, "/");
        fault = fault_of_part(part, length);
        part += length + (part[length] == '/');
    }
    return fault ? refuse(uri, fault, err) : 0;
}

int kb_uri_check_document(const char *uri, struct error *err)
{
    int result = kb_uri_check_scope(uri, err);
    return result < 0 || kb_uri_is_whole(uri) ? result : refuse(uri, "is not a whole URI", err);
}

int kb_uri_check_portable(const char *uri, struct error *err)
{
    autofree char *folder = kb_uri_folder(uri);
    if (strstr(folder, "/" KB_URI_RESERVED "/"))
        return error_set(err, EINVAL,
                         "\"%.200s\" has the part " KB_URI_RESERVED
                         ", which is reserved for exports; give it another name",
                         uri);
    return 0;
}

bool kb_uri_is_whole(const char *uri)
{
    size_t slashes = 0;
    for (uri += strlen(KB_URI_ROOT); *uri; uri++)
        slashes += *uri == '/';
    return slashes >= 2 && uri[-1] != '/';
}

char *kb_uri_folder(const char *scope)
{
    return mem_printf("%s%s", scope, scope[strlen(scope) - 1] == '/' ? "" : "/");
}
