/* The rules are those of cmd/internal/pgo and internal/profile in Go 1.26. */
#include "pgo/match/pprof_reader.h"

#include <inttypes.h>

#include "pprof.pb-c.h"
#include "util/text/text.h"

struct pprof_function {
    uint64_t id;

    int64_t start_line;
    uint32_t body; /* HASH_TABLE_NONE if its edges are ignored, as for the kernel and other code without source. */
};

struct pprof_location {
    uint64_t id;

    const Pprof__Location *message;
    double weight; /* Of the samples that have this location among their innermost two. */
};

struct call_edge {
    uint32_t body, offset, callee_body, unused;

    double weight;
};

struct pprof_parser {
    struct parsed_profile *profile;
    Pprof__Profile *message;
    struct hash_table functions, locations, edges;
};

static void parser_deinit(struct pprof_parser *parser)
{
    if (parser->message)
        pprof__profile__free_unpacked(parser->message, NULL);
    hash_table_deinit(&parser->functions);
    hash_table_deinit(&parser->locations);
    hash_table_deinit(&parser->edges);
}

static const char *get_string(const Pprof__Profile *message, int64_t index)
{
    return (uint64_t)index < message->n_strings ? message->strings[index] : "";
}

static void *find_by_id(const struct hash_table *table, uint64_t id)
{
    uint32_t index = hash_table_find(table, &id);
    return index == HASH_TABLE_NONE ? NULL : hash_table_at(table, index);
}

static struct error *find_value_index(const Pprof__Profile *message, size_t *index)
{
    for (*index = 0; *index < message->n_sample_types; ++*index) {
        const char *type = get_string(message, message->sample_types[*index]->type);
        const char *unit = get_string(message, message->sample_types[*index]->unit);
        if ((strcmp(type, "samples") == 0 && strcmp(unit, "count") == 0) ||
            (strcmp(type, "cpu") == 0 && strcmp(unit, "nanoseconds") == 0))
            return NULL;
    }
    return error_create("the pprof profile has neither samples/count nor cpu/nanoseconds values, so Go refuses it; "
                        "use a CPU profile");
}

/* These are entered from a signal handler or through a stub, so no call site in the caller names them. */
static bool is_injected_call(const char *name)
{
    return strcmp(name, "runtime.asyncPreempt") == 0 || strcmp(name, "gcWriteBarrier") == 0;
}

static struct error *index_functions(struct pprof_parser *parser)
{
    const Pprof__Profile *message = parser->message;
    /* Many functions may share one long string, which is hashed only once. */
    AUTO_FREE uint32_t *body_numbers = xcalloc(message->n_strings, sizeof(*body_numbers));
    for (size_t i = 0; i < message->n_functions; i++) {
        const Pprof__Function *source = message->functions[i];
        if ((uint64_t)source->name >= message->n_strings)
            return error_create("corrupt pprof profile: string index %" PRId64 " is out of range", source->name);
        bool has_body = source->start_line && !is_injected_call(message->strings[source->name]);
        if (has_body && !body_numbers[source->name]) {
            AUTO_FREE char *name = text_make_printable(message->strings[source->name]);
            body_numbers[source->name] =
                1 + parsed_profile_add_function(parser->profile, string_table_intern(&parser->profile->names, name));
        }
        *(struct pprof_function *)hash_table_upsert(&parser->functions, &source->id) = (struct pprof_function){
            source->id, source->start_line, has_body ? body_numbers[source->name] - 1 : HASH_TABLE_NONE};
    }
    if (!parser->profile->bodies.count)
        return error_create("no function of the pprof profile has a start line, so Go refuses it; record a binary "
                            "that Go 1.20 or later built, with its debug information");
    return NULL;
}

static void add_edge(struct pprof_parser *parser, const Pprof__Line *call, const Pprof__Line *target, double weight)
{
    const struct pprof_function *caller = find_by_id(&parser->functions, call->function_id);
    const struct pprof_function *callee = find_by_id(&parser->functions, target->function_id);
    if (!caller || !callee || caller->body == HASH_TABLE_NONE || callee->body == HASH_TABLE_NONE)
        return;
    struct call_edge key = {caller->body, ((uint64_t)call->line - (uint64_t)caller->start_line) & UINT16_MAX,
                            .callee_body = callee->body};
    ((struct call_edge *)hash_table_upsert(&parser->edges, &key))->weight += weight;
}

/* Go takes call edges only from the innermost two locations of a sample, with their inlined frames. */
static struct error *add_sample(struct pprof_parser *parser, const Pprof__Sample *sample, size_t value_index)
{
    if (sample->n_values != parser->message->n_sample_types)
        return error_create("corrupt pprof profile: a sample has %zu values, expected %zu", sample->n_values,
                            parser->message->n_sample_types);
    double weight = sample->values[value_index] > 0 ? (double)sample->values[value_index] : 0;
    const Pprof__Location *callee = NULL;
    for (size_t i = 0; i < sample->n_location_ids && i < 2; i++) {
        struct pprof_location *location = find_by_id(&parser->locations, sample->location_ids[i]);
        if (!location)
            return error_create("corrupt pprof profile: location %" PRIu64 " is missing", sample->location_ids[i]);
        if (location->message == callee)
            break;
        location->weight += weight;
        if (callee && callee->n_lines && location->message->n_lines)
            add_edge(parser, location->message->lines[0], callee->lines[callee->n_lines - 1], weight);
        callee = location->message;
    }
    return NULL;
}

struct error *pprof_reader_parse(struct parsed_profile *profile, struct bytes contents,
                                 const char *other_format_message)
{
    CLEANUP(parser_deinit)
    struct pprof_parser parser = {profile, pprof__profile__unpack(NULL, contents.size, (const uint8_t *)contents.data),
                                  HASH_TABLE_OF(struct pprof_function, start_line),
                                  HASH_TABLE_OF(struct pprof_location, message),
                                  HASH_TABLE_OF(struct call_edge, weight)};
    const Pprof__Profile *message = parser.message;
    if (!message || !message->n_strings)
        return error_create("%s", other_format_message);
    profile->header.format = PARSED_PPROF;
    size_t value_index;
    TRY(find_value_index(message, &value_index));
    TRY(index_functions(&parser));
    for (size_t i = 0; i < message->n_locations; i++)
        ((struct pprof_location *)hash_table_upsert(&parser.locations, &message->locations[i]->id))->message =
            message->locations[i];
    for (size_t i = 0; i < message->n_samples; i++)
        TRY(add_sample(&parser, message->samples[i], value_index));
    HASH_TABLE_FOR_EACH (struct pprof_location, location, parser.locations)
        for (size_t i = 1; location->weight > 0 && i < location->message->n_lines; i++)
            add_edge(&parser, location->message->lines[i], location->message->lines[i - 1], location->weight);
    HASH_TABLE_FOR_EACH (struct call_edge, edge, parser.edges)
        ARRAY_PUSH(profile->records,
                   (struct parsed_record){edge->body, edge->offset, 0, profile->bodies.items[edge->callee_body].name,
                                          RECORD_CALL_EDGE, edge->weight});
    return NULL;
}
