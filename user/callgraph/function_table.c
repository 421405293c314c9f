#include "callgraph/function_table.h"

#include "recording/binary_globs.h"
#include "recording/selection.h"
#include "symbolize/display_name.h"
#include "util/text/text.h"

struct function_lookup {
    uint32_t function, binary, command;

    uint32_t entry_plus_one;
};

struct name_entry {
    const char *name;
    uint32_t binary, command;

    uint32_t entry_plus_one;
};

/* Runs in a worker, since the demangler parses untrusted names. */
static struct error *write_display_names(void *argument, FILE *output)
{
    const struct recording *recording = argument;
    HASH_TABLE_FOR_EACH (struct recording_function, function, recording->functions) {
        AUTO_FREE char *name = display_name_format_function(recording_get_string(recording, function->name));
        reply_write_string(output, name);
    }
    return NULL;
}

void function_table_init(struct function_table *table, const struct recording *recording)
{
    *table = (struct function_table){recording, HASH_TABLE_OF(struct call_function, name),
                                     .first_by_name = HASH_TABLE_OF(struct name_entry, entry_plus_one),
                                     .lookups = HASH_TABLE_OF(struct function_lookup, entry_plus_one)};
    table->build_names = xcalloc(recording->binaries.count, sizeof(*table->build_names));
    table->build_counts = xcalloc(recording->strings.count, sizeof(*table->build_counts));
    for (uint32_t i = 0; i < recording->binaries.count; i++)
        table->build_counts[recording_get_binary(recording, i)->name] += recording_has_build_id(recording, i);
    struct worker_job job = {write_display_names, (void *)recording, -1, .sandbox = SANDBOX_PARSER};
    AUTO_ERROR struct error *error = reply_run_job(&table->demangler_reply, &job);
    table->names = xcalloc(recording->functions.count, sizeof(*table->names));
    /* If the demangler crashed, functions keep their linkage names. */
    for (uint32_t i = 0; i < recording->functions.count; i++)
        table->names[i] = error ? recording_get_string(recording, recording_get_function(recording, i)->name)
                                : reply_read_string(&table->demangler_reply);
}

void function_table_deinit(struct function_table *table)
{
    hash_table_deinit(&table->entries);
    hash_table_deinit(&table->first_by_name);
    hash_table_deinit(&table->lookups);
    string_table_deinit(&table->strings);
    reply_deinit(&table->demangler_reply);
    free(table->names);
    free(table->build_counts);
    free(table->build_names);
}

static const char *intern_printable(struct function_table *table, const char *string)
{
    AUTO_FREE char *printable = text_make_printable(string);
    uint32_t index = string_table_intern(&table->strings, printable);
    return table->strings.items[index];
}

const char *function_table_get_string(struct function_table *table, uint32_t string)
{
    return intern_printable(table, recording_get_string(table->recording, string));
}

const char *function_table_get_build_name(struct function_table *table, uint32_t binary)
{
    const struct recording *recording = table->recording;
    uint32_t name = recording_get_binary(recording, binary)->name;
    if (!table->build_names[binary]) {
        bool is_ambiguous = table->build_counts[name] > 1 && recording_has_build_id(recording, binary);
        AUTO_FREE char *build_name = is_ambiguous ? binary_globs_make_build_name(recording, binary) : NULL;
        table->build_names[binary] = intern_printable(table, build_name ?: recording_get_string(recording, name));
    }
    return table->build_names[binary];
}

static uint32_t add_entry(struct function_table *table, const struct call_function *function)
{
    uint32_t index = hash_table_intern(&table->entries, function);
    struct call_function *entry = function_table_get(table, index);
    if (entry->name)
        return index;
    *entry = *function;
    struct name_entry *first =
        hash_table_upsert(&table->first_by_name, &(struct name_entry){entry->name, entry->binary, entry->command, 0});
    if (first->entry_plus_one)
        entry->has_name_collision = function_table_get(table, first->entry_plus_one - 1)->has_name_collision = true;
    else
        first->entry_plus_one = index + 1;
    return index;
}

static uint32_t add_function(struct function_table *table, const struct function_lookup *lookup)
{
    const struct recording *recording = table->recording;
    struct call_function entry = {FUNCTION_UNKNOWN, lookup->binary, lookup->command, .file = ""};
    entry.binary_name = function_table_get_string(table, recording_get_binary(recording, lookup->binary)->name);
    entry.build_name = function_table_get_build_name(table, lookup->binary);
    if (lookup->function == RECORDING_NONE) {
        AUTO_FREE char *name = display_name_format_unknown(recording, lookup->binary);
        entry.name = intern_printable(table, name);
        return add_entry(table, &entry);
    }
    const struct recording_function *function = recording_get_function(recording, lookup->function);
    entry.kind = FUNCTION_NAMED;
    entry.name = intern_printable(table, table->names[lookup->function]);
    entry.linkage_name = function->name;
    entry.file = function_table_get_string(table, function->file);
    entry.file_key = string_table_intern(&table->strings, lbasename(entry.file));
    entry.line = function->line;
    return add_entry(table, &entry);
}

uint32_t function_table_add(struct function_table *table, uint32_t function, uint32_t binary, uint32_t command)
{
    struct function_lookup *lookup =
        hash_table_upsert(&table->lookups, &(struct function_lookup){function, binary, command, 0});
    if (!lookup->entry_plus_one)
        lookup->entry_plus_one = add_function(table, lookup) + 1;
    return lookup->entry_plus_one - 1;
}

uint32_t function_table_add_synthetic(struct function_table *table, enum function_kind kind, uint32_t command)
{
    bool is_kernel = kind == FUNCTION_KERNEL;
    const char *binary_name = is_kernel ? KERNEL_BINARY_NAME : "";
    return add_entry(table, &(struct call_function){kind, RECORDING_NONE, command,
                                                    .name = is_kernel ? KERNEL_BINARY_NAME : "[cut stacks]",
                                                    .binary_name = binary_name, .build_name = binary_name, .file = ""});
}
