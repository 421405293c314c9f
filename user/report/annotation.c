#include "report/annotation.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "report/disassembly.h"
#include "report/jumps.h"
#include "util/container/range_map.h"

enum {
    HOTTEST_LINE_COUNT = 5,
    PRECISE_WITHOUT_SKID = 2, /* ":p" promises only a constant skid. */
};

enum row_kind {
    ROW_GAP,  /* The next instruction is not adjacent to the previous one. */
    ROW_HOST, /* The next instruction is inlined into a different function. */
    ROW_LINE,
    ROW_INSTRUCTION,
};

struct annotation_row {
    enum row_kind kind;
    const struct disassembly_instruction *instruction; /* In this row, or else the next one. */
    const struct disassembly_line *line;
    size_t link;
};

struct annotation_rows {
    struct annotation_row *items;
    size_t count, capacity;
};

bool annotation_may_skid(const struct report *report)
{
    static const char *const exact_events[] = {"mem:*:x*", "*faults*", "context-switches*"};
    for (size_t i = 0; i < ARRAY_SIZE(exact_events); i++)
        if (fnmatch(exact_events[i], report_get_event_name(report), 0) == 0)
            return false;
    return report_get_event(report)->precise < PRECISE_WITHOUT_SKID;
}

static void build_rows(const struct disassembly *code, struct annotation_rows *rows)
{
    const struct disassembly_instruction *previous =
        &(struct disassembly_instruction){.assembly = "", .inlined_into = ""};
    const struct disassembly_line *last_line = NULL, *last_inlined = NULL;
    ARRAY_FOR_EACH (item, code->instructions) {
        const struct disassembly_line *line = disassembly_get_line(code, item->line);
        const struct disassembly_line *inlined = disassembly_get_line(code, item->inlined_line);
        bool is_new_host = strcmp(item->inlined_into, previous->inlined_into) != 0;
        if (is_new_host || (*previous->assembly && previous->address + previous->size != item->address))
            ARRAY_PUSH(*rows, (struct annotation_row){is_new_host ? ROW_HOST : ROW_GAP, .instruction = item});
        if (line && (is_new_host || line != last_line || (last_inlined && !inlined))) {
            ARRAY_PUSH(*rows, (struct annotation_row){ROW_LINE, item, .line = last_line = line});
            last_inlined = NULL;
        }
        if (inlined && inlined != last_inlined)
            ARRAY_PUSH(*rows, (struct annotation_row){ROW_LINE, item, .line = last_inlined = inlined});
        ARRAY_PUSH(*rows, (struct annotation_row){ROW_INSTRUCTION, .instruction = previous = item});
    }
}

/* Links each jump to the row of its target. `first` is the listing index that row 0 will have. */
static void link_jumps(struct annotation_rows *rows, size_t first, struct jump_list *jumps)
{
    for (size_t i = 0; i < rows->count; i++) {
        uint64_t target = rows->items[i].instruction->jump;
        size_t end = COUNT_WHILE(rows->count, k, rows->items[k].instruction->address <= target);
        if (rows->items[i].kind != ROW_INSTRUCTION || !end || rows->items[end - 1].instruction->address != target)
            continue;
        rows->items[i].link = first + end - 1;
        ARRAY_PUSH(*jumps, (struct jump_arrow){i, end - 1});
    }
}

/* The cell is blank if `weight` has no samples. */
static char *format_share(struct weight weight, struct weight total)
{
    return weight.count ? string_format("%6.2f%%", weight_get_share(weight, total)) : string_format("%7s", "");
}

static char *format_line(const struct disassembly_line *line)
{
    if (*line->inlined)
        return string_format("  %s:%u  %s  (inlined %s)", lbasename(line->file), line->number, line->source,
                             line->inlined);
    return string_format("%s:%u  %s", lbasename(line->file), line->number, line->source);
}

static void add_row(const struct report *report, const struct disassembly *code, const struct annotation_row *row,
                    const char *margin, struct listing *listing)
{
    const struct disassembly_instruction *item = row->instruction;
    if (row->kind == ROW_INSTRUCTION) {
        AUTO_FREE char *self = format_share(item->self, code->self), *calls = format_share(item->calls, report->total);
        AUTO_FREE char *target = *item->target ? string_format(" <%s>", item->target) : NULL;
        AUTO_FREE char *ratio = item->traced.count
                                    ? string_format("  ; taken %.1f%% of %" PRIu64,
                                                    weight_get_share(item->taken, item->traced), item->traced.count)
                                    : NULL;
        struct listing_row *added = listing_add(listing, "%7s %s %s %s     %" PRIx64 "  %s%s%s", "", self, calls,
                                                margin, item->address, item->assembly, target ?: "", ratio ?: "");
        added->share = weight_get_share(item->self, code->self);
        added->link = row->link;
    } else if (row->kind == ROW_LINE) {
        AUTO_FREE char *share = format_share(row->line->self, code->self), *line = format_line(row->line);
        listing_add(listing, "%s %15s %s %s", share, "", margin, line);
    } else if (row->kind == ROW_HOST) {
        listing_add(listing, "%23s %s ... %s%s", "", margin, *item->inlined_into ? "inlined into " : "not inlined",
                    item->inlined_into);
    } else {
        listing_add(listing, "%23s %s ...", "", margin);
    }
}

static size_t add_body(const struct report *report, const struct disassembly *code, struct listing *listing)
{
    listing_add(listing, ANNOTATION_HEADER);
    AUTO_FREE struct annotation_rows rows = {0};
    build_rows(code, &rows);
    AUTO_FREE struct jump_list jumps = {0};
    link_jumps(&rows, listing->count, &jumps);
    CLEANUP(jump_margin_deinit) struct jump_margin margin;
    jump_margin_init(&margin, rows.count, &jumps);
    size_t hottest = listing->count - 1;
    for (size_t i = 0; i < rows.count; i++) {
        AUTO_FREE char *arrows = jump_margin_format_row(&margin, i);
        add_row(report, code, &rows.items[i], arrows, listing);
        if (listing->items[listing->count - 1].share > listing->items[hottest].share)
            hottest = listing->count - 1;
    }
    return hottest;
}

static int compare_lines(const void *left_line, const void *right_line)
{
    const struct disassembly_line *left = left_line, *right = right_line;
    return COMPARE(right->self.period, left->self.period) ?: COMPARE(left->number, right->number);
}

static void add_hottest_lines(const struct disassembly *code, struct listing *listing)
{
    AUTO_ARRAY(struct disassembly_line, lines);
    ARRAY_FOR_EACH (line, code->lines)
        if (line->self.count && !*line->inlined)
            ARRAY_PUSH(lines, *line);
    if (lines.count < 2)
        return;
    ARRAY_SORT(lines, compare_lines);
    listing_add(listing, "Hottest lines");
    for (size_t i = 0; i < lines.count && i < HOTTEST_LINE_COUNT; i++) {
        AUTO_FREE char *line = format_line(&lines.items[i]);
        listing_add(listing, "%6.2f%%  %s", weight_get_share(lines.items[i].self, code->self), line);
    }
    listing_add_blank(listing);
}

static void add_notes(const struct report *report, const struct disassembly *code, struct listing *listing)
{
    listing_add(listing, "Line and Self are shares of those. Calls is the share of all samples that lie below a call.");
    if (!stack_ends_are_complete(&report->ends))
        listing_add(listing, "Calls is a lower bound, since stacks are truncated.");
    if (annotation_may_skid(report))
        listing_add(listing, "%s is not precise: a sample may have skidded to a later instruction or line.",
                    report_get_event_name(report));
    if (code->error)
        listing_add(listing, "No disassembly: %s", code->error->message);
    ARRAY_FOR_EACH (note, code->notes)
        listing_add(listing, "%s", *note);
    listing_add_blank(listing);
}

size_t annotation_add(const struct report *report, const struct call_function *function, struct listing *listing)
{
    CLEANUP(disassembly_deinit) struct disassembly code;
    disassembly_init(&code, report, function);
    AUTO_FREE char *label = report_format_label(function, report_get_inline_suffix(function));
    listing_add(listing, "%s in %s: %" PRIu64 " samples (%.2f%%), with the code inlined into it.", label,
                function->build_name, code.self.count, weight_get_share(code.self, report->total));
    add_notes(report, &code, listing);
    add_hottest_lines(&code, listing);
    return add_body(report, &code, listing);
}
