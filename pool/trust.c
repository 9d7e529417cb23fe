#include "pool/trust.h"

#include "base/file.h"
#include "base/paths.h"

#define BUNDLE_MAX (4 * MIB)

static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch, Alpine */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/ssl/ca-bundle.pem",             /* openSUSE */
};

void trust_add_bundle(struct buf *out)
{
    const char *path = paths_variable("SSL_CERT_FILE");
    for (size_t i = 0; !path && i < COUNT_OF(bundles); i++)
        path = file_exists(bundles[i]) ? bundles[i] : NULL;
    autobuf struct buf bundle = {0};
    if (path && file_read(path, BUNDLE_MAX, &bundle) == 0)
        buf_add(out, buf_text(&bundle), bundle.length);
}
