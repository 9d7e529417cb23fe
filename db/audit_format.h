/* The format of audit.db. docs/audit.md describes each column. */
#pragma once

#include "db/database.h"

#define AUDIT_FILE "audit.db"
/* The `tool` of the probes of `sandboxctl doctor`. */
#define AUDIT_DOCTOR "doctor"
/* SQL for the form in which every time is stored, and for the present. */
#define AUDIT_TIME "'%Y-%m-%d %H:%M:%f'"
#define AUDIT_NOW  "strftime(" AUDIT_TIME ", 'now')"

extern const struct database_format audit_format;
