#include "client/diff/query.h"

#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/credentials.h"
#include "base/paths.h"
#include "base/text.h"
#include "client/diff/contents.h"
#include "client/diff/net.h"
#include "client/diff/patch.h"

#define EXCERPT_READ_MAX (16 * MIB)

struct diff {
    struct net *net;
    struct contents contents;
    struct output out;
    diff_visitor *visit;
    void *context;
    bool with_binary;
    bool as_stat;
    size_t excerpt; /* 0 for the whole patch */

    size_t written;
    size_t read;
    size_t missing;     /* paths whose content could not be had */
    size_t git_objects; /* are counted, and not named */
};

static int send_row(struct diff *diff, struct json *row)
{
    if (diff->out.result >= 0)
        diff->out.result = diff->visit(diff->context, row);
    json_free(row);
    return diff->out.result;
}

static int send_text(struct diff *diff, const char *key, const char *text)
{
    struct json *row = json_new_object();
    json_set_string(row, key, text);
    return send_row(diff, row);
}

static int send_piece(void *context, const char *data, size_t length)
{
    struct diff *diff = context;
    autobuf struct buf text = {0};
    base64_encode(&text, data, length);
    diff->written += length;
    return send_text(diff, "patch", buf_text(&text));
}

static void write_note(struct diff *diff, const char *path, const char *note)
{
    autofree char *name = patch_quote("", path);
    autobuf struct buf inert = {0};
    text_add_inert(&inert, note, strlen(note), false);
    output_printf(&diff->out, "# %s: %s\n", name, buf_text(&inert));
}

/* What a patch cannot say about the change; or NULL. */
static char *describe_rest(const struct net *net, const struct change *change)
{
    mode_t before = change->before.mode;
    mode_t after = change->after.mode;
    if (audit_changes_loses_cache(change))
        return mem_strdup("a cache was deleted, of which history keeps no copy");
    if (S_ISDIR(before) != S_ISDIR(after) && !net_has_below(net, change->path))
        return mem_printf("an empty folder was %s", S_ISDIR(after) ? "added" : "deleted");
    bool same_type = (before & S_IFMT) == (after & S_IFMT);
    bool only_execution =
        S_ISREG(after) && patch_mode(before) != patch_mode(after) && !((before ^ after) & ~0111U);
    if (same_type && before != after && !only_execution)
        return mem_printf("its mode changed from %o to %o", before & 07777, after & 07777);
    return NULL;
}

static const char *describe_doubt(const struct net *net, const struct change *change)
{
    if (net_was_edited(net, change->path))
        return "includes edits that something else made between these runs";
    if (text_equal(change->scope, SCOPE_BACKGROUND))
        return "changed between calls, while a background process was running";
    if (audit_scope_is_shared(change->scope))
        return "changed while another run was going on";
    if (text_equal(change->scope, SCOPE_RECOVERED))
        return "found after a crash, so it may include later edits";
    return NULL;
}

/* Writes the file's patch, and adds to `notes` what that does not show. */
static void write_file(struct diff *diff, const struct change *change, const char *path,
                       struct line_counts *counts, struct strv *notes)
{
    autocontent struct content before = {0};
    autocontent struct content after = {0};
    struct error why;
    if (contents_read(&diff->contents, &change->before, &before, &why) < 0 ||
        contents_read(&diff->contents, &change->after, &after, &why) < 0) {
        strv_printf(notes, "%s, but not shown: %s", audit_changes_kind(change), why.text);
        diff->missing++;
        return;
    }
    diff->read += (size_t)(change->before.size + change->after.size);
    struct patch patch = {path,
                          {patch_mode(change->before.mode), before.bytes},
                          {patch_mode(change->after.mode), after.bytes},
                          diff->with_binary};
    diff->out.as_comment =
        patch_is_refused(path, S_ISLNK(patch.before.mode) || S_ISLNK(patch.after.mode));
    patch.with_binary &= !diff->out.as_comment;
    bool differs = patch_write(&diff->out, &patch, counts);
    diff->out.as_comment = false;
    if (diff->as_stat && patch_is_binary(&patch))
        STRV_ADD(notes, "binary");
    if (!differs && !text_equal(change->before.hash, change->after.hash))
        STRV_ADD(notes, "only redacted text changed");
}

static void send_stat(struct diff *diff, const struct change *change,
                      const struct line_counts *counts, const char *note)
{
    autofree char *name = patch_quote("", change->path);
    struct json *row = json_new_object();
    json_set_string(row, "path", name);
    json_set_string(row, "kind", audit_changes_kind(change));
    json_set_int(row, "added", (int64_t)counts->added);
    json_set_int(row, "removed", (int64_t)counts->removed);
    json_set_string(row, "note", *note ? note : NULL);
    send_row(diff, row);
}

static void write_change(struct diff *diff, const struct change *change)
{
    bool has_file = patch_mode(change->before.mode) || patch_mode(change->after.mode);
    if (!diff->as_stat && text_after(change->path, ".git/objects/")) {
        diff->git_objects += has_file;
        return;
    }
    autofree char *rest = describe_rest(diff->net, change);
    if (!has_file && !rest)
        return; /* a folder that comes or goes with its files */
    autofree char *path =
        diff->excerpt ? credentials_redacted(change->path) : mem_strdup(change->path);
    autostrv struct strv notes = {0};
    struct line_counts counts = {0};
    if (has_file)
        write_file(diff, change, path, &counts, &notes);
    STRV_ADD(&notes, rest);
    STRV_ADD(&notes, describe_doubt(diff->net, change));
    autofree char *note = strv_join(&notes, "; ");
    if (diff->as_stat)
        send_stat(diff, change, &counts, note);
    else if (*note)
        write_note(diff, path, note);
}

static bool has_room(const struct diff *diff)
{
    return !diff->excerpt || (diff->written + diff->out.pending.length < diff->excerpt &&
                              diff->read < EXCERPT_READ_MAX);
}

/* The work tree comes first, and then what is only shown as comments. */
static void write_changes(struct diff *diff)
{
    size_t left = diff->net->count;
    for (int refused = 0; refused < 2; refused++) {
        for (size_t i = 0; i < diff->net->count && diff->out.result >= 0 && has_room(diff); i++) {
            if (patch_is_refused(diff->net->changes[i].path, false) != refused)
                continue;
            write_change(diff, &diff->net->changes[i]);
            left--;
        }
    }
    if (diff->git_objects)
        output_printf(&diff->out, "# .git/objects: %zu of its files changed\n", diff->git_objects);
    if (left)
        output_printf(&diff->out, "# %zu more paths changed\n", left);
    output_flush(&diff->out);
}

static void send_warnings(struct diff *diff)
{
    autofree char *partial =
        mem_printf("this is only %s; the runs also changed other folders", diff->net->folder);
    autofree char *incomplete =
        mem_printf("the diff lacks the content of %zu path%s, which it names after \"# \"",
                   diff->missing, diff->missing == 1 ? "" : "s");
    if (diff->net->has_other_folders)
        send_text(diff, "warning", partial);
    if (diff->missing && !diff->as_stat)
        send_text(diff, "warning", incomplete);
}

int diff_query(sqlite3 *db, const struct audit_filter *filter, const struct json *options,
               diff_visitor *visit, void *context, struct error *err)
{
    autonet struct net net = {0};
    int result = net_read(&net, db, filter, json_get_string(options, "cwd"), err);
    if (result < 0 || !net.count)
        return result;
    struct diff diff = {
        .net = &net,
        .visit = visit,
        .context = context,
        .with_binary = json_true(json_get(options, "binary")),
        .as_stat = json_true(json_get(options, "stat")),
        .excerpt = (size_t)json_get_int(options, "excerpt", 0),
    };
    diff.out = (struct output){diff.as_stat ? NULL : send_piece, &diff};
    diff.contents = (struct contents){.uid = filter->uid, .for_excerpt = diff.excerpt > 0};
    autofree char *state_folder = paths_parent(sqlite3_db_filename(db, "main"));
    contents_open(&diff.contents, state_folder, net.folder);
    write_changes(&diff);
    send_warnings(&diff);
    contents_close(&diff.contents);
    return diff.out.result;
}
