#include "proto/revision.h"

#include "base/text.h"

static const struct revision revisions[] = {
    {"2026-07-28", .stateless = true, .optional_id = true},
    {"2025-11-25", .optional_id = true},
    {.name = "2025-06-18"},
    {"2025-03-26", .batches = true},
    {.name = "2024-11-05"},
};

const struct revision *revision_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        if (text_equal(name, revisions[i].name))
            return &revisions[i];
    return NULL;
}

const struct revision *revision_newest(bool stateless)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(revisions) && revisions[i].stateless != stateless)
        i++;
    return &revisions[i];
}

struct json *revision_names(void)
{
    struct json *names = json_new_array();
    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        json_append(names, json_new_string(revisions[i].name));
    return names;
}

struct json *revision_own_info(void)
{
    struct json *info = json_new_object();
    json_set_string(info, "name", "sandboxd");
    json_set_string(info, "version", VERSION);
    return info;
}
