/* Changes on their way from a store to the audit. They are added in the transaction that updates
 * the baseline, so neither a crash nor a locked audit loses one. The caller holds the store's lock.
 */
#pragma once

#include "folder/progress.h"
#include "history/store.h"

struct outbox;

struct outbox *outbox_new(struct store *store, const char *state_folder, const char *folder);
void outbox_free(struct outbox *outbox);
int outbox_add(struct outbox *outbox, const struct change *change, struct error *err);
/* Moves all that waits to the audit, and marks there the changes whose contents were dropped. */
int outbox_send(struct outbox *outbox, struct progress *progress, struct error *err);
/* Marks all of the folder's changes as not restorable. It needs no store. */
int outbox_report_deletion(const char *state_folder, const char *folder, struct error *err);
/* As audit_changes_net(), for one run. */
int outbox_read_sent(struct outbox *outbox, int64_t run, change_visitor *visit, void *context,
                     struct error *err);
