#include "recording/recording.h"

void recording_init(struct recording *recording)
{
    *recording = (struct recording){
        .events = HASH_TABLE_OF(struct recording_event, kind),
        .counters = HASH_TABLE_OF(struct recording_counter, value),
        .labels = HASH_TABLE_OF_KEYS(struct recording_label),
        .binaries = HASH_TABLE_OF(struct recording_binary, name),
        .paths = HASH_TABLE_OF_KEYS(struct recording_path),
        .functions = HASH_TABLE_OF_KEYS(struct recording_function),
        .frames = HASH_TABLE_OF_KEYS(struct recording_frame),
        .locations = HASH_TABLE_OF(struct recording_location, frame),
        .stacks = HASH_TABLE_OF_KEYS(struct recording_stack),
        .samples = HASH_TABLE_OF(struct recording_sample, weight),
        .ranges = HASH_TABLE_OF(struct recording_range, weight),
    };
    recording_intern(recording, "");
}

void recording_deinit(struct recording *recording)
{
    struct hash_table *tables[] = {&recording->events, &recording->counters,  &recording->labels, &recording->binaries,
                                   &recording->paths,  &recording->functions, &recording->frames, &recording->locations,
                                   &recording->stacks, &recording->samples,   &recording->ranges};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        hash_table_deinit(tables[i]);
    string_table_deinit(&recording->strings);
    free(recording->provenance.items);
    recording->provenance = (struct provenance){0};
}

uint32_t recording_intern(struct recording *recording, const char *text)
{
    return string_table_intern(&recording->strings, text);
}

uint32_t recording_add_event(struct recording *recording, const char *name, enum event_kind kind, unsigned precise)
{
    struct recording_event event = {recording_intern(recording, name), kind, precise};
    uint32_t index = hash_table_intern(&recording->events, &event);
    *recording_get_event(recording, index) = event;
    return index;
}

static uint32_t add_binary(struct recording *recording, enum binary_kind kind, const char *build_id,
                           const char *code_hash, const char *name)
{
    struct recording_binary key = {.kind = kind, .build_id = recording_intern(recording, build_id)};
    key.code_hash = recording_intern(recording, code_hash);
    uint32_t index = hash_table_intern(&recording->binaries, &key);
    struct recording_binary *binary = recording_get_binary(recording, index);
    /* A build with several names takes the alphabetically first, so that the order of insertion does not matter. */
    if (!binary->name || (*name && strcmp(name, recording_get_string(recording, binary->name)) < 0))
        binary->name = recording_intern(recording, name);
    return index;
}

uint32_t recording_add_binary(struct recording *recording, enum binary_kind kind, const char *build_id,
                              const char *name)
{
    return add_binary(recording, kind, build_id, "", name);
}

uint32_t recording_add_elf(struct recording *recording, const char *build_id, const char *code_hash, const char *name)
{
    return add_binary(recording, BINARY_ELF, build_id, code_hash, name);
}

uint32_t recording_copy_binary(struct recording *recording, const struct recording *source, uint32_t binary)
{
    const struct recording_binary *original = recording_get_binary(source, binary);
    return add_binary(recording, original->kind, recording_get_string(source, original->build_id),
                      recording_get_string(source, original->code_hash), recording_get_string(source, original->name));
}

bool recording_has_build_id_collision(const struct recording *recording, uint32_t binary)
{
    const struct recording_binary *own = recording_get_binary(recording, binary);
    HASH_TABLE_FOR_EACH (struct recording_binary, other, recording->binaries)
        if (other->build_id == own->build_id && other->code_hash && own->code_hash &&
            other->code_hash != own->code_hash)
            return true;
    return false;
}

uint32_t recording_add_location(struct recording *recording, uint32_t binary, uint64_t address)
{
    struct recording_location location = {address, binary, RECORDING_NONE};
    size_t known = recording->locations.count;
    uint32_t index = hash_table_intern(&recording->locations, &location);
    if (index == known)
        *recording_get_location(recording, index) = location;
    return index;
}

uint32_t recording_add_stack(struct recording *recording, uint32_t caller, uint32_t location)
{
    return hash_table_intern(&recording->stacks, &(struct recording_stack){caller, location});
}

void recording_add_sample(struct recording *recording, const struct recording_sample *sample)
{
    struct recording_sample *sum = hash_table_upsert(&recording->samples, sample);
    weight_add(&sum->weight, sample->weight);
}

void recording_add_range(struct recording *recording, const struct recording_range *range)
{
    recording_range_add_weights(hash_table_upsert(&recording->ranges, range), range);
}

void recording_add_counter(struct recording *recording, const char *name, uint64_t value)
{
    struct recording_counter key = {.name = recording_intern(recording, name)};
    struct recording_counter *sum = hash_table_upsert(&recording->counters, &key);
    sum->value = saturating_add(sum->value, value);
}

void recording_add_path(struct recording *recording, uint32_t binary, const char *path)
{
    hash_table_intern(&recording->paths, &(struct recording_path){binary, recording_intern(recording, path)});
}

void recording_add_file_metadata(struct recording *recording, uint32_t binary, uint32_t machine, const char *soname,
                                 uint64_t mtime)
{
    struct recording_binary *row = recording_get_binary(recording, binary);
    if (machine > row->machine)
        row->machine = machine;
    if (strcmp(soname, recording_get_string(recording, row->soname)) > 0)
        row->soname = recording_intern(recording, soname);
    row->mtime = get_earlier_time(row->mtime, mtime);
}

uint32_t recording_get_binary_path(const struct recording *recording, uint32_t binary)
{
    HASH_TABLE_FOR_EACH (struct recording_path, path, recording->paths)
        if (path->binary == binary)
            return path->path;
    return recording_get_binary(recording, binary)->name;
}

uint64_t recording_get_counter(const struct recording *recording, const char *name)
{
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, recording->counters)
        if (strcmp(recording_get_string(recording, counter->name), name) == 0)
            return counter->value;
    return 0;
}

uint64_t recording_sum_counters(const struct recording *recording, const char *prefix)
{
    uint64_t sum = 0;
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, recording->counters)
        if (strncmp(recording_get_string(recording, counter->name), prefix, strlen(prefix)) == 0)
            sum = saturating_add(sum, counter->value);
    return sum;
}

uint32_t recording_get_counting_event(const struct recording *recording)
{
    for (uint32_t event = 0; event < recording->events.count; event++)
        if (recording_get_event(recording, event)->kind != EVENT_OTHER)
            return event;
    return RECORDING_NONE;
}

uint32_t recording_find_paired_event(const struct recording *recording, uint32_t event)
{
    enum event_kind kind = event < recording->events.count ? recording_get_event(recording, event)->kind : EVENT_OTHER;
    for (uint32_t other = 0; kind != EVENT_OTHER && kind != EVENT_BRANCHES && other < recording->events.count; other++)
        if (recording_get_event(recording, other)->kind == EVENT_BRANCHES)
            return other;
    return RECORDING_NONE;
}
