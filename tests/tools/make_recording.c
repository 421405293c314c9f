/* make_recording DIRECTORY: writes a recording from these lines on standard input, with tabs between fields.
 *   event   NAME KIND
 *   binary  PATH NAME [RECORDED_PATH]   an ELF file, which gives the build ID
 *   other   KIND NAME READ_ERROR
 *   kernel  MODULE BUILD_ID [RELEASE]   kernel code; MODULE is empty for the kernel image
 *   sample  EVENT COUNT IN_KERNEL BINARY:ADDRESS...   from the root; events and binaries count from 0
 *   context END COMMAND CGROUP PERIOD                 of the samples that follow
 *   thread  PID TID [PROCESS_COMMAND]                 of the samples that follow
 *   name    BINARY ADDRESS NAME                       stores a function for that location
 *   label   KEY VALUE
 *   counter NAME VALUE
 *   start   NANOSECONDS                               since 1970
 *   duration NANOSECONDS
 *   run     COUNT FIRST LAST [TARGET]   of a trace of the first event in the first binary
 *   chunks  [RUN_ID FIRST END]          the provenance; without values, none is stored, as in an import.
 *                                       By default, a run ID follows from DIRECTORY and these lines
 *   resolve                    stores the inline stacks, as recording does at its end */
#include <stdio.h>

#include "binary/elf/build_id.h"
#include "binary/elf/elf_file.h"
#include "pipeline/analyzer.h"
#include "recording/kernel/kernel_frames.h"
#include "recording/labels.h"
#include "recording/storage.h"
#include "util/file.h"

static const char *next_field(char **line)
{
    return strsep(line, "\t") ?: "";
}

static unsigned long next_number(char **line)
{
    return strtoul(next_field(line), NULL, 10);
}

static struct error *add_binary(struct recording *recording, char *line)
{
    const char *path = next_field(&line);
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, path);
    CLEANUP(elf_file_deinit) struct elf_file file;
    TRY(elf_file_init(&file, descriptor));
    AUTO_FREE char *build_id = build_id_compute(&file), *code_hash = build_id_hash_code(&file);
    uint32_t binary = recording_add_elf(recording, build_id, code_hash, next_field(&line));
    recording_add_file_metadata(recording, binary, file.header.e_machine, elf_file_get_soname(&file),
                                file_get_mtime(descriptor));
    recording_add_path(recording, binary, line ?: path);
    return NULL;
}

static void add_other(struct recording *recording, char *line)
{
    enum binary_kind kind = next_number(&line);
    const char *name = next_field(&line);
    uint32_t binary = recording_add_binary(recording, kind, name, name);
    recording_get_binary(recording, binary)->read_error = recording_intern(recording, next_field(&line));
}

static void add_kernel(struct recording *recording, char *line)
{
    const char *module = next_field(&line), *build_id = next_field(&line);
    kernel_frames_add_binary(recording, *module ? module : NULL, build_id, next_field(&line), EM_X86_64);
}

static uint32_t next_text(struct recording *recording, char **line)
{
    return recording_intern(recording, next_field(line));
}

static void add_name(struct recording *recording, char *line)
{
    uint32_t binary = next_number(&line);
    uint64_t address = strtoull(next_field(&line), NULL, 16);
    if (recording_is_kernel_binary(recording, binary)) {
        kernel_frames_add_location(recording, binary, address, next_field(&line));
        return;
    }
    uint32_t location = recording_add_location(recording, binary, address);
    struct recording_function function = {.name = next_text(recording, &line)};
    struct recording_frame frame = {RECORDING_NONE, .function = hash_table_intern(&recording->functions, &function)};
    recording_get_location(recording, location)->frame = hash_table_intern(&recording->frames, &frame);
}

static void set_context(struct recording *recording, char *line, struct recording_sample *context)
{
    context->end = next_text(recording, &line);
    context->command = next_text(recording, &line);
    context->cgroup = next_text(recording, &line);
    context->weight.period = next_number(&line);
}

static void add_sample(struct recording *recording, char *line, struct recording_sample sample)
{
    sample.event = next_number(&line);
    sample.weight.count = next_number(&line);
    sample.weight.period *= sample.weight.count;
    sample.in_kernel = next_number(&line);
    while (line) {
        char *address;
        uint32_t binary = strtoul(next_field(&line), &address, 10);
        uint32_t location = recording_add_location(recording, binary, strtoull(address + 1, NULL, 16));
        sample.stack = recording_add_stack(recording, sample.stack, location);
    }
    recording_add_sample(recording, &sample);
}

static void add_run(struct recording *recording, char *line)
{
    struct recording_range run = {.weight.count = next_number(&line)};
    run.weight.period = 1000 * run.weight.count;
    run.half_count = run.weight.count / 2;
    run.first = next_number(&line);
    run.last = next_number(&line);
    run.target_binary = line ? 0 : RECORDING_NONE;
    run.target = next_number(&line);
    recording_add_range(recording, &run);
}

static struct error *add_line(struct recording *recording, char *line, struct recording_sample *context,
                              struct chunk_range *chunks)
{
    const char *kind = next_field(&line);
    if (strcmp(kind, "binary") == 0)
        return add_binary(recording, line);
    if (strcmp(kind, "resolve") == 0)
        return analyzer_symbolize(recording, &(struct binary_locator){0}, ANALYZER_SCOPE_ALL, NULL);
    if (strcmp(kind, "event") == 0) {
        const char *name = next_field(&line);
        recording_add_event(recording, name, next_number(&line), 0);
    } else if (strcmp(kind, "run") == 0) {
        add_run(recording, line);
    } else if (strcmp(kind, "counter") == 0) {
        const char *name = next_field(&line);
        recording_add_counter(recording, name, next_number(&line));
    } else if (strcmp(kind, "start") == 0) {
        recording->start_time = next_number(&line);
    } else if (strcmp(kind, "chunks") == 0) {
        chunks->run_id = next_number(&line);
        chunks->first = next_number(&line);
        chunks->end = next_number(&line);
    } else if (strcmp(kind, "duration") == 0) {
        recording->duration = next_number(&line);
    } else if (strcmp(kind, "other") == 0) {
        add_other(recording, line);
    } else if (strcmp(kind, "kernel") == 0) {
        add_kernel(recording, line);
    } else if (strcmp(kind, "name") == 0) {
        add_name(recording, line);
    } else if (strcmp(kind, "context") == 0) {
        set_context(recording, line, context);
    } else if (strcmp(kind, "thread") == 0) {
        context->pid = next_number(&line);
        context->tid = next_number(&line);
        context->process_command = next_text(recording, &line);
    } else if (strcmp(kind, "label") == 0) {
        const char *key = next_field(&line);
        labels_add(recording, key, next_field(&line));
    } else {
        add_sample(recording, line, *context);
    }
    return NULL;
}

static struct error *make_recording(const char *path)
{
    AUTO_FREE struct bytes input = {0};
    TRY(file_read_descriptor(STDIN_FILENO, "standard input", &input));
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    struct recording_sample context = {RECORDING_NONE, recording_intern(&recording, "complete"), .weight.period = 1000};
    struct chunk_range chunks = {
        hash_table_hash_bytes(path, strlen(path)) ^ hash_table_hash_bytes(input.data, input.size), .end = 1};
    for (char *rest = input.data; rest && *rest;)
        TRY(add_line(&recording, strsep(&rest, "\n"), &context, &chunks));
    AUTO_CLOSE int directory = open(path, O_PATH | O_DIRECTORY);
    labels_apply(&recording);
    provenance_assign(&recording, chunks.run_id, chunks.first, chunks.end);
    return recording_write(&recording, directory, 0);
}

int main(int argc, char **argv)
{
    AUTO_ERROR struct error *error = make_recording(argc == 2 ? argv[1] : ".");
    if (error)
        fprintf(stderr, "%s\n", error->message);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
