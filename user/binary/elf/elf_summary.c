#include "binary/elf/elf_summary.h"

#include <inttypes.h>

#include "binary/elf/build_id.h"
#include "binary/elf/embedded_file.h"
#include "binary/unwind/unwind_builder.h"
#include "util/process/reply.h"

/* An embedded file is extracted to memory. */
#define EMBEDDED_GIBIBYTES_LIMIT 1
#define EMBEDDED_SIZE_LIMIT ((uint64_t)EMBEDDED_GIBIBYTES_LIMIT << 30)

static struct code_layout compute_layout(const struct elf_file *file, const struct elf_summary *summary)
{
    if (!summary->segment_count)
        return (struct code_layout){0};
    const struct elf_segment *last = &summary->segments[summary->segment_count - 1];
    const struct elf_segment *first = summary->segments, *run = last;
    while (run > first && run[-1].address - run[-1].offset == last->address - last->offset)
        run--;
    struct code_layout layout = {first->offset, last->offset + last->size, first->size,
                                 .last_size = last->offset + last->size - run->offset};
    uint64_t code_shift = last->address - (last->offset - summary->embedded_start);
    GElf_Phdr load;
    if (elf_file_find_segment(file, PT_LOAD, &load))
        layout.gap_shift = load.p_vaddr - load.p_offset - code_shift;
    for (int index = 0; gelf_getphdr(file->elf, index, &load); index++) {
        if (load.p_type == PT_LOAD && load.p_vaddr > last->address) {
            layout.next_shift = load.p_vaddr - load.p_offset - code_shift;
            break;
        }
    }
    return layout;
}

static struct error *summarize_file(const struct elf_file *file, struct elf_summary *summary)
{
    if (file->segments.count > ELF_SUMMARY_SEGMENT_LIMIT)
        return error_create("the file has %zu executable segments; the limit is %d", file->segments.count,
                            ELF_SUMMARY_SEGMENT_LIMIT);
    if (summary->embedded_size > EMBEDDED_SIZE_LIMIT)
        return error_create("the embedded ELF file has %" PRIu64 " bytes; the limit is %d GiB", summary->embedded_size,
                            EMBEDDED_GIBIBYTES_LIMIT);
    summary->machine = file->header.e_machine;
    ARRAY_FOR_EACH (segment, file->segments)
        summary->segments[summary->segment_count++] =
            (struct elf_segment){summary->embedded_start + segment->offset, segment->address, segment->size};
    summary->layout = compute_layout(file, summary);
    AUTO_FREE char *build_id = build_id_compute(file), *code_hash = build_id_hash_code(file);
    snprintf(summary->build_id, sizeof(summary->build_id), "%s", build_id);
    snprintf(summary->code_hash, sizeof(summary->code_hash), "%s", code_hash);
    snprintf(summary->soname, sizeof(summary->soname), "%s", elf_file_get_soname(file));
    return NULL;
}

static struct bytes build_table(const struct elf_summary_request *request, const struct elf_file *file,
                                const struct elf_summary *summary)
{
    struct file_search search = {summary->build_id,
                                 *summary->embedded_name ? summary->embedded_name : lbasename(request->path),
                                 request->descriptor,
                                 .paths = {.items = (const char *[]){request->path}, .count = 1},
                                 .debug_directories = request->debug_directories,
                                 .code_hash = summary->code_hash,
                                 .skips_debuginfod = true};
    return unwind_table_build(file, summary->embedded_start, &search);
}

/* The reply is the reason for rejecting the file, or else an empty string, the summary and the unwind table. */
struct error *elf_summary_run(void *argument, FILE *output)
{
    const struct elf_summary_request *request = argument;
    CLEANUP(elf_file_deinit) struct elf_file outer = {0};
    CLEANUP(embedded_file_deinit) struct embedded_file embedded = {0};
    AUTO_ERROR struct error *error = elf_file_init(&outer, request->descriptor);
    const struct elf_file *file = &outer;
    struct elf_summary summary = {0};
    if (!elf_file_has_code_at(&outer, request->code_offset) &&
        embedded_file_init(&embedded, request->descriptor, request->code_offset)) {
        file = &embedded.elf;
        summary = (struct elf_summary){.embedded_start = embedded.start, .embedded_size = embedded.size};
        snprintf(summary.embedded_name, sizeof(summary.embedded_name), "%s",
                 embedded.name ?: lbasename(elf_file_get_soname(file)));
        error_destroy(TAKE(error));
    } else if (!outer.elf) {
        return TAKE(error);
    }
    error = error ?: summarize_file(file, &summary);
    reply_write_string(output, error ? error->message : NULL);
    if (error)
        return NULL;
    AUTO_FREE struct bytes unwind_table = {0};
    if (request->needs_table && request->needs_table(request->context, &summary))
        unwind_table = build_table(request, file, &summary);
    reply_write(output, &summary, sizeof(summary));
    reply_write(output, unwind_table.data, unwind_table.size);
    return NULL;
}

struct error *elf_summary_read(int descriptor, struct elf_summary *summary)
{
    struct elf_summary_request request = {.descriptor = descriptor};
    struct worker worker;
    TRY(worker_start(&worker, &(struct worker_job){elf_summary_run, &request, .descriptor = descriptor}));
    AUTO_FREE struct bytes unwind_table = {0};
    return elf_summary_finish(&worker, summary, &unwind_table, &(bool){false});
}

bool elf_summary_is_equal(const struct elf_summary *left, const struct elf_summary *right)
{
    return strcmp(left->code_hash, right->code_hash) == 0 && strcmp(left->build_id, right->build_id) == 0 &&
           memcmp(left->segments, right->segments, sizeof(left->segments)) == 0 &&
           left->embedded_start == right->embedded_start && left->embedded_size == right->embedded_size;
}

/* The build ID and the code hash become part of a file name, so they must be hexadecimal. */
static bool validate_summary(struct elf_summary *summary)
{
    summary->build_id[sizeof(summary->build_id) - 1] = '\0';
    summary->code_hash[sizeof(summary->code_hash) - 1] = '\0';
    summary->soname[sizeof(summary->soname) - 1] = '\0';
    summary->embedded_name[sizeof(summary->embedded_name) - 1] = '\0';
    return build_id_is_valid(summary->build_id) && build_id_is_valid(summary->code_hash) &&
           !strchr(summary->embedded_name, '/') && summary->embedded_size <= EMBEDDED_SIZE_LIMIT &&
           summary->segment_count <= ELF_SUMMARY_SEGMENT_LIMIT;
}

struct error *elf_summary_finish(struct worker *worker, struct elf_summary *summary, struct bytes *unwind_table,
                                 bool *is_rejected)
{
    *is_rejected = false;
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_receive(&reply, worker));
    const char *rejection = reply_read_string(&reply);
    *is_rejected = *rejection;
    if (*is_rejected)
        return error_create("%s", rejection);
    reply_read_value(&reply, summary, sizeof(*summary));
    struct bytes field = reply_read_bytes(&reply);
    TRY(reply_check(&reply, validate_summary(summary)));
    *unwind_table = (struct bytes){memmove(TAKE(reply.buffer.data), field.data, field.size), field.size};
    return NULL;
}

uint64_t elf_summary_offset_to_address(const struct elf_summary *summary, uint64_t offset)
{
    /* An offset outside every segment is translated by the first segment, and so matches no symbol. */
    const struct elf_segment *segment = summary->segments;
    for (uint32_t i = 0; i < summary->segment_count; i++)
        if (offset - summary->segments[i].offset < summary->segments[i].size)
            segment = &summary->segments[i];
    return offset - segment->offset + segment->address;
}

bool elf_summary_contains_address(const struct elf_summary *summary, uint64_t address)
{
    for (uint32_t i = 0; i < summary->segment_count; i++)
        if (address - summary->segments[i].address < summary->segments[i].size)
            return true;
    return false;
}
