#include "pool/ca_bundle.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"

#define BUNDLE_MAX (4 * MIB)

static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch, Alpine */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/ssl/ca-bundle.pem",             /* openSUSE */
};

void ca_bundle_add(struct buf *out)
{
    const char *path = paths_variable("SSL_CERT_FILE");
    for (size_t i = 0; !path && i < COUNT_OF(bundles); i++)
        path = file_exists(bundles[i]) ? bundles[i] : NULL;
    autobuf struct buf bundle = {0};
    int result = path ? file_read(path, BUNDLE_MAX, &bundle) : -ENOENT;
    if (result == 0)
        buf_add(out, buf_text(&bundle), bundle.length);
    else
        log_warning("sandboxes get no CA certificates: %s: %s; set SSL_CERT_FILE to a PEM bundle",
                    path ? path : bundles[0], strerror(-result));
}
