#include "recording/codec.h"

#include <sys/param.h>

#include "recording.pb-c.h"
#include "recording/schema.h"

enum {
    HEADER_BUDGET = 1 << 20, /* For the names and headers of an unpacked message's tables and columns. */
    VARINT_SIZE_LIMIT = 10,
    BLOCK_ROW_COUNT = 256, /* The rows that stay in the cache while each of their columns is decoded. */
    PROVENANCE_TAG = 6 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    VALUES_PER_CHUNK_RANGE = sizeof(struct chunk_range) / sizeof(uint64_t),
};

/* The protobuf structures of one table, which point into each other. */
struct encoded_table {
    Stored__Table table;
    Stored__Column columns[SCHEMA_COLUMN_LIMIT];
    Stored__Column *pointers[SCHEMA_COLUMN_LIMIT];
};

static ProtobufCBinaryData encode_column(const struct schema_column *column, const struct hash_table *rows)
{
    ARRAY(uint8_t) steps = {0};
    uint64_t previous = 0;
    for (size_t row = 0; row < rows->count; row++) {
        uint64_t value = schema_get(column, hash_table_at(rows, row)), step = value - previous;
        uint64_t zigzag = step << 1 ^ -(step >> 63);
        ARRAY_RESERVE(steps, steps.count + VARINT_SIZE_LIMIT);
        for (; zigzag >= 0x80; zigzag >>= 7)
            steps.items[steps.count++] = zigzag | 0x80;
        steps.items[steps.count++] = zigzag;
        previous = value;
    }
    return (ProtobufCBinaryData){steps.count, steps.items};
}

static void encode_table(struct encoded_table *encoded, const struct schema_table *schema,
                         const struct hash_table *rows)
{
    stored__table__init(&encoded->table);
    encoded->table.name = (char *)schema->name;
    encoded->table.columns = encoded->pointers;
    for (size_t i = 0; schema->columns[i].name; i++) {
        Stored__Column *column = encoded->pointers[encoded->table.n_columns++] = &encoded->columns[i];
        stored__column__init(column);
        column->name = (char *)schema->columns[i].name;
        column->steps = encode_column(&schema->columns[i], rows);
    }
}

static ProtobufCBinaryData encode_strings(const struct string_table *strings)
{
    size_t size = 0;
    ARRAY_FOR_EACH (text, *strings)
        size += strlen(*text) + 1;
    char *joined = xmalloc(size), *end = joined;
    ARRAY_FOR_EACH (text, *strings)
        end = stpcpy(end, *text) + 1;
    return (ProtobufCBinaryData){size, (uint8_t *)joined};
}

struct bytes recording_encode(const struct recording *recording)
{
    struct encoded_table tables[SCHEMA_TABLES];
    Stored__Table *pointers[SCHEMA_TABLES];
    for (size_t i = 0; i < SCHEMA_TABLES; i++) {
        encode_table(&tables[i], &schema_tables[i], schema_table_at(recording, schema_tables[i].offset));
        pointers[i] = &tables[i].table;
    }
    /* Concatenated protobuf messages are one message. The head comes first, so that it can be read alone. */
    Stored__Recording head = STORED__RECORDING__INIT, message = STORED__RECORDING__INIT;
    head.start_time = recording->start_time;
    head.end_time = recording->end_time;
    head.duration = recording->duration;
    head.provenance = (uint64_t *)recording->provenance.items;
    head.n_provenance = recording->provenance.count * VALUES_PER_CHUNK_RANGE;
    message.strings = encode_strings(&recording->strings);
    message.n_tables = SCHEMA_TABLES;
    message.tables = pointers;

    struct bytes encoded = {
        xmalloc(stored__recording__get_packed_size(&head) + stored__recording__get_packed_size(&message)), 0};
    encoded.size = stored__recording__pack(&head, (uint8_t *)encoded.data);
    encoded.size += stored__recording__pack(&message, (uint8_t *)encoded.data + encoded.size);

    free(message.strings.data);
    for (size_t i = 0; i < SCHEMA_TABLES; i++)
        for (size_t column = 0; column < tables[i].table.n_columns; column++)
            free(tables[i].columns[column].steps.data);
    return encoded;
}

static struct error *decode_strings(struct recording *recording, ProtobufCBinaryData joined)
{
    if (!joined.len || joined.data[joined.len - 1])
        return error_create("the string table is not NUL-terminated");
    const char *text = (const char *)joined.data, *end = text + joined.len;
    for (uint32_t index = 0; text < end; text += strlen(text) + 1, index++)
        if (recording_intern(recording, text) != index)
            return error_create("string %u is a duplicate", index);
    return NULL;
}

static const Stored__Column *find_column(const Stored__Table *table, const char *name)
{
    for (size_t i = 0; i < table->n_columns; i++)
        if (strcmp(table->columns[i]->name, name) == 0)
            return table->columns[i];
    return NULL;
}

static size_t count_varints(ProtobufCBinaryData steps)
{
    size_t count = 0, offset = 0;
    for (uint64_t word; offset + sizeof(word) <= steps.len; offset += sizeof(word)) {
        memcpy(&word, steps.data + offset, sizeof(word));
        /* The product sums the eight bytes, each 0 or 1, in its top byte. */
        count += (~word >> 7 & 0x0101010101010101) * 0x0101010101010101 >> 56;
    }
    for (; offset < steps.len; offset++)
        count += steps.data[offset] < 0x80;
    return count;
}

struct column_decoder {
    struct schema_column column;
    const uint8_t *next; /* Has a complete varint for each remaining row. NULL if the column is not stored. */
    uint64_t value;
    uint64_t bound, bound_step; /* The bound grows with each row if the column refers to its own table. */
    bool is_unbounded;
};

static struct column_decoder create_column_decoder(const struct recording *recording, const struct schema_table *schema,
                                                   const struct schema_column *column, const Stored__Column *stored)
{
    bool is_index = column->kind == COLUMN_INDEX || column->kind == COLUMN_OPTIONAL;
    return (struct column_decoder){*column, stored ? stored->steps.data : NULL,
                                   .bound = schema_get_bound(column, recording),
                                   .bound_step = is_index && column->limit == schema->offset,
                                   .is_unbounded = column->kind == COLUMN_NUMBER && column->size == sizeof(uint64_t)};
}

/* Whether the column is valid, and changes no zeroed row. Many columns are, such as thread IDs that were not kept. */
static bool leaves_cells_zero(const struct column_decoder *decoder, size_t row_count)
{
    const uint8_t *steps = decoder->next;
    return decoder->column.kind != COLUMN_OPTIONAL && decoder->bound &&
           (!steps || !row_count || (!*steps && memcmp(steps, steps + 1, row_count - 1) == 0));
}

/* Bits beyond the 64th wrap around, so that every varint has a value. */
static inline uint64_t read_step(const uint8_t **next)
{
    uint64_t byte = *(*next)++, zigzag = byte & 0x7f;
    for (unsigned shift = 7; byte & 0x80; shift += 7) {
        byte = *(*next)++;
        zigzag |= (byte & 0x7f) << shift % 64;
    }
    return zigzag >> 1 ^ -(zigzag & 1);
}

/* Decodes the rows from `row` to before `end`. Returns the first with an invalid value, or `end`. */
static size_t decode_cells(struct column_decoder *state, struct hash_table table, size_t row, size_t end)
{
    struct column_decoder decoder = *state; /* A copy stays in registers. */
    for (; row < end; row++, decoder.bound += decoder.bound_step) {
        decoder.value += decoder.next ? read_step(&decoder.next) : 0;
        if (decoder.value >= decoder.bound && !decoder.is_unbounded)
            break;
        schema_set(&decoder.column, hash_table_at(&table, row), decoder.value);
    }
    *state = decoder;
    return row;
}

static struct error *decode_table(struct recording *recording, const struct schema_table *schema,
                                  const Stored__Table *stored)
{
    struct hash_table *table = schema_table_at(recording, schema->offset);
    if (table->count)
        return error_create("table %s occurs twice", schema->name);
    size_t row_count = stored->n_columns ? count_varints(stored->columns[0]->steps) : 0, column_count = 0;
    struct column_decoder decoders[SCHEMA_COLUMN_LIMIT];
    for (const struct schema_column *column = schema->columns; column->name; column++) {
        const Stored__Column *stored_column = find_column(stored, column->name);
        if (stored_column && count_varints(stored_column->steps) != row_count)
            return error_create("the columns of table %s differ in length", schema->name);
        decoders[column_count] = create_column_decoder(recording, schema, column, stored_column);
        column_count += !leaves_cells_zero(&decoders[column_count], row_count);
    }

    table->entries = array_reserve(table->entries, &table->capacity, row_count, table->entry_size);
    for (size_t first = 0; first < row_count; first = table->count) {
        size_t end = MIN(first + BLOCK_ROW_COUNT, row_count);
        memset(hash_table_at(table, first), 0, (end - first) * table->entry_size);
        for (size_t i = 0; i < column_count; i++) {
            size_t row = decode_cells(&decoders[i], *table, first, end);
            if (row < end)
                return error_create("row %zu of table %s has an invalid %s", row, schema->name,
                                    decoders[i].column.name);
        }
        table->count = end;
    }
    uint32_t duplicate = hash_table_build_index(table);
    return duplicate == HASH_TABLE_NONE ? NULL
                                        : error_create("row %u of table %s is a duplicate", duplicate, schema->name);
}

/* Unpacking copies the bytes of columns, but an empty table grows from two bytes to a hundred. */
static void *allocate_within_budget(void *budget, size_t size)
{
    size_t *left = budget;
    if (size > *left)
        return NULL;
    *left -= size;
    return xmalloc(size);
}

static void free_allocation(void *budget, void *memory)
{
    (void)budget;
    free(memory);
}

static void message_release(Stored__Recording **message)
{
    if (*message)
        stored__recording__free_unpacked(*message, NULL);
}

/* The size of the varint fields at the start of `data`. A tag's low 3 bits are its wire type. */
static size_t measure_varint_fields(const uint8_t *data, size_t size)
{
    size_t length = 0;
    for (size_t offset = 1; offset < size && (data[length] & 7) == PROTOBUF_C_WIRE_TYPE_VARINT; offset++)
        if (!(data[offset] & 0x80))
            length = ++offset;
    return length;
}

size_t recording_measure_head(const uint8_t *data, size_t size)
{
    size_t offset = measure_varint_fields(data, size), length = 0;
    if (offset == size || data[offset] != PROVENANCE_TAG)
        return offset;
    for (unsigned shift = 0; ++offset < size && shift < 32; shift += 7) {
        length |= (size_t)(data[offset] & 0x7f) << shift;
        if (!(data[offset] & 0x80))
            return offset + 1 + length;
    }
    return SIZE_MAX;
}

static struct error *unpack_message(const void *data, size_t size, Stored__Recording **message,
                                    struct provenance *provenance)
{
    size_t budget = size + HEADER_BUDGET;
    ProtobufCAllocator allocator = {allocate_within_budget, free_allocation, &budget};
    *message = stored__recording__unpack(&allocator, size, data);
    if (!*message || (*message)->n_provenance % VALUES_PER_CHUNK_RANGE)
        return error_create("the protobuf message is malformed");
    for (size_t i = 0; i < (*message)->n_provenance; i += VALUES_PER_CHUNK_RANGE) {
        const uint64_t *values = &(*message)->provenance[i];
        if (values[1] >= values[2])
            return error_create("range %zu of the provenance has no chunk", i / VALUES_PER_CHUNK_RANGE);
        ARRAY_PUSH(*provenance, (struct chunk_range){values[0], values[1], values[2], values[3]});
    }
    return NULL;
}

struct error *recording_decode_head(struct recording_head *head, const uint8_t *data, size_t size)
{
    CLEANUP(message_release) Stored__Recording *message = NULL;
    TRY(unpack_message(data, size, &message, &head->provenance));
    head->times = (struct recording_times){message->start_time, message->end_time, .duration = message->duration};
    return NULL;
}

struct error *recording_decode(struct recording *recording, const void *data, size_t size)
{
    CLEANUP(message_release) Stored__Recording *message = NULL;
    TRY(unpack_message(data, size, &message, &recording->provenance));
    recording->start_time = message->start_time;
    recording->end_time = message->end_time;
    recording->duration = message->duration;
    TRY(decode_strings(recording, message->strings));
    for (size_t i = 0; i < SCHEMA_TABLES; i++)
        for (size_t stored = 0; stored < message->n_tables; stored++)
            if (strcmp(message->tables[stored]->name, schema_tables[i].name) == 0)
                TRY(decode_table(recording, &schema_tables[i], message->tables[stored]));
    return NULL;
}
