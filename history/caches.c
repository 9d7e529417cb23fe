#include "history/caches.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "base/text.h"
#include "folder/beneath.h"
#include "history/content_hash.h"
#include "history/exclusions.h"

/* A path that no longer holds the cache that it did. */
struct departure {
    char *path;
    struct baseline_entry cache;
    struct baseline_entry successor;
};

/* A folder that may be such a cache. */
struct candidate {
    char *path;
    bool was_covered;
    struct baseline_entry entry;
};

struct caches {
    struct baseline *baseline;
    caches_found *found;
    void *context;
    struct departure *departures;
    size_t departure_count;
    struct candidate *candidates;
    size_t candidate_count;
};

static const struct baseline_entry nothing;

/* Returns the array, with room for one more. It doubles whenever its count is a power of two. */
static void *make_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : mem_resize(items, count ? 2 * count : 1, size);
}

bool caches_is_cache(const struct file_version *version)
{
    return S_ISDIR(version->mode) && *version->hash;
}

void caches_identify(int root, const char *path, char hash[CONTENT_HASH_SIZE])
{
    struct stat info;
    *hash = '\0';
    if (!beneath_stat(root, path, &info) || !S_ISDIR(info.st_mode))
        return;
    autofree char *identity = beneath_identity(root, path);
    autofree char *text = identity ? TAKE(identity) : mem_printf("%ju", (uintmax_t)info.st_ino);
    content_hash(text, strlen(text), hash);
}

static void add_candidate(struct caches *caches, const char *path, struct candidate candidate)
{
    candidate.path = mem_strdup(path);
    caches->candidates = make_room(caches->candidates, caches->candidate_count, sizeof candidate);
    caches->candidates[caches->candidate_count++] = candidate;
}

void caches_examine(struct caches *caches, int root, const char *path,
                    const struct baseline_entry *before, struct baseline_entry *after)
{
    struct candidate candidate = {
        .was_covered = S_ISDIR(before->version.mode) && !caches_is_cache(&before->version),
        .entry = *after,
    };
    char *hash = candidate.entry.version.hash;
    caches_identify(root, path, hash);
    bool has_stayed = caches_is_cache(&before->version) && text_equal(hash, before->version.hash);
    if (has_stayed || (!candidate.was_covered && exclusions_is_cache(root, path)))
        *after = candidate.entry;
    if (!has_stayed)
        add_candidate(caches, path, candidate);
}

static int report(const struct caches *caches, const char *path,
                  const struct baseline_entry *before, const struct baseline_entry *after,
                  struct error *err)
{
    return before->version.mode || after->version.mode
               ? caches->found(caches->context, path, before, after, err)
               : 0;
}

int caches_take_change(struct caches *caches, const char *path, const struct baseline_entry *before,
                       const struct baseline_entry *after, struct error *err)
{
    bool is_cache = caches_is_cache(&after->version);
    const struct baseline_entry *successor = is_cache && !*after->moved_in ? &nothing : after;
    if (!caches_is_cache(&before->version))
        return report(caches, path, before, successor, err);
    if (is_cache && text_equal(before->version.hash, after->version.hash))
        return 0;
    struct departure departure = {mem_strdup(path), *before, *successor};
    caches->departures = make_room(caches->departures, caches->departure_count, sizeof departure);
    caches->departures[caches->departure_count++] = departure;
    return 0;
}

/* The cache has replaced a covered folder. Even the files that look the same have to be on record,
 * since they leave with the cache in an undo. */
static int report_contents(const struct caches *caches, const char *folder, struct error *err)
{
    autostrv struct strv paths = {0};
    int result = baseline_list(caches->baseline, folder, &paths, err);
    STRV_FOREACH (path, &paths) {
        struct baseline_entry entry;
        if (result == 0 && (result = baseline_get(caches->baseline, path, &entry, err)) == 0 &&
            !caches_is_cache(&entry.version))
            result = report(caches, path, &entry, &entry, err);
    }
    return result;
}

static int report_arrival(const struct caches *caches, const struct candidate *arrival,
                          struct error *err)
{
    struct baseline_entry now;
    int result = baseline_get(caches->baseline, arrival->path, &now, err);
    if (result == 0)
        result = report(caches, arrival->path, caches_is_cache(&now.version) ? &nothing : &now,
                        &arrival->entry, err);
    return result == 0 && arrival->was_covered ? report_contents(caches, arrival->path, err)
                                               : result;
}

static int compare_candidates(const void *a, const void *b)
{
    return strcmp(((const struct candidate *)a)->entry.version.hash,
                  ((const struct candidate *)b)->entry.version.hash);
}

static const struct candidate *find_arrival(const struct caches *caches,
                                            const struct departure *departure)
{
    struct candidate key = {.entry = departure->cache};
    return caches->candidates ? bsearch(&key, caches->candidates, caches->candidate_count,
                                        sizeof key, compare_candidates)
                              : NULL;
}

static void sort_candidates(struct caches *caches)
{
    if (caches->departure_count && caches->candidates)
        qsort(caches->candidates, caches->candidate_count, sizeof(struct candidate),
              compare_candidates);
}

static int compare_inodes(const void *a, const void *b)
{
    int64_t left = ((const struct baseline_entry *)a)->inode;
    int64_t right = ((const struct baseline_entry *)b)->inode;
    return (left > right) - (left < right);
}

/* `wanted` is a search tree of baseline entries. The depth is bounded by PATH_MAX. */
static void search_folder(struct caches *caches, void *const *wanted, int root,
                          const char *path) /* NOLINT(misc-no-recursion) */
{
    autoclose int folder = beneath_open(root, path, O_PATH | O_DIRECTORY);
    struct stat info;
    if (folder < 0 || fstat(folder, &info) < 0)
        return;
    struct baseline_entry **match =
        tfind(&(struct baseline_entry){.inode = (int64_t)info.st_ino}, wanted, compare_inodes);
    char hash[CONTENT_HASH_SIZE] = "";
    if (match)
        caches_identify(root, path, hash);
    if (match && text_equal(hash, (*match)->version.hash))
        add_candidate(caches, path, (struct candidate){.entry = **match});

    DIR *listing = beneath_list(folder, "");
    int mode = listing ? -1 : beneath_unlock(folder);
    if (mode >= 0)
        listing = beneath_list(folder, "");
    for (const struct dirent *entry; listing && (entry = beneath_next(listing));) {
        autofree char *child = beneath_join(path, entry->d_name);
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            search_folder(caches, wanted, root, child);
    }
    if (listing)
        closedir(listing);
    beneath_relock(folder, mode);
}

static void keep_item(void *item)
{
}

int caches_search(struct caches *caches, int root, struct error *err)
{
    sort_candidates(caches);
    void *wanted = NULL;
    for (size_t i = 0; i < caches->departure_count; i++)
        if (!find_arrival(caches, &caches->departures[i]) &&
            !tsearch(&caches->departures[i].cache, &wanted, compare_inodes))
            abort();
    autostrv struct strv paths = {0};
    int result = wanted ? baseline_list_caches(caches->baseline, &paths, err) : 0;
    STRV_FOREACH (path, &paths)
        search_folder(caches, &wanted, root, path);
    tdestroy(wanted, keep_item);
    return result;
}

/* Departures come first, since another cache may have arrived at the same path. */
int caches_report(struct caches *caches, struct error *err)
{
    sort_candidates(caches);
    int result = 0;
    for (size_t i = 0; i < caches->departure_count && result == 0; i++) {
        const struct departure *departure = &caches->departures[i];
        struct baseline_entry before = departure->cache;
        if (!find_arrival(caches, departure))
            memcpy(before.version.hash, HASH_OF_LOST_CACHE, sizeof HASH_OF_LOST_CACHE);
        result = report(caches, departure->path, &before, &departure->successor, err);
    }
    for (size_t i = 0; i < caches->departure_count && result == 0; i++) {
        const struct candidate *arrival = find_arrival(caches, &caches->departures[i]);
        result = arrival ? report_arrival(caches, arrival, err) : 0;
    }
    return result;
}

struct caches *caches_new(struct baseline *baseline, caches_found *found, void *context)
{
    struct caches *caches = mem_alloc(sizeof *caches);
    *caches = (struct caches){baseline, found, context};
    return caches;
}

void caches_free(struct caches *caches)
{
    for (size_t i = 0; i < caches->departure_count; i++)
        free(caches->departures[i].path);
    for (size_t i = 0; i < caches->candidate_count; i++)
        free(caches->candidates[i].path);
    free(caches->departures);
    free(caches->candidates);
    free(caches);
}
