/* Writes the pprof format: one gzipped protobuf message. Concatenated protobuf messages merge into one, so each sample,
 * location and function is serialized as soon as it is known, and no message tree is kept. */
#include "export/pprof.h"

#include <math.h>

#include "binary/elf/build_id.h"
#include "callgraph/stack_expander.h"
#include "export/formats.h"
#include "pprof.pb-c.h"
#include "recording/filter/thread_ids.h"
#include "recording/labels.h"
#include "util/clock.h"
#include "util/gzip.h"

/* Serializes a Profile message with these fields. */
#define APPEND_FIELDS(encoder, ...)                                                                                    \
    append_message(encoder, &(Pprof__Profile){PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), __VA_ARGS__})

/* A pointer to a message of this type with these fields. */
#define MESSAGE(Type, type, ...) (&(Pprof__##Type){PROTOBUF_C_MESSAGE_INIT(&pprof__##type##__descriptor), __VA_ARGS__})

enum {
    STRING_OVERHEAD = 3, /* Bytes for a string's tag and length. */
};

/* A Line message has no file, so a function with lines in several files needs one Function message per file. */
struct function_key {
    uint32_t entry;
    uint32_t file;
};

/* The state that all parts of a profile share. */
struct pprof_profile {
    const struct sample_selection *selection;
    const struct pprof_parts *parts;
    const struct label_index *labels; /* NULL omits the labels of `record --label`. */
    struct function_table functions;
    struct stack_expander expander;
    bool apportions_counts;
    struct weight total;
    struct weight encoded; /* The sums of the values so far. */
    uint32_t main_binary;
    size_t next_sample;
};

struct part_encoder {
    struct pprof_profile *profile;
    const struct recording *recording;
    ARRAY(uint8_t) buffer;
    struct string_table strings;
    size_t strings_size;
    struct hash_table functions;
    /* The ID in this part of each string, binary and location of the recording; 0 until first use. */
    uint32_t *string_ids, *mapping_ids, *location_ids;
    uint32_t synthetic_ids[FUNCTION_TRUNCATED + 1];
    uint32_t mapping_count, location_count;
    uint32_t command_key, cgroup_key;
    ARRAY(uint64_t) stack;
    ARRAY(Pprof__Label) labels;
    ARRAY(Pprof__Label *) label_pointers;
};

static void append_message(struct part_encoder *encoder, const Pprof__Profile *part)
{
    ARRAY_RESERVE(encoder->buffer, encoder->buffer.count + pprof__profile__get_packed_size(part));
    encoder->buffer.count += pprof__profile__pack(part, encoder->buffer.items + encoder->buffer.count);
}

static uint32_t intern_string(struct part_encoder *encoder, const char *string)
{
    size_t length = strnlen(string, encoder->profile->parts->string_limit), old_count = encoder->strings.count;
    while (length && (string[length] & 0xc0) == 0x80) /* Do not split a UTF-8 character. */
        length--;
    AUTO_FREE char *truncated = string[length] ? xstrndup(string, length) : NULL;
    uint32_t id = string_table_intern(&encoder->strings, truncated ?: string);
    encoder->strings_size += id == old_count ? length + STRING_OVERHEAD : 0;
    return id;
}

static size_t get_encoded_size(const struct part_encoder *encoder)
{
    return encoder->buffer.count + encoder->strings_size;
}

static uint32_t get_string_id(struct part_encoder *encoder, uint32_t string)
{
    if (string && !encoder->string_ids[string])
        encoder->string_ids[string] =
            intern_string(encoder, function_table_get_string(&encoder->profile->functions, string));
    return encoder->string_ids[string];
}

/* A mapping that spans all of memory tells pprof that its addresses are link-time ones. */
static uint32_t get_mapping_id(struct part_encoder *encoder, uint32_t index)
{
    if (encoder->mapping_ids[index])
        return encoder->mapping_ids[index];
    const struct recording *recording = encoder->recording;
    const struct recording_binary *binary = recording_get_binary(recording, index);
    AUTO_FREE char *build_id = build_id_extract_note(recording_get_build_id(recording, index) ?: "");
    bool has_lines = binary->symbols == SYMBOLS_LINES;
    Pprof__Mapping *mapping = MESSAGE(Mapping, mapping, .id = ++encoder->mapping_count, .memory_limit = UINT64_MAX,
                                      .file = get_string_id(encoder, recording_get_binary_path(recording, index)),
                                      .build_id = intern_string(encoder, build_id ?: ""), .has_functions = true,
                                      .has_files = has_lines, .has_lines = has_lines, .has_inline_frames = has_lines);
    APPEND_FIELDS(encoder, .n_mappings = 1, .mappings = &mapping);
    return encoder->mapping_ids[index] = mapping->id;
}

static uint32_t get_function_id(struct part_encoder *encoder, uint32_t entry, uint32_t file)
{
    size_t old_count = encoder->functions.count;
    uint32_t index = hash_table_intern(&encoder->functions, &(struct function_key){entry, file});
    if (index == old_count) {
        const struct call_function *source_function = function_table_get(&encoder->profile->functions, entry);
        Pprof__Function *function =
            MESSAGE(Function, function, .id = index + 1, .name = intern_string(encoder, source_function->name),
                    .start_line = source_function->line);
        function->linkage_name = get_string_id(encoder, source_function->linkage_name) ?: function->name;
        function->file = get_string_id(encoder, file) ?: intern_string(encoder, source_function->file);
        APPEND_FIELDS(encoder, .n_functions = 1, .functions = &function);
    }
    return index + 1;
}

/* `binary` is RECORDING_NONE for a synthetic frame. Returns the ID of the new location. */
static uint32_t add_location(struct part_encoder *encoder, uint32_t binary, uint64_t address,
                             const struct expanded_frame *frames, size_t count)
{
    AUTO_FREE Pprof__Line *lines = xcalloc(count, sizeof(*lines));
    AUTO_FREE Pprof__Line **pointers = xcalloc(count, sizeof(*pointers));
    for (size_t i = 0; i < count; i++) {
        uint32_t function_id = get_function_id(encoder, frames[i].function, frames[i].file);
        lines[i] = *MESSAGE(Line, line, .function_id = function_id, .line = frames[i].line);
        pointers[i] = &lines[i];
    }
    Pprof__Location *location = MESSAGE(Location, location, .id = ++encoder->location_count,
                                        .mapping_id = binary == RECORDING_NONE ? 0 : get_mapping_id(encoder, binary),
                                        .address = address, .n_lines = count, .lines = pointers);
    APPEND_FIELDS(encoder, .n_locations = 1, .locations = &location);
    return location->id;
}

static uint32_t get_location_id(struct part_encoder *encoder, uint32_t index)
{
    if (encoder->location_ids[index])
        return encoder->location_ids[index];
    const struct recording_location *location = recording_get_location(encoder->recording, index);
    struct stack_expander *expander = &encoder->profile->expander;
    struct expanded_location slice = stack_expander_expand(expander, index, 0);
    return encoder->location_ids[index] = add_location(encoder, location->binary, location->address,
                                                       &expander->frames.items[slice.first], slice.count);
}

static uint32_t get_synthetic_location_id(struct part_encoder *encoder, enum function_kind kind)
{
    if (!encoder->synthetic_ids[kind]) {
        struct expanded_frame frame = {.function = function_table_add_synthetic(&encoder->profile->functions, kind, 0)};
        encoder->synthetic_ids[kind] = add_location(encoder, RECORDING_NONE, 0, &frame, 1);
    }
    return encoder->synthetic_ids[kind];
}

static void add_label(struct part_encoder *encoder, uint32_t key, uint32_t string)
{
    if (string)
        ARRAY_PUSH(encoder->labels, *MESSAGE(Label, label, .key = key, .text = get_string_id(encoder, string)));
}

/* pprof's -tagfocus compares a value that consists of digits only with numeric labels. */
static void add_id_label(struct part_encoder *encoder, const char *key, uint32_t id)
{
    if (id)
        ARRAY_PUSH(encoder->labels, *MESSAGE(Label, label, .key = intern_string(encoder, key), .number = id));
}

static void list_labels(struct part_encoder *encoder, const struct recording_sample *sample)
{
    encoder->labels.count = encoder->label_pointers.count = 0;
    add_label(encoder, encoder->command_key, sample->command);
    add_label(encoder, encoder->cgroup_key, sample->cgroup);
    add_id_label(encoder, "pid", sample->pid);
    add_id_label(encoder, "tid", sample->tid);
    const struct label_index *index = encoder->profile->labels;
    for (const struct recording_label *label = NULL;
         index && (label = label_index_get_next(index, sample->labels, label));)
        add_label(encoder, get_string_id(encoder, label->key), label->value);
    ARRAY_FOR_EACH (label, encoder->labels)
        ARRAY_PUSH(encoder->label_pointers, label);
}

/* Go's compiler weighs calls by the sample count alone, so the total count is divided in proportion to the periods.
 * Rounding errors carry over to the next sample. If all periods are equal, the result is the count in `weight`. */
static uint64_t apportion_count(struct pprof_profile *profile, struct weight weight)
{
    if (!profile->apportions_counts || !profile->total.period)
        return weight.count;
    profile->encoded.period += weight.period;
    uint64_t previous_count = profile->encoded.count;
    profile->encoded.count = llround((double)profile->encoded.period / profile->total.period * profile->total.count);
    return profile->encoded.count - previous_count;
}

static void add_sample(struct part_encoder *encoder, const struct recording_sample *sample)
{
    encoder->stack.count = 0;
    if (sample_is_in_kernel(sample))
        ARRAY_PUSH(encoder->stack, get_synthetic_location_id(encoder, FUNCTION_KERNEL));
    const struct pprof_parts *parts = encoder->profile->parts;
    uint32_t next = sample->stack;
    /* One stack may exceed `size_limit` by half. Only megabytes of names make this check truncate it. */
    while (next != RECORDING_NONE && encoder->stack.count < parts->depth_limit &&
           get_encoded_size(encoder) / 3 * 2 < parts->size_limit) {
        const struct recording_stack *stack = recording_get_stack(encoder->recording, next);
        ARRAY_PUSH(encoder->stack, get_location_id(encoder, stack->location));
        next = stack->caller;
    }
    if (next != RECORDING_NONE || selection_is_truncated(encoder->profile->selection, sample)) {
        if (encoder->stack.count == parts->depth_limit)
            encoder->stack.count--;
        ARRAY_PUSH(encoder->stack, get_synthetic_location_id(encoder, FUNCTION_TRUNCATED));
    }
    list_labels(encoder, sample);
    int64_t values[] = {apportion_count(encoder->profile, sample->weight), sample->weight.period};
    Pprof__Sample *message =
        MESSAGE(Sample, sample, .n_location_ids = encoder->stack.count, .location_ids = encoder->stack.items,
                .n_values = ARRAY_SIZE(values), .values = values, .n_labels = encoder->label_pointers.count,
                .labels = encoder->label_pointers.items);
    APPEND_FIELDS(encoder, .n_samples = 1, .samples = &message);
}

/* Only the first time event is named "cpu", because a server sums all events of that name. */
static bool is_first_time_event(const struct sample_selection *selection)
{
    uint32_t first = 0;
    while (first < selection->event && recording_get_event(selection->recording, first)->kind != EVENT_TIME)
        first++;
    return first == selection->event;
}

static void add_header(struct part_encoder *encoder, uint64_t start_time)
{
    const struct pprof_profile *profile = encoder->profile;
    bool is_time = recording_get_event(encoder->recording, profile->selection->event)->kind == EVENT_TIME;
    const char *name = is_time && is_first_time_event(profile->selection) ? "cpu" : profile->parts->event_name;
    Pprof__ValueType *types[] = {
        MESSAGE(ValueType, value_type, .type = intern_string(encoder, "samples"),
                .unit = intern_string(encoder, "count")),
        MESSAGE(ValueType, value_type, .type = intern_string(encoder, name),
                .unit = intern_string(encoder, is_time ? "nanoseconds" : "count")),
    };
    APPEND_FIELDS(encoder, .n_sample_types = ARRAY_SIZE(types), .sample_types = types, .start_nanoseconds = start_time,
                  .duration_nanoseconds = encoder->recording->duration, .period_type = types[1],
                  .period = profile->total.count ? profile->total.period / profile->total.count : 0);
    /* pprof names a profile after its first mapping. */
    if (profile->main_binary != RECORDING_NONE)
        get_mapping_id(encoder, profile->main_binary);
}

static uint32_t find_hottest_binary(const struct sample_selection *selection)
{
    AUTO_FREE struct weight *weights = selection_sum_by_binary(selection);
    uint32_t hottest = RECORDING_NONE;
    for (uint32_t binary = 0; binary < selection->recording->binaries.count; binary++)
        if (weights[binary].count && !recording_is_kernel_binary(selection->recording, binary) &&
            (hottest == RECORDING_NONE || weights[binary].period > weights[hottest].period))
            hottest = binary;
    return hottest;
}

static void profile_init(struct pprof_profile *profile, const struct sample_selection *selection,
                         const struct pprof_parts *parts)
{
    *profile = (struct pprof_profile){selection, parts, .total = selection_sum_weights(selection),
                                      .main_binary = find_hottest_binary(selection),
                                      .expander = {.functions = &profile->functions}};
    function_table_init(&profile->functions, selection->recording);
}

static void profile_deinit(struct pprof_profile *profile)
{
    stack_expander_deinit(&profile->expander);
    function_table_deinit(&profile->functions);
}

/* Returns the next selected sample that has not been encoded, or NULL. */
static const struct recording_sample *peek_sample(struct pprof_profile *profile)
{
    const struct hash_table *samples = &profile->selection->recording->samples;
    for (; profile->next_sample < samples->count; profile->next_sample++)
        if (selection_has_sample(profile->selection, hash_table_at(samples, profile->next_sample)))
            return hash_table_at(samples, profile->next_sample);
    return NULL;
}

static void add_samples(struct part_encoder *encoder)
{
    struct pprof_profile *profile = encoder->profile;
    const struct recording_sample *sample;
    for (size_t count = 0; count < profile->parts->sample_limit && (sample = peek_sample(profile)); count++) {
        add_sample(encoder, sample);
        profile->next_sample++;
        if (get_encoded_size(encoder) >= profile->parts->size_limit)
            break;
    }
}

/* Returns the next part, uncompressed. The caller frees it. */
static struct bytes encode_part(struct pprof_profile *profile, uint64_t start_time)
{
    const struct recording *recording = profile->selection->recording;
    AUTO_FREE uint32_t *string_ids = xcalloc(recording->strings.count, sizeof(*string_ids));
    AUTO_FREE uint32_t *mapping_ids = xcalloc(recording->binaries.count, sizeof(*mapping_ids));
    AUTO_FREE uint32_t *location_ids = xcalloc(recording->locations.count, sizeof(*location_ids));
    struct part_encoder encoder = {profile,    recording,   .functions = HASH_TABLE_OF_KEYS(struct function_key),
                                   string_ids, mapping_ids, location_ids};
    intern_string(&encoder, "");
    encoder.command_key = intern_string(&encoder, "command");
    encoder.cgroup_key = intern_string(&encoder, "cgroup");

    add_header(&encoder, start_time);
    add_samples(&encoder);
    APPEND_FIELDS(&encoder, .n_strings = encoder.strings.count, .strings = encoder.strings.items);

    string_table_deinit(&encoder.strings);
    hash_table_deinit(&encoder.functions);
    free(encoder.stack.items);
    free(encoder.labels.items);
    free(encoder.label_pointers.items);
    return (struct bytes){(char *)encoder.buffer.items, encoder.buffer.count};
}

struct error *pprof_write_parts(const struct recording *recording, uint32_t event, const struct pprof_parts *parts)
{
    CLEANUP(hash_table_deinit) struct hash_table samples = thread_ids_copy_samples_without(&recording->samples);
    struct recording view = *recording;
    view.samples = samples;
    struct sample_selection selection = {&view, .event = event};
    CLEANUP(profile_deinit) struct pprof_profile profile;
    profile_init(&profile, &selection, parts);
    for (uint64_t start_time = parts->start_time; peek_sample(&profile); start_time += MILLISECOND) {
        AUTO_FREE struct bytes message = encode_part(&profile, start_time);
        AUTO_FREE struct bytes compressed = gzip_compress(message.data, message.size);
        TRY(parts->receive(parts->context, start_time, compressed));
    }
    return NULL;
}

void pprof_write(const struct sample_selection *selection, FILE *output)
{
    const struct recording *recording = selection->recording;
    struct pprof_parts unlimited = {
        .sample_limit = SIZE_MAX, .size_limit = SIZE_MAX, .string_limit = INT32_MAX, .depth_limit = SIZE_MAX};
    struct pprof_profile profile;
    profile_init(&profile, selection, &unlimited);
    CLEANUP(label_index_deinit) struct label_index labels;
    label_index_init(&labels, recording);
    profile.labels = &labels;
    profile.apportions_counts = true;
    unlimited.event_name =
        function_table_get_string(&profile.functions, recording_get_event(recording, selection->event)->name);
    AUTO_FREE struct bytes message = encode_part(&profile, recording->start_time);
    profile_deinit(&profile);
    AUTO_FREE struct bytes compressed = gzip_compress(message.data, message.size);
    fwrite(compressed.data, 1, compressed.size, output);
}
