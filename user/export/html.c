/* Writes a self-contained HTML flame graph, plain or differential. The page is in page/; this file embeds the call
 * tree, which page/profile.js decodes. */
#include "callgraph/call_diff.h"
#include "callgraph/stack_ends.h"
#include "export/formats.h"
#include "recording/cpu_time.h"
#include "recording/labels.h"
#include "util/gzip.h"
#include "util/json.h"

#define PLACEHOLDER "@PROFILE@"

__asm__(".pushsection .rodata\n"
        "html_page: .incbin \"page.html\"\n"
        ".byte 0\n"
        ".popsection");
extern const char html_page[] __attribute__((visibility("hidden")));

struct frame_key {
    uint32_t function;
    uint32_t inlined;
};

/* Exactly one of `functions` and `diff` is set, and gives the functions of `nodes`. */
struct tree_source {
    const struct hash_table *nodes;
    const struct function_table *functions;
    const struct call_diff *diff;
    struct weight *const *diff_weights; /* With `diff`: the self weights of each side. */
};

struct tree_encoding {
    struct tree_source source;
    struct hash_table frames;
    ARRAY(uint8_t) varints;
    uint64_t period_unit; /* Divides every period, which shortens the varints. */
};

/* Unsigned LEB128. */
static void append_varint(struct tree_encoding *encoding, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        ARRAY_PUSH(encoding->varints, (uint8_t)(value | 128));
    ARRAY_PUSH(encoding->varints, value);
}

static size_t get_side_count(const struct tree_source *source)
{
    return source->diff ? DIFF_SIDE_COUNT : 1;
}

static struct weight get_self_weight(const struct tree_source *source, size_t side, uint32_t node)
{
    return source->diff ? source->diff_weights[side][node] : call_tree_get_node(source->nodes, node)->self;
}

static uint64_t find_period_gcd(const struct tree_source *source)
{
    uint64_t divisor = 0;
    for (size_t side = 0; side < get_side_count(source); side++)
        for (uint32_t node = 0; node < source->nodes->count; node++)
            divisor = compute_gcd(divisor, get_self_weight(source, side, node).period);
    return divisor ?: 1;
}

/* Encodes in preorder. A node starts with the number of levels from the previous node up to its own parent. */
static void encode_nodes(struct tree_encoding *encoding)
{
    const struct hash_table *nodes = encoding->source.nodes;
    uint32_t levels_up = 0;
    for (uint32_t index = call_tree_get_node(nodes, CALL_ROOT)->first_child; index != CALL_NONE;) {
        const struct call_node *node = call_tree_get_node(nodes, index);
        append_varint(encoding, levels_up);
        append_varint(encoding,
                      hash_table_intern(&encoding->frames, &(struct frame_key){node->function, node->inlined}) + 1);
        for (size_t side = 0; side < get_side_count(&encoding->source); side++) {
            struct weight self = get_self_weight(&encoding->source, side, index);
            append_varint(encoding, self.count);
            if (self.count)
                append_varint(encoding, self.period / encoding->period_unit);
        }
        levels_up = 0;
        for (index = node->first_child; index == CALL_NONE && node->parent != CALL_NONE; levels_up++) {
            index = node->next_sibling;
            node = call_tree_get_node(nodes, node->parent);
        }
    }
}

static json_object *encode_base64(struct bytes content)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    AUTO_FREE char *encoded = xmalloc(content.size / 3 * 4 + 4);
    size_t length = 0;
    unsigned bits = 0, bit_count = 0;
    for (size_t i = 0; i < content.size; i++) {
        bits = bits << 8 | (uint8_t)content.data[i];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6)
            encoded[length++] = digits[bits >> (bit_count - 6) & 63];
    }
    if (bit_count)
        encoded[length++] = digits[bits << (6 - bit_count) & 63];
    return json_object_new_string_len(encoded, length);
}

struct page_frame {
    const char *name, *binary, *kind;
    uint32_t function_id;
    bool is_kernel;
};

static void add_frame(json_object *frames, struct page_frame frame)
{
    json_object *fields = json_object_new_array_ext(5);
    json_object_array_add(fields, json_object_new_string(frame.name));
    json_object_array_add(fields, json_object_new_string(frame.binary));
    json_object_array_add(fields, json_object_new_string(frame.kind));
    json_object_array_add(fields, json_object_new_uint64(frame.function_id));
    json_object_array_add(fields, json_object_new_int(frame.is_kernel));
    json_object_array_add(frames, fields);
}

static struct page_frame describe_frame(const struct tree_source *source, struct frame_key key)
{
    const struct matched_function *matched = source->diff ? call_diff_get_function(source->diff, key.function) : NULL;
    const struct function_table *table = matched ? &source->diff->trees[matched->side].functions : source->functions;
    const struct call_function *function = matched ? matched->function : function_table_get(table, key.function);
    bool is_truncation = function->kind == FUNCTION_TRUNCATED;
    if (function->binary == RECORDING_NONE)
        return (struct page_frame){function->name, "", is_truncation ? "truncated" : "", key.function + 1,
                                   !is_truncation};
    return (struct page_frame){function->name, matched ? function->binary_name : function->build_name,
                               key.inlined ? "inlined" : "", key.function + 1,
                               recording_is_kernel_binary(table->recording, function->binary)};
}

static json_object *list_frames(const struct tree_encoding *encoding)
{
    json_object *frames = json_object_new_array();
    add_frame(frames, (struct page_frame){"all", "", .kind = "root"});
    HASH_TABLE_FOR_EACH (struct frame_key, key, encoding->frames)
        add_frame(frames, describe_frame(&encoding->source, *key));
    return frames;
}

static void add_tree(json_object *profile, struct tree_source source)
{
    struct tree_encoding encoding = {source, HASH_TABLE_OF_KEYS(struct frame_key),
                                     .period_unit = find_period_gcd(&source)};
    encode_nodes(&encoding);
    AUTO_FREE struct bytes compressed = gzip_compress(encoding.varints.items, encoding.varints.count);
    json_add_member(profile, "frames", list_frames(&encoding));
    json_add_count(profile, "nodes", source.nodes->count);
    json_add_member(profile, "tree", encode_base64(compressed));
    hash_table_deinit(&encoding.frames);
    free(encoding.varints.items);
}

/* Appends and returns the summary of `selection`. */
static json_object *add_side(json_object *sides, const struct sample_selection *selection)
{
    json_object *side = json_append_object(sides);
    const struct recording *recording = selection->recording;
    json_object *labels = json_add_member(side, "labels", json_object_new_array());
    CLEANUP(hash_table_deinit) struct hash_table common_labels = labels_find_common(recording);
    HASH_TABLE_FOR_EACH (struct recording_label, label, common_labels) {
        json_object *pair = json_append_object(labels);
        json_add_string(pair, "key", recording_get_string(recording, label->key));
        json_add_string(pair, "value", recording_get_string(recording, label->value));
    }
    json_add_string(side, "event", recording_get_event_name(recording, selection->event));
    AUTO_FREE char *times = cpu_time_format(recording, cpu_time_measure(recording));
    json_add_string(side, "times", times);
    struct stack_ends ends = stack_ends_count(selection);
    AUTO_FREE char *description = stack_ends_describe(&ends);
    json_add_string(side, "ends", description);
    json_add_flag(side, "truncated", !stack_ends_are_complete(&ends));
    return side;
}

/* In JSON, '<' occurs only inside strings. Escaping it keeps the browser from parsing a tag in the <script>. */
static void print_escaped_json(const char *json, FILE *output)
{
    for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1) {
        fwrite(json, 1, bracket - json, output);
        fputs("\\u003c", output);
    }
    fputs(json, output);
}

static void print_page(json_object *profile, FILE *output)
{
    const char *placeholder = strstr(html_page, PLACEHOLDER);
    fwrite(html_page, 1, placeholder - html_page, output);
    print_escaped_json(json_object_to_json_string_ext(profile, JSON_C_TO_STRING_NOSLASHESCAPE), output);
    fputs(placeholder + strlen(PLACEHOLDER), output);
}

void html_write(const struct sample_selection *selection, FILE *output)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, selection, (struct call_tree_options){0});
    AUTO_JSON json_object *profile = json_object_new_object();
    add_side(json_add_member(profile, "sides", json_object_new_array()), selection);
    add_tree(profile, (struct tree_source){&tree.nodes, .functions = &tree.functions});
    print_page(profile, output);
}

void html_write_diff(const struct export_diff *comparison, FILE *output)
{
    CLEANUP(call_diff_deinit) struct call_diff diff;
    call_diff_init(&diff, comparison->selections, (struct call_tree_options){0});
    CLEANUP(call_diff_tree_deinit) struct call_diff_tree tree;
    call_diff_tree_init(&tree, &diff);
    AUTO_JSON json_object *profile = json_object_new_object();
    json_object *sides = json_add_member(profile, "sides", json_object_new_array());
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        json_object *summary = add_side(sides, comparison->selections[side]);
        json_add_string(summary, "name", comparison->names[side]);
        json_add_member(summary, "effectiveCount", json_object_new_double(diff.effective_counts[side]));
    }
    json_add_flag(profile, "isExact", diff.is_exact);
    json_add_member(profile, "costDivisor", json_object_new_double(comparison->cost_divisor));
    add_tree(profile, (struct tree_source){&tree.nodes, .diff = &diff, .diff_weights = tree.self});
    print_page(profile, output);
}
