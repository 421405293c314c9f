/* Parsers for the lines of `perf script`. Their results point into the line. */
#pragma once

#include "util/memory.h"

#define PERF_MAX_COMMAND_LENGTH 15
#define PERF_ADDRESS_WIDTH 17 /* Of the address of a frame, with the preceding space or tab. */

/* A part of a line. `start` is NULL if the field is absent. */
struct perf_field {
    char *start, *end;
};

/* "COMMAND PID/TID [CPU] MISC TOD TIME: PERIOD EVENT: DATA FRAME TRAILER". perf prints its fields in this order, and -F
 * may have left out any of them. With a call chain, each frame and the trailer are on lines of their own. */
struct perf_header {
    struct perf_field command, event, frame;
    uint32_t pid, tid; /* 0 if absent. A single ID is stored in `tid`. */
    uint64_t period;   /* 0 if absent. */
    uint64_t time;     /* In nanoseconds. */
    bool has_time;
    bool has_only_fields; /* Nothing but branch entries follows the fields up to EVENT. */
    bool is_frame_padded;
    bool has_symbolic_branches; /* The field `brstacksym`, which has no addresses. */
    char *branches;             /* The first entry of the field `brstack`, or NULL. */
    char *record;               /* The rest of the line after "PERF_RECORD_"; NULL in a sample. */
};

/* "ADDRESS SYMBOL+0xOFFSET (FILE)". */
struct perf_frame {
    uint64_t address;
    const char *symbol, *file; /* Empty if absent or unknown. */
    uint64_t offset;
    bool has_offset;
    bool has_file; /* Also true for "[unknown]". */
    bool inlined;
    bool is_truncated; /* The file lacks its closing parenthesis. */
};

/* Whether `header` has a time or an event, which end in a colon and so need no padding to be found. */
static inline bool perf_header_has_label(const struct perf_header *header)
{
    return header->has_time || header->event.start;
}

/* Never fails, and does not modify `line`. With `has_call_chain`, the frames are on the following lines. */
void perf_header_parse(char *line, bool has_call_chain, struct perf_header *header);

/* Writes a NUL after `field` and returns its text, which is empty if the field is absent. */
const char *perf_field_terminate(struct perf_field field);

/* Returns false, and leaves `string` unchanged, unless it begins with an address. Otherwise writes NULs into it. */
bool perf_frame_parse(char *string, struct perf_frame *frame);

/* Terminates and returns the path between the parentheses `opening` and `closing`. It is empty for "[unknown]". */
const char *perf_line_take_file(char *opening, char *closing);

/* If `line` begins like a frame, returns the width of its address with the preceding blanks; otherwise 0. The line may
 * end in a newline. */
size_t perf_line_get_frame_width(char *line);

/* Whether `line` has the fields that follow a call chain. A lone address is one of them if `has_named_frames`. */
bool perf_line_is_trailer(char *line, bool has_named_frames);

/* Whether `line` is an instruction of the field `brstackinsn`. It may end in a newline. */
bool perf_line_is_instruction(char *line);

/* Whether `line` has the field `srcline`: "FILE:LINE" or "DSO[ADDRESS]". */
bool perf_line_is_source_location(char *line);

/* Whether `line` is one of the messages that perf prints between samples. */
bool perf_line_is_message(const char *line);
