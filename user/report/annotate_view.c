/* The --annotate view: finds the functions that match a name, and shows each as text or JSON. */
#include "report/annotation.h"
#include "report/disassembly.h"
#include "report/functions.h"
#include "report/views.h"

enum {
    MAX_SUGGESTIONS = 8
};

/* How well the query matches a function. Only the functions of the best quality are kept. */
enum match_quality {
    MATCH_NONE,
    MATCH_SUBSTRING,   /* Only suggested in the error message. */
    MATCH_UNQUALIFIED, /* Without scopes or template arguments. */
    MATCH_EXACT,
};

static char *strip_template_arguments(const char *name)
{
    char *stripped = xstrdup(name), *end = stripped;
    for (size_t depth = 0; *name; name++) {
        depth += *name == '<';
        if (!depth)
            *end++ = *name;
        depth -= depth && *name == '>';
    }
    *end = '\0';
    return stripped;
}

static bool has_scoped_suffix(const char *name, const char *query)
{
    size_t length = strlen(name), query_length = strlen(query);
    return length >= query_length && strcmp(name + length - query_length, query) == 0 &&
           (length == query_length || strchr(":.", name[length - query_length - 1]));
}

static enum match_quality match_function(const struct recording *recording, const struct call_function *function,
                                         const char *query)
{
    const char *file = lbasename(function->file);
    size_t file_length = strlen(file);
    if (file_length && strncmp(query, file, file_length) == 0 && query[file_length] == ':')
        query += file_length + 1;
    if (strcmp(function->name, query) == 0 ||
        strcmp(recording_get_string(recording, function->linkage_name), query) == 0)
        return MATCH_EXACT;
    AUTO_FREE char *stripped = strip_template_arguments(function->name);
    if (has_scoped_suffix(function->name, query) || has_scoped_suffix(stripped, query))
        return MATCH_UNQUALIFIED;
    return strcasestr(function->name, query) ? MATCH_SUBSTRING : MATCH_NONE;
}

static struct error *create_no_match_error(const char *query, const struct function_rows *matches,
                                           enum match_quality quality, bool has_binary_filter)
{
    AUTO_FREE char *names = xstrdup("");
    for (size_t i = 0; i < matches->functions.count && i < MAX_SUGGESTIONS; i++) {
        AUTO_FREE char *name =
            strip_template_arguments(call_tree_get_function(matches->tree, matches->functions.items[i])->name);
        names = reconcat(names, names, i ? ", " : "", name, NULL);
    }
    if (!*names && has_binary_filter)
        return error_create("--annotate %s: no function of the binaries that --binary selects has a name; "
                            "select another binary, or pass --debug-dir with its debug files",
                            query);
    if (!*names)
        return error_create("--annotate %s: no sampled code has a function name; pass --debug-dir with its debug files",
                            query);
    return error_create("--annotate %s: no samples fell in or below such a function; %s %s", query,
                        quality == MATCH_SUBSTRING ? "similar names are" : "the hottest are", names);
}

/* Initializes `tree`, and `matches` with its functions that best match the query, hottest first. */
static struct error *find_matches(const struct report *report, struct call_tree *tree, struct function_rows *matches)
{
    report_build_tree(report, false, tree);
    *matches = (struct function_rows){report, .tree = tree};
    const struct sample_selection *selection = report->selection;
    enum match_quality best = MATCH_NONE;
    for (uint32_t i = 0; i < tree->functions.entries.count; i++) {
        const struct call_function *function = call_tree_get_function(tree, i);
        if (function->kind != FUNCTION_NAMED || (selection->binaries && !selection->binaries[function->binary]))
            continue;
        enum match_quality quality = match_function(selection->recording, function, report->options.function);
        if (quality > best) {
            best = quality;
            matches->functions.count = 0;
        }
        if (quality == best)
            ARRAY_PUSH(matches->functions, i);
    }
    function_rows_sort(matches, false);
    if (best < MATCH_UNQUALIFIED)
        return create_no_match_error(report->options.function, matches, best, selection->binaries != NULL);
    return NULL;
}

static void list_matches(const struct report *report, const struct function_rows *matches, struct listing *listing)
{
    listing_add(listing,
                "%zu functions have this name; they follow in this order. Choose one with --binary, "
                "FILE:NAME or its linkage name.",
                matches->functions.count);
    ARRAY_FOR_EACH (match, matches->functions) {
        const struct call_function *function = call_tree_get_function(matches->tree, *match);
        const char *linkage_name = recording_get_string(report->selection->recording, function->linkage_name);
        listing_add(listing, "%6.2f%%  %s  %s%s%s  %s", weight_get_share(function->self, report->total),
                    function->build_name, lbasename(function->file), *function->file ? ":" : "", function->name,
                    strcmp(linkage_name, function->name) == 0 ? "" : linkage_name);
    }
}

/* Returns `report` with the zeroed `row_index`, which it fills if several workers will use it. */
static struct report add_row_index(const struct report *report, const struct function_rows *matches,
                                   struct binary_row_index *row_index)
{
    struct report indexed = *report;
    if (matches->functions.count > 1 && !report->selection->stacks) {
        binary_row_index_init(row_index, report->selection->recording);
        binary_row_index_add_samples(row_index, report->selection->recording);
        indexed.row_index = row_index;
        memory_release_freed_blocks();
    }
    return indexed;
}

static struct error *add_text(const struct report *report, struct listing *listing)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    CLEANUP(function_rows_deinit) struct function_rows matches;
    TRY(find_matches(report, &tree, &matches));
    if (matches.functions.count > 1)
        list_matches(report, &matches, listing);
    CLEANUP(binary_row_index_deinit) struct binary_row_index row_index = {0};
    struct report indexed = add_row_index(report, &matches, &row_index);
    ARRAY_FOR_EACH (function, matches.functions) {
        if (matches.functions.count > 1)
            listing_add_blank(listing);
        annotation_add(&indexed, call_tree_get_function(&tree, *function), listing);
    }
    return NULL;
}

static void add_optional_string(json_object *object, const char *key, const char *string)
{
    if (*string)
        json_add_string(object, key, string);
}

static void describe_instruction(const struct report *report, const struct disassembly *code,
                                 const struct disassembly_instruction *instruction, json_object *item)
{
    json_add_count(item, "address", instruction->address);
    json_add_count(item, "size", instruction->size);
    add_optional_string(item, "text", instruction->assembly);
    if (instruction->jump != INSTRUCTION_NO_TARGET)
        json_add_count(item, "jump", instruction->jump);
    add_optional_string(item, "target", instruction->target);
    json_add_count(item, "self", instruction->self.count);
    if (instruction->calls.count) {
        json_add_count(item, "calls", instruction->calls.count);
        json_add_real(item, "calls_share", weight_get_share(instruction->calls, report->total));
    }
    if (instruction->traced.count) {
        json_add_count(item, "traced", instruction->traced.count);
        json_add_real(item, "taken_share", weight_get_share(instruction->taken, instruction->traced));
    }
    if (disassembly_get_line(code, instruction->line))
        json_add_count(item, "line", instruction->line);
    if (disassembly_get_line(code, instruction->inlined_line))
        json_add_count(item, "inlined_line", instruction->inlined_line);
    add_optional_string(item, "inlined_into", instruction->inlined_into);
    json_add_real(item, "share", weight_get_share(instruction->self, code->self));
}

static void describe_function(const struct report *report, const struct call_function *function, json_object *object)
{
    report_describe_function(report, function, object);
    CLEANUP(disassembly_deinit) struct disassembly code;
    disassembly_init(&code, report, function);
    if (code.error)
        json_add_string(object, "problem", code.error->message);
    json_object *instructions = json_add_member(object, "instructions", json_object_new_array());
    ARRAY_FOR_EACH (instruction, code.instructions)
        describe_instruction(report, &code, instruction, json_append_object(instructions));
    json_object *lines = json_add_member(object, "lines", json_object_new_array());
    ARRAY_FOR_EACH (line, code.lines) {
        json_object *item = json_append_object(lines);
        json_add_string(item, "file", line->file);
        json_add_count(item, "line", line->number);
        json_add_string(item, "source", line->has_source ? line->source : NULL);
        add_optional_string(item, "inlined", line->inlined);
        json_add_count(item, "self", line->self.count);
        json_add_real(item, "share", weight_get_share(line->self, code.self));
    }
    json_object *notes = json_add_member(object, "notes", json_object_new_array());
    ARRAY_FOR_EACH (note, code.notes)
        json_add_string(json_append_object(notes), "text", *note);
    json_add_count(object, "self", code.self.count);
    json_add_real(object, "share", weight_get_share(code.self, report->total));
}

static struct error *add_json(const struct report *report, json_object *object)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    CLEANUP(function_rows_deinit) struct function_rows matches;
    TRY(find_matches(report, &tree, &matches));
    json_add_flag(object, "may_skid", annotation_may_skid(report));
    json_object *functions = json_add_member(object, "functions", json_object_new_array());
    CLEANUP(binary_row_index_deinit) struct binary_row_index row_index = {0};
    struct report indexed = add_row_index(report, &matches, &row_index);
    ARRAY_FOR_EACH (function, matches.functions)
        describe_function(&indexed, call_tree_get_function(&tree, *function), json_append_object(functions));
    return NULL;
}

const struct report_view view_annotate = {add_text, add_json};
