/* Building and reading JSON with json-c. */
#pragma once

#include <json-c/json.h>

#include "util/memory.h"

static inline void json_release(json_object **object)
{
    json_object_put(*object);
}

#define AUTO_JSON CLEANUP(json_release)

/* JSON must be valid UTF-8, which names from processes need not be. NULL gives null. */
void json_add_string(json_object *object, const char *key, const char *text);
void json_add_count(json_object *object, const char *key, uint64_t count);
void json_add_real(json_object *object, const char *key, double value);
void json_add_flag(json_object *object, const char *key, bool flag);

/* Transfers the ownership of `member` to `object`, and returns `member`. */
json_object *json_add_member(json_object *object, const char *key, json_object *member);

/* Returns the new, empty object. */
json_object *json_append_object(json_object *array);

/* The getters accept any `object`, and return "", 0 or NULL for a `key` that is missing or has another type. */
const char *json_get_string(const json_object *object, const char *key);
size_t json_get_length(const json_object *object, const char *key);
json_object *json_get_item(const json_object *object, const char *key, size_t index);

/* Formats `object` with indentation. The result belongs to `object`. */
const char *json_format(json_object *object);
