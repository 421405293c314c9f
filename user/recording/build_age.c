/* Implements recording_compare_build_ages(). */
#include "recording/binary_globs.h"
#include "util/clock.h"

/* 2011-01-01. Reproducible images give their files a constant mtime: a date in 1970, 1980, 2000 or 2010. */
#define MIN_REAL_MTIME (1293840000 * SECOND)

/* The midpoint weighs both ends, so that a rollout of hours outweighs hosts that start or stop minutes apart. */
static uint64_t get_seen_midpoint(const struct recording_binary *binary)
{
    return binary->first_seen / 2 + binary->last_seen / 2;
}

/* An mtime precedes every time at which its build was seen, so the builds of one name must all use the same kind. */
static uint64_t estimate_build_time(const struct recording *recording, const struct recording_binary *binary)
{
    HASH_TABLE_FOR_EACH (struct recording_binary, other, recording->binaries)
        if (other->kind == binary->kind && other->mtime < MIN_REAL_MTIME &&
            binary_globs_is_same_program(recording_get_string(recording, other->name),
                                         recording_get_string(recording, binary->name)))
            return get_seen_midpoint(binary);
    return binary->mtime;
}

int recording_compare_build_ages(const struct recording *recording, uint32_t left_index, uint32_t right_index)
{
    const struct recording_binary *left = recording_get_binary(recording, left_index);
    const struct recording_binary *right = recording_get_binary(recording, right_index);
    return COMPARE(estimate_build_time(recording, left), estimate_build_time(recording, right))
        ?: COMPARE(get_seen_midpoint(left), get_seen_midpoint(right))
        ?: COMPARE(left->first_seen, right->first_seen)
        ?: COMPARE(left->mtime, right->mtime)
        ?: strcmp(recording_get_string(recording, left->build_id), recording_get_string(recording, right->build_id))
        ?: strcmp(recording_get_string(recording, left->code_hash), recording_get_string(recording, right->code_hash))
        ?: COMPARE(left->kind, right->kind);
}
