#include "fuzz/harness.h"

#include <sys/mman.h>
#include <zlib.h>

#include "cli/commands.h"
#include "export/formats.h"
#include "recording/codec.h"
#include "recording/limits.h"
#include "recording/storage.h"
#include "util/file.h"
#include "util/process/worker.h"

void harness_store(const char *name, const void *data, size_t size)
{
    unlink(name);
    AUTO_CLOSE int file = open(name, O_WRONLY | O_CREAT, 0600);
    REQUIRE(write(file, data, size) == (ssize_t)size);
}

uint32_t harness_choice(const uint8_t *data, size_t size)
{
    return crc32_z(0, data, size);
}

void harness_run(struct error *(*command)(int argc, char **argv, int *status), const char **words)
{
    int count = 0, status = 0;
    while (words[count])
        count++;
    error_destroy(command(count, (char **)words, &status));
}

/* Splits `description`, in which each line but the first starts with a format's name. Omits the formats that run
 * another program. */
static struct string_list list_in_process_formats(char *description)
{
    struct string_list names = {0};
    strsep(&description, "\n");
    for (char *line; (line = strsep(&description, "\n"));) {
        const struct export_format *format;
        REQUIRE(!export_format_find(strtok_r(line, " ", &line), &format));
        if (!format->runs_program)
            ARRAY_PUSH(names, format->name);
    }
    return names;
}

bool harness_store_recording(const struct recording *recording)
{
    unlink(RECORDING_FILE);
    AUTO_ERROR struct error *refusal = recording_write(recording, AT_FDCWD, 0);
    return !refusal;
}

void harness_use(const struct recording *recording, const char *function, uint32_t choice)
{
    if (!harness_store_recording(recording))
        return;
    AUTO_FREE char *annotate = concat("--annotate=", *function ? function : "main", NULL);
    const char *views[] = {"--no-inline", "--tree",      "--callers",  "--inlines",
                           "--diff=.",    "--by=thread", "--by=build", annotate};
    AUTO_FREE char *description = export_formats_describe();
    AUTO_FREE struct string_list formats = list_in_process_formats(description);
    size_t use = choice / 2 % (formats.count + ARRAY_SIZE(views));
    if (use < formats.count)
        HARNESS_RUN(command_export, ".", "--format", formats.items[use], "-o", "/dev/null");
    else
        HARNESS_RUN(command_report, ".", views[use - formats.count], choice % 2 ? "--json" : "--stdio");
}

void harness_check_import(const struct recording *recording)
{
    AUTO_ERROR struct error *refusal = recording_check_limits(recording);
    uint64_t accounted = recording_sum_counters(recording, "lost.");
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        accounted += sample->weight.count;
    REQUIRE(refusal || accounted == recording_get_counter(recording, "samples.taken"));
    AUTO_FREE struct bytes body = recording_encode(recording);
    CLEANUP(recording_deinit) struct recording decoded;
    recording_init(&decoded);
    REQUIRE(!recording_decode(&decoded, body.data, body.size));
}

/* The linker puts these two in place of the workers' functions. A job runs at once and in this process, where
 * the fuzzer sees its coverage and its faults. An error's message replaces the output. */
struct error *__wrap_worker_start(struct worker *worker, const struct worker_job *job)
{
    int output = memfd_create("worker", 0);
    FILE *stream = fdopen(dup(output), "w");
    AUTO_CLOSE int opened = -1;
    AUTO_ERROR struct error *error = job->open ? job->open(job->argument, &opened) : NULL;
    error = error ?: job->run(job->argument, stream);
    REQUIRE(fclose(stream) == 0);
    if (error)
        REQUIRE(ftruncate(output, 0) == 0 && pwrite(output, error->message, strlen(error->message), 0) > 0);
    *worker = (struct worker){.process = error != NULL, .exit_pipe = output, .output = output};
    return NULL;
}

struct error *__wrap_worker_finish(struct worker *worker, struct bytes *output)
{
    AUTO_CLOSE int descriptor = worker->output;
    AUTO_FREE struct bytes content = {0};
    REQUIRE(lseek(descriptor, 0, SEEK_SET) == 0 && !file_read_descriptor(descriptor, "a result", &content));
    if (worker->process)
        return error_create("%s", content.data);
    *output = (struct bytes){TAKE(content.data), content.size};
    return NULL;
}
