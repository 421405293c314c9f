#include "util/json.h"

#include "util/text/text.h"

void json_add_string(json_object *object, const char *key, const char *text)
{
    AUTO_FREE char *printable = text ? text_make_printable(text) : NULL;
    json_object_object_add(object, key, printable ? json_object_new_string(printable) : NULL);
}

void json_add_count(json_object *object, const char *key, uint64_t count)
{
    json_object_object_add(object, key, json_object_new_uint64(count));
}

void json_add_real(json_object *object, const char *key, double value)
{
    AUTO_FREE char *text = string_format("%.3f", value);
    json_object_object_add(object, key, json_object_new_double_s(value, text));
}

void json_add_flag(json_object *object, const char *key, bool flag)
{
    json_object_object_add(object, key, json_object_new_boolean(flag));
}

json_object *json_add_member(json_object *object, const char *key, json_object *member)
{
    json_object_object_add(object, key, member);
    return member;
}

json_object *json_append_object(json_object *array)
{
    json_object *object = json_object_new_object();
    json_object_array_add(array, object);
    return object;
}

const char *json_get_string(const json_object *object, const char *key)
{
    json_object *member = json_object_object_get(object, key);
    return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : "";
}

size_t json_get_length(const json_object *object, const char *key)
{
    const json_object *member = json_object_object_get(object, key);
    return json_object_is_type(member, json_type_array) ? json_object_array_length(member) : 0;
}

json_object *json_get_item(const json_object *object, const char *key, size_t index)
{
    return index < json_get_length(object, key) ? json_object_array_get_idx(json_object_object_get(object, key), index)
                                                : NULL;
}

const char *json_format(json_object *object)
{
    return json_object_to_json_string_ext(object, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                      JSON_C_TO_STRING_NOSLASHESCAPE);
}
