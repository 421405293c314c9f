#include "pgo/match/parsed_profile.h"

uint32_t parsed_profile_add_function(struct parsed_profile *profile, uint32_t name)
{
    ARRAY_PUSH(profile->bodies, (struct parsed_body){name, .call = HASH_TABLE_NONE});
    return profile->bodies.count - 1;
}

uint32_t parsed_profile_add_inline_instance(struct parsed_profile *profile, struct parsed_record call)
{
    call.kind = RECORD_INLINED;
    ARRAY_PUSH(profile->bodies, (struct parsed_body){call.callee, .call = profile->records.count});
    ARRAY_PUSH(profile->records, call);
    return profile->bodies.count - 1;
}

void parsed_profile_deinit(struct parsed_profile *profile)
{
    string_table_deinit(&profile->names);
    free(profile->bodies.items);
    free(profile->records.items);
}

void parsed_profile_write_reply(const struct parsed_profile *profile, FILE *output)
{
    reply_write(output, &profile->header, sizeof(profile->header));
    reply_write(output, profile->bodies.items, profile->bodies.count * sizeof(*profile->bodies.items));
    reply_write(output, profile->records.items, profile->records.count * sizeof(*profile->records.items));
    ARRAY_FOR_EACH (name, profile->names)
        reply_write_string(output, *name);
}

static bool has_valid_indexes(const struct parsed_profile *profile)
{
    bool is_valid = profile->header.format <= PARSED_PPROF;
    ARRAY_FOR_EACH (body, profile->bodies)
        is_valid &= body->name < profile->names.count;
    for (size_t i = 0; is_valid && i < profile->records.count; i++) {
        const struct parsed_record *record = &profile->records.items[i];
        if (record->body >= profile->bodies.count || record->callee >= profile->names.count)
            return false;
        uint32_t call = profile->bodies.items[record->body].call;
        is_valid = call == HASH_TABLE_NONE || call < i;
    }
    return is_valid;
}

struct error *parsed_profile_read_reply(struct parsed_profile *profile, struct reply *reply)
{
    reply_read_value(reply, &profile->header, sizeof(profile->header));
    size_t count;
    const struct parsed_body *bodies = reply_read_array(reply, sizeof(*bodies), &count);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(profile->bodies, bodies[i]);
    const struct parsed_record *records = reply_read_array(reply, sizeof(*records), &count);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(profile->records, records[i]);
    while (reply->fields.count)
        string_table_intern(&profile->names, reply_read_string(reply));
    return reply_check(reply, has_valid_indexes(profile));
}
