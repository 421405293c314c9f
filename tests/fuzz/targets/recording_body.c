/* A recording after decompression, and on into merging, every view and every export. */
#include "fuzz/harness.h"
#include "recording/codec.h"
#include "recording/merge.h"
#include "recording/schema.h"

static uint64_t mutate_value(uint64_t value, unsigned *seed)
{
    static const uint64_t edges[] = {0, 1, INT32_MAX, UINT32_MAX, INT64_MAX / 2, INT64_MAX, UINT64_MAX};
    switch (rand_r(seed) % 4) {
    case 0:
        return edges[rand_r(seed) % ARRAY_SIZE(edges)];
    case 1:
        return rand_r(seed) % 64;
    default:
        return value + rand_r(seed) % 33 - 16;
    }
}

static void change_cell(struct recording *recording, unsigned *seed)
{
    const struct schema_table *schema = &schema_tables[rand_r(seed) % SCHEMA_TABLES];
    const struct hash_table *rows = schema_table_at(recording, schema->offset);
    size_t columns = 1;
    while (schema->columns[columns].name)
        columns++;
    if (!rows->count)
        return;
    const struct schema_column *column = &schema->columns[rand_r(seed) % columns];
    void *row = hash_table_at(rows, rand_r(seed) % rows->count);
    schema_set(column, row, mutate_value(schema_get(column, row), seed));
}

/* Changed bytes seldom get past the decoder, so most changes are made to one cell. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed)
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    AUTO_ERROR struct error *error = recording_decode(&recording, data, size);
    if (error || seed % 4 == 0)
        return LLVMFuzzerMutate(data, size, limit);
    change_cell(&recording, &seed);
    AUTO_FREE struct bytes body = recording_encode(&recording);
    if (body.size > limit)
        return size;
    memcpy(data, body.data, body.size);
    return body.size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(recording_deinit) struct recording recording, sum;
    recording_init(&recording);
    recording_init(&sum);
    AUTO_ERROR struct error *error = recording_decode(&recording, data, size);
    if (error)
        return 0;
    recording_merge(&sum, &recording, NULL);
    recording_merge(&sum, &recording, NULL);
    uint32_t choice = harness_choice(data, size);
    harness_use(choice >> 31 ? &sum : &recording, "outer", choice);
    return 0;
}
