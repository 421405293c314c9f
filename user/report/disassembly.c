#include "report/disassembly.h"

#include <sys/stat.h>

#include "binary/function_index.h"
#include "report/binary_reader.h"
#include "report/source_files.h"
#include "symbolize/display_name.h"

/* The worker's state. Its reply is an error message or "", then the instructions, the lines and the notes. Each of the
 * three lists ends with a zeroed or empty field, and an item's strings follow the item. */
struct disassembler {
    const struct report *report;
    const struct call_function *function;
    const struct sample_selection *selection;
    const struct binary *binary;       /* NULL if loading failed. */
    struct function_index *functions;  /* Of `binary`. */
    const struct instruction_set *set; /* NULL if its code cannot be decoded. */
    struct hash_table sampled;         /* The function's struct recording_location, keyed by address. */
    struct instruction_list instructions;
    struct string_table strings;
    struct hash_table lines; /* struct disassembly_line, keyed by `number` and pointers into `strings`. */
    bool has_ambiguous_ranges;
};

/* Converts the recording's frame `index` and its outer frames to an inline stack. */
static void get_stored_stack(const struct recording *recording, uint32_t index, struct inline_stack *stack)
{
    stack->count = 0;
    for (; index != RECORDING_NONE; index = recording_get_frame(recording, index)->outer) {
        const struct recording_frame *frame = recording_get_frame(recording, index);
        const struct recording_function *function = recording_get_function(recording, frame->function);
        ARRAY_PUSH(*stack, (struct inline_frame){recording_get_string(recording, function->name),
                                                 recording_get_string(recording, function->file),
                                                 recording_get_string(recording, frame->file), function->line,
                                                 .line = frame->line});
    }
}

/* Returns the outermost level of `stack` that is the function, or -1. */
static ssize_t find_function_level(const struct disassembler *disassembler, const struct inline_stack *stack)
{
    const struct call_function *function = disassembler->function;
    const char *name = recording_get_string(disassembler->selection->recording, function->linkage_name);
    for (ssize_t level = stack->count; level--;) {
        const struct inline_frame *frame = &stack->items[level];
        if (strcmp(frame->name, name) == 0 &&
            (!frame->declared_line || !function->line ||
             (frame->declared_line == function->line &&
              strcmp(lbasename(frame->declared_file), lbasename(function->file)) == 0)))
            return level;
        if (disassembler->report->options.without_inlined)
            break;
    }
    return -1;
}

static void find_sampled_addresses(struct disassembler *disassembler)
{
    const struct recording *recording = disassembler->selection->recording;
    AUTO_FREE struct inline_stack stack = {0};
    const struct binary_row_index *row_index = disassembler->report->row_index;
    const struct row_indexes *rows = row_index ? &row_index->items[disassembler->function->binary].locations : NULL;
    for (uint32_t i = 0; i < (rows ? rows->count : recording->locations.count); i++) {
        const struct recording_location *location = recording_get_location(recording, rows ? rows->items[i] : i);
        if (location->binary != disassembler->function->binary)
            continue;
        get_stored_stack(recording, location->frame, &stack);
        if (find_function_level(disassembler, &stack) >= 0)
            *(struct recording_location *)hash_table_upsert(&disassembler->sampled, location) = *location;
    }
}

DEFINE_COMPARATOR(compare_instructions, struct instruction, address)

static bool decode_symbol(struct disassembler *disassembler, const struct symbol *symbol, struct hash_table *decoded)
{
    if (hash_table_find(decoded, &symbol->address) != HASH_TABLE_NONE)
        return true;
    const struct binary *binary = disassembler->binary;
    if (!instruction_set_decode(disassembler->set, &binary->files.code.elf, &binary->symbols, symbol,
                                &disassembler->instructions))
        return false;
    hash_table_intern(decoded, &symbol->address);
    return true;
}

/* A sampled address that cannot be decoded becomes a one-byte instruction. */
static void find_instructions(struct disassembler *disassembler)
{
    CLEANUP(hash_table_deinit) struct hash_table decoded = HASH_TABLE_OF_KEYS(uint64_t);
    HASH_TABLE_FOR_EACH (struct recording_location, sampled, disassembler->sampled) {
        const struct symbol *symbol =
            disassembler->set ? function_index_find(disassembler->functions, sampled->address) : NULL;
        if (symbol && (symbol->cold || symbol->hot))
            decode_symbol(disassembler, symbol->cold ?: symbol->hot, &decoded);
        if (!symbol || !decode_symbol(disassembler, symbol, &decoded))
            ARRAY_PUSH(disassembler->instructions, (struct instruction){.address = sampled->address, .size = 1});
    }
    ARRAY_SORT(disassembler->instructions, compare_instructions);
}

/* Prefers the recording's frames where they have more detail, as when the debug file is on another machine. */
static void find_inline_stack(const struct disassembler *disassembler, const struct instruction *instruction,
                              struct inline_stack *stack)
{
    stack->count = 0;
    if (disassembler->binary)
        function_index_lookup(disassembler->functions, instruction->address, stack);
    for (uint64_t offset = 0; offset < instruction->size && (!stack->count || !stack->items[0].declared_line);
         offset++) {
        uint32_t index = hash_table_find(&disassembler->sampled, &(uint64_t){instruction->address + offset});
        if (index == HASH_TABLE_NONE)
            continue;
        uint32_t frame = ((struct recording_location *)hash_table_at(&disassembler->sampled, index))->frame;
        const struct recording *recording = disassembler->selection->recording;
        if (find_function_level(disassembler, stack) < 0 || recording_get_frame(recording, frame)->line)
            get_stored_stack(recording, frame, stack);
    }
}

/* Adds `self` to the line of `frame`. Returns its index, or HASH_TABLE_NONE if the frame has no line. */
static uint32_t add_line(struct disassembler *disassembler, const struct inline_frame *frame, bool inlined,
                         struct weight self)
{
    if (!frame->line)
        return HASH_TABLE_NONE;
    uint32_t file = string_table_intern(&disassembler->strings, frame->file);
    uint32_t name = string_table_intern(&disassembler->strings, frame->name);
    char *const *strings = disassembler->strings.items;
    struct disassembly_line key = {strings[file], inlined ? strings[name] : NULL, .number = frame->line};
    uint32_t index = hash_table_intern(&disassembler->lines, &key);
    weight_add(&((struct disassembly_line *)hash_table_at(&disassembler->lines, index))->self, self);
    return index;
}

static void write_display_name(FILE *output, const char *linkage_name)
{
    AUTO_FREE char *name = linkage_name ? display_name_format_function(linkage_name) : NULL;
    reply_write_string(output, name);
}

/* Sets `item->jump`, and writes `item` with its assembly and the name of its target. */
static void write_instruction(const struct disassembler *disassembler, const struct instruction *instruction,
                              struct disassembly_instruction *item, FILE *output)
{
    const struct binary *binary = disassembler->binary;
    const struct symbol *symbol =
        disassembler->set ? function_index_find(disassembler->functions, instruction->address) : NULL;
    const uint8_t *code =
        symbol ? elf_file_get_code(&binary->files.code.elf, instruction->address, instruction->size) : NULL;
    bool has_assembly = code && disassembler->set->disassemble, is_call = instruction->kind == INSTRUCTION_CALL;
    AUTO_FREE char *assembly = has_assembly ? disassembler->set->disassemble(code, instruction) : NULL;
    bool has_target = code && instruction_is_direct(instruction) && instruction->target != INSTRUCTION_NO_TARGET;
    const struct symbol *target = has_target ? function_index_find(disassembler->functions, instruction->target) : NULL;
    item->jump = has_target && !is_call ? instruction->target : INSTRUCTION_NO_TARGET;
    reply_write(output, item, sizeof(*item));
    reply_write_string(output, has_assembly && !assembly ? "(bad)" : assembly);
    write_display_name(output, target && (target != symbol || is_call) ? target->name : NULL);
}

static void write_instructions(struct disassembler *disassembler, FILE *output)
{
    AUTO_FREE struct instruction_weight *weights = instruction_weights_compute(
        disassembler->selection, disassembler->function->binary, &disassembler->instructions);
    AUTO_FREE struct inline_stack stack = {0};
    ARRAY_FOR_EACH (instruction, disassembler->instructions) {
        find_inline_stack(disassembler, instruction, &stack);
        ssize_t level = find_function_level(disassembler, &stack);
        if (level < 0)
            continue;
        const struct instruction_weight *weight = &weights[instruction - disassembler->instructions.items];
        struct disassembly_instruction item = {instruction->address, instruction->size, .self = weight->self,
                                               .calls = weight->calls};
        if (instruction->kind == INSTRUCTION_CONDITIONAL_JUMP && !disassembler->has_ambiguous_ranges) {
            item.traced = item.taken = weight->taken;
            weight_add(&item.traced, weight->not_taken);
        }
        item.line = add_line(disassembler, &stack.items[level], false, weight->self);
        item.inlined_line = level ? add_line(disassembler, &stack.items[0], true, weight->self) : HASH_TABLE_NONE;
        write_instruction(disassembler, instruction, &item, output);
        write_display_name(output, (size_t)level + 1 < stack.count ? stack.items[stack.count - 1].name : NULL);
    }
    reply_write(output, &(struct disassembly_instruction){0}, sizeof(struct disassembly_instruction));
}

static void write_note(FILE *output, const char *subject, const char *message)
{
    AUTO_FREE char *note = subject ? concat(subject, message, NULL) : NULL;
    if (note)
        reply_write_string(output, note);
}

static void write_lines_and_notes(const struct disassembler *disassembler, FILE *output)
{
    const struct file_search_match *code = disassembler->binary ? &disassembler->binary->files.code : NULL;
    struct stat status;
    CLEANUP(source_files_deinit)
    struct source_files sources = {
        &disassembler->report->locator->debug_directories,
        .build_time = code && code->path && fstat(code->descriptor, &status) == 0 ? status.st_mtime : 0};
    HASH_TABLE_FOR_EACH (struct disassembly_line, line, disassembler->lines) {
        AUTO_FREE char *source = source_files_read_line(&sources, line->file, line->number);
        line->has_source = source != NULL;
        reply_write(output, line, sizeof(*line));
        reply_write_string(output, line->file);
        reply_write_string(output, source);
        write_display_name(output, line->inlined);
    }
    reply_write(output, &(struct disassembly_line){0}, sizeof(struct disassembly_line));
    write_note(output, sources.missing_path,
               " cannot be read; pass --debug-dir with a directory that holds the sources.");
    write_note(output, sources.modified_path, " is newer than the binary, so its lines may not match.");
    if (disassembler->has_ambiguous_ranges)
        write_note(output, disassembler->function->binary_name,
                   " also ran in threads that are filtered out. Traces carry no command, process or thread, so "
                   "branch ratios are left out.");
    if (code && !disassembler->lines.count)
        write_note(output, disassembler->function->binary_name,
                   " has no line information here; rebuild with -g, or pass --debug-dir.");
    reply_write_string(output, "");
}

static struct error *find_instruction_set(struct disassembler *disassembler)
{
    const struct file_search_match *code = &disassembler->binary->files.code;
    if (!code->path)
        return error_create(
            "only the binary's debug information was found; pass --debug-dir with a directory that holds the binary");
    TRY(instruction_set_find(&code->elf, &disassembler->set));
    if (!disassembler->set->disassemble)
        return error_create("this bpfsampleprof cannot show AArch64 code; install libcapstone-dev and rebuild it");
    return NULL;
}

static struct error *write_reply(void *argument, const struct sample_selection *selection, const struct binary *binary,
                                 const struct error *load_error, FILE *output)
{
    struct disassembler *disassembler = argument;
    disassembler->selection = selection;
    disassembler->binary = binary;
    CLEANUP(function_index_deinit) struct function_index functions;
    function_index_init(
        &functions, binary,
        recording_get_binary_name(disassembler->report->selection->recording, disassembler->function->binary));
    disassembler->functions = &functions;
    AUTO_ERROR struct error *decoder_error = binary ? find_instruction_set(disassembler) : NULL;
    const struct error *error = load_error ?: decoder_error;
    reply_write_string(output, error ? error->message : "");
    disassembler->has_ambiguous_ranges = disassembler->report->selection->recording->ranges.count &&
                                         selection_has_ambiguous_ranges(selection, disassembler->function->binary);
    find_sampled_addresses(disassembler);
    find_instructions(disassembler);
    write_instructions(disassembler, output);
    write_lines_and_notes(disassembler, output);
    hash_table_deinit(&disassembler->sampled);
    hash_table_deinit(&disassembler->lines);
    string_table_deinit(&disassembler->strings);
    free(disassembler->instructions.items);
    return NULL;
}

static struct error *read_reply(struct disassembly *disassembly, struct reply *reply)
{
    const char *message = reply_read_string(reply);
    for (struct disassembly_instruction item; reply_read_value(reply, &item, sizeof(item)), item.size;) {
        item.assembly = reply_read_string(reply);
        item.target = reply_read_string(reply);
        item.inlined_into = reply_read_string(reply);
        weight_add(&disassembly->self, item.self);
        ARRAY_PUSH(disassembly->instructions, item);
    }
    for (struct disassembly_line line; reply_read_value(reply, &line, sizeof(line)), line.number;) {
        line.file = reply_read_string(reply);
        line.source = reply_read_string(reply);
        line.inlined = reply_read_string(reply);
        ARRAY_PUSH(disassembly->lines, line);
    }
    for (const char *note; *(note = reply_read_string(reply));)
        ARRAY_PUSH(disassembly->notes, note);
    return *message ? error_create("%s", message) : reply_check(reply, true);
}

void disassembly_init(struct disassembly *disassembly, const struct report *report,
                      const struct call_function *function)
{
    *disassembly = (struct disassembly){0};
    struct disassembler disassembler = {report, function, .sampled = HASH_TABLE_OF(struct recording_location, binary),
                                        .lines = HASH_TABLE_OF(struct disassembly_line, has_source)};
    struct binary_reader reader = {report, function->binary, write_reply, .argument = &disassembler};
    disassembly->error = binary_reader_run(reader, &disassembly->reply) ?: read_reply(disassembly, &disassembly->reply);
}

void disassembly_deinit(struct disassembly *disassembly)
{
    free(disassembly->instructions.items);
    free(disassembly->lines.items);
    free(disassembly->notes.items);
    error_destroy(disassembly->error);
    reply_deinit(&disassembly->reply);
}
