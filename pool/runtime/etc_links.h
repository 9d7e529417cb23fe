/* Finds what programs under /usr reach in /etc by symbolic links, as Debian packages them.
 *
 * Reading all of /usr would take seconds. But a program's folder is named after its folder in /etc
 * (/usr/share/maven and /etc/maven), so only such folders are read, and only their links into that
 * folder of /etc count. */
#pragma once

#include "base/strv.h"

/* Appends the links' targets. */
void etc_links_find(struct strv *targets);
