#include "import/perf/perf_text.h"

#include "import/perf/perf_branch.h"
#include "import/perf/perf_kernel.h"

/* The `file` of a struct branch_location is 2 * (1 + the file's index), plus 1 if its address is a file offset. */
enum {
    BRANCH_FILE_UNKNOWN = 0,
    BRANCH_FILE_IS_MAPPED = 1,
};

enum {
    MAX_FALL_THROUGH_SIZE = 4096
};

void perf_text_init(struct perf_text *text)
{
    *text = (struct perf_text){
        .frames = HASH_TABLE_OF(struct perf_text_frame, is_sampled),
        .levels = HASH_TABLE_OF_KEYS(struct perf_text_level),
        .stacks = HASH_TABLE_OF_KEYS(struct perf_text_stack),
        .samples = HASH_TABLE_OF(struct recording_sample, weight),
    };
    string_table_intern(&text->names, "");
    perf_mappings_init(&text->mappings);
    branch_records_init(&text->branch_records);
}

void perf_text_deinit(struct perf_text *text)
{
    string_table_deinit(&text->names);
    perf_mappings_deinit(&text->mappings);
    perf_event_table_deinit(&text->events);
    branch_records_deinit(&text->branch_records);
    struct hash_table *tables[] = {&text->frames, &text->levels, &text->stacks, &text->samples};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        hash_table_deinit(tables[i]);
}

static uint32_t locate_frame(struct perf_text *text, struct perf_text_frame frame, uint32_t address_space)
{
    struct perf_location location = {PERF_NOT_PRINTED, HASH_TABLE_NONE, false};
    if (frame.path && !frame.in_kernel)
        location = perf_mappings_locate_in_file(&text->mappings, address_space, frame.address,
                                                perf_text_get_name(text, frame.path));
    else if (!frame.in_kernel && !frame.in_no_file)
        location = perf_mappings_locate(&text->mappings, address_space, frame.address);
    frame.mapped_offset = location.offset;
    frame.file = location.file;
    frame.is_ambiguous = location.is_ambiguous;
    text->has_offset_chains |= frame.in_chain && frame.path && !frame.in_kernel &&
                               location.offset == PERF_NOT_PRINTED && frame.address <= UINT32_MAX;
    return hash_table_intern(&text->frames, &frame);
}

uint32_t perf_text_add_frame(struct perf_text *text, const struct perf_frame *frame, uint32_t address_space,
                             bool in_chain)
{
    struct perf_text_frame key = {
        .address = frame->address,
        .offset = frame->has_offset ? frame->offset : PERF_NOT_PRINTED,
        .symbol = string_table_intern(&text->names, frame->symbol),
        .path = string_table_intern(&text->names, frame->file),
        .in_chain = in_chain,
        .inlined = frame->inlined,
        .in_kernel = perf_kernel_parse_path(frame->address, frame->file).is_kernel,
        .in_no_file = frame->has_file && !*frame->file,
    };
    text->has_inlined |= frame->inlined;
    return locate_frame(text, key, address_space);
}

uint32_t perf_text_relocate_frame(struct perf_text *text, uint32_t index, uint32_t address_space)
{
    return locate_frame(text, *perf_text_get_frame(text, index), address_space);
}

static struct branch_location encode_branch_location(struct perf_location location, uint64_t address)
{
    if (location.offset != PERF_NOT_PRINTED)
        return (struct branch_location){location.offset, 2 * (1 + location.file) + BRANCH_FILE_IS_MAPPED};
    return (struct branch_location){address,
                                    location.file == HASH_TABLE_NONE ? BRANCH_FILE_UNKNOWN : 2 * (1 + location.file)};
}

/* Without a mapping, only the printed file locates an address. */
static struct branch_location locate_unmapped_branch(struct perf_text *text, uint32_t address_space,
                                                     const struct perf_branch_address *side)
{
    const char *path = side->file ? perf_line_take_file(side->file, side->file_end) : "";
    if (!side->address || perf_kernel_parse_path(side->address, path).is_kernel)
        return (struct branch_location){0, BRANCH_FILE_KERNEL};
    if (!*path)
        return (struct branch_location){side->address, BRANCH_FILE_UNKNOWN};
    return encode_branch_location(perf_mappings_locate_in_file(&text->mappings, address_space, side->address, path),
                                  side->address);
}

static inline struct branch_location locate_branch(struct perf_text *text, uint32_t address_space,
                                                   const struct perf_branch_address *side)
{
    struct perf_location location = perf_mappings_locate(&text->mappings, address_space, side->address);
    return location.file == HASH_TABLE_NONE ? locate_unmapped_branch(text, address_space, side)
                                            : encode_branch_location(location, side->address);
}

const char *perf_text_read_branches(struct perf_text *text, struct perf_text_sample *sample, char *string)
{
    while (string[0] == '0' && string[1] == 'x') {
        struct perf_branch branch;
        char *next = perf_branch_parse(string, &branch);
        if (!next)
            return string;
        if (branch.is_taken)
            ARRAY_PUSH(sample->branches, (struct branch_entry){locate_branch(text, sample->address_space, &branch.from),
                                                               locate_branch(text, sample->address_space, &branch.to),
                                                               branch.is_mispredicted});
        string = next;
    }
    return NULL;
}

uint32_t perf_text_add_branch_frame(struct perf_text *text, struct branch_location location)
{
    struct perf_text_frame key = {
        .address = location.address,
        .offset = PERF_NOT_PRINTED,
        .mapped_offset = location.file & BRANCH_FILE_IS_MAPPED ? location.address : PERF_NOT_PRINTED,
        .file = location.file == BRANCH_FILE_UNKNOWN ? HASH_TABLE_NONE : location.file / 2 - 1,
        .in_kernel = location.file == BRANCH_FILE_KERNEL,
    };
    key.file = key.in_kernel ? HASH_TABLE_NONE : key.file;
    return hash_table_intern(&text->frames, &key);
}

/* A sample follows the target of its newest branch, with no branch between. That stands in for a missing address, and
 * gives the file of a call chain's leaf that perf printed as a bare file offset. */
static void complete_leaf(struct perf_text *text, struct perf_text_sample *sample)
{
    struct perf_text_frame leaf =
        sample->frames.count ? *perf_text_get_frame(text, sample->frames.items[0]) : (struct perf_text_frame){0};
    struct branch_location target = sample->branches.items[0].to;
    if (!sample->frames.count) {
        ARRAY_PUSH(sample->frames, perf_text_add_branch_frame(text, target));
    } else if (leaf.in_chain && leaf.file == HASH_TABLE_NONE && !leaf.symbol && !leaf.in_kernel && !leaf.in_no_file &&
               target.file != BRANCH_FILE_KERNEL && target.file & BRANCH_FILE_IS_MAPPED &&
               leaf.address - target.address < MAX_FALL_THROUGH_SIZE) {
        sample->frames.items[0] = perf_text_add_branch_frame(text, (struct branch_location){leaf.address, target.file});
    }
}

/* perf does not mark truncated call chains. One that reaches any of these functions is complete. */
static bool is_root(const char *name)
{
    static const char *const roots[] = {"_start",
                                        "_dl_start_user",
                                        "__libc_start_main",
                                        "__libc_start_call_main",
                                        "start_thread",
                                        "clone",
                                        "__clone",
                                        "clone3",
                                        "__clone3",
                                        "__GI___clone3",
                                        "__GI___clone",
                                        "main",
                                        "runtime.goexit",
                                        "runtime.goexit.abi0"};
    size_t length = strcspn(name, "@");
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
        if (strncmp(name, roots[i], length) == 0 && !roots[i][length])
            return true;
    return false;
}

/* Returns -1 for a kernel function, 1 for a root other than `main`, which is a common leaf, and otherwise 0. The rank
 * rises from callee to caller. */
static int get_frame_rank(const struct perf_text *text, uint32_t index)
{
    const struct perf_text_frame *frame = perf_text_get_frame(text, index);
    const char *name = perf_text_get_name(text, frame->symbol);
    return frame->in_kernel ? -(*name != '\0') : is_root(name) && strcmp(name, "main") != 0;
}

/* Replaces `sample->frames` with the outermost level of each physical frame. Returns the reason why the stack ends. */
static const char *group_levels(struct perf_text *text, struct perf_text_sample *sample)
{
    uint32_t *frames = sample->frames.items;
    size_t count = sample->frames.count;
    sample->frames.count = 0;
    const struct perf_text_frame *inner = NULL;
    size_t next = 0;
    for (; next < count; next++) {
        const struct perf_text_frame *frame = perf_text_get_frame(text, frames[next]);
        /* perf's unwinder produces invalid frames after code without frame pointers. */
        if (inner && !inner->in_kernel && (frame->in_kernel || frame->in_no_file))
            break;
        /* With -F srcline, "(inlined)" is on the next line, and the frame merely lacks a DSO. */
        bool is_same_frame =
            inner && inner->address == frame->address && (inner->inlined || (!inner->path && frame->path));
        struct perf_text_level level = {frames[next], is_same_frame ? frames[--sample->frames.count] : HASH_TABLE_NONE};
        frames[sample->frames.count++] = hash_table_intern(&text->levels, &level);
        inner = frame;
    }
    if (!sample->has_chain)
        return "depth";
    if (!inner || inner->in_kernel || is_root(perf_text_get_name(text, inner->symbol)))
        return "complete";
    return next < count ? "bad_return_address" : "chain_ended";
}

static const struct perf_text_frame *get_level_frame(const struct perf_text *text, uint32_t level)
{
    return perf_text_get_frame(text, ((const struct perf_text_level *)hash_table_at(&text->levels, level))->frame);
}

/* Kernel frames are kept if perf printed one of them as "SYMBOL+OFFSET". Otherwise they become `in_kernel`. */
static void add_stack(struct perf_text *text, struct perf_text_sample *sample)
{
    const uint32_t *levels = sample->frames.items;
    size_t kernel_count = 0;
    bool has_kernel_symbol = false;
    for (; kernel_count < sample->frames.count && get_level_frame(text, levels[kernel_count])->in_kernel;
         kernel_count++)
        has_kernel_symbol |= get_level_frame(text, levels[kernel_count])->offset != PERF_NOT_PRINTED;
    sample->row.in_kernel = kernel_count && !has_kernel_symbol;
    sample->row.stack = HASH_TABLE_NONE;
    for (size_t i = sample->frames.count; i-- > (has_kernel_symbol ? 0 : kernel_count);)
        sample->row.stack = hash_table_intern(
            &text->stacks, &(struct perf_text_stack){sample->row.stack, levels[i], i && i != kernel_count});
}

bool perf_text_add_sample(struct perf_text *text, struct perf_text_sample *sample, struct recording *recording)
{
    if (sample->branches.count)
        complete_leaf(text, sample);
    if (!sample->frames.count)
        return false;
    perf_text_get_frame(text, sample->frames.items[0])->is_sampled = true;
    if (sample->has_chain)
        text->rank_increase += get_frame_rank(text, sample->frames.items[sample->frames.count - 1]) -
                               get_frame_rank(text, sample->frames.items[0]);
    sample->row.end = recording_intern(recording, group_levels(text, sample));
    add_stack(text, sample);
    struct branch_record record = {sample->branches.items, sample->branches.count, sample->has_filtered_branches};
    branch_records_add(&text->branch_records, &record, &sample->row);
    struct recording_sample *sum = hash_table_upsert(&text->samples, &sample->row);
    weight_add(&sum->weight, sample->row.weight);
    struct perf_event_row *event = &text->events.rows.items[sample->row.event];
    weight_add(&event->weight, sample->row.weight);
    event->branch_count += sample->row.has_branch_record ? record.entry_count : 0;
    return true;
}
