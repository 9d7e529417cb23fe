#include "daemon/workspace/helper_answer.h"

#define AT_FAULT "its helper is at fault"

const char *helper_answer_parse(const char *text, size_t length, struct json **answer)
{
    autojson struct json *value = NULL;
    if (json_parse(text, length, &value, NULL) < 0 || json_type(value) != JSON_OBJECT)
        return AT_FAULT;
    *answer = TAKE(value);
    const struct json *error = json_get(*answer, "error");
    return error && !json_string(error) ? AT_FAULT : json_string(error);
}
