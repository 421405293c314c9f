/* Reads a text file of any size line by line, in a fixed-size buffer. Lines end in LF, CRLF or CR. */
#pragma once

#include "util/container/array.h"
#include "util/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PERF_DATA_MAGIC "PERFILE2"
#define LINE_LIMIT (256 << 10) /* In bytes. C++ names make the lines of `perf script` long. */
#define LINE_LOOKAHEAD 64      /* In bytes from the end of a line: so much of the following text is at `next`. */

struct line_reader {
    const char *name; /* For messages. */
    uint64_t number;  /* The number of the last line that was read, from 1. */
    int descriptor;   /* -1 after the end of the file. */
    char *buffer, *next, *end;
};

/* "-" is standard input. Deinit even after a failure. */
struct error *line_reader_init(struct line_reader *reader, const char *path);
/* Takes ownership of `descriptor`. If it is -1, the error is from errno. */
struct error *line_reader_init_descriptor(struct line_reader *reader, int descriptor, const char *name);
void line_reader_deinit(struct line_reader *reader);

/* Sets `line` to the next line, or to NULL at the end. The caller may modify the line, which is valid until the next
 * call. */
struct error *line_reader_read_line(struct line_reader *reader, char **line);

/* Reads all remaining bytes, which need not be text. The caller frees `rest`, also after a failure. */
struct error *line_reader_read_rest(struct line_reader *reader, struct bytes *rest);

/* Returns a new reader over a copy of the buffered lines, without consuming them. Its lines are valid until its
 * deinit. */
struct line_reader line_reader_peek(const struct line_reader *reader);

/* "NAME: line NUMBER: message". */
MUST_CHECK ERROR_FORMAT(3) struct error *line_reader_create_error(const struct line_reader *reader, uint64_t number,
                                                                  const char *format, ...);
