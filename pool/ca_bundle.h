/* The certificate authorities that the host trusts, for sandboxes that have network access. */
#pragma once

#include "base/buf.h"

/* Appends them as PEM. It is $SSL_CERT_FILE if that is set, and may be nothing. */
void ca_bundle_add(struct buf *out);
