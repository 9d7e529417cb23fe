/* The format of audit.db. docs/audit.md describes each column. */
#pragma once

#include "db/database.h"

#define AUDIT_FILE "audit.db"
/* SQL for the present, as every time is stored. */
#define AUDIT_NOW "strftime('%Y-%m-%d %H:%M:%f', 'now')"

extern const struct database_format audit_format;
