/* Finds the program counters in a log of gdb, OpenOCD, pyOCD or J-Link Commander. One halt often prints its program
 * counter several times, so only the form of line that gives the most addresses in the code is read. */
#pragma once

#include <regex.h>

#include "binary/elf/elf_summary.h"
#include "util/line_reader.h"

struct debugger_log {
    const struct debugger_log_form *form; /* NULL if the input is no such log. */
    regex_t pattern;
};

enum debugger_log_match {
    DEBUGGER_LOG_OTHER_LINE,
    DEBUGGER_LOG_SAMPLE,
    DEBUGGER_LOG_NO_ADDRESS, /* gdb omits the address of the first instruction of a source line. */
    DEBUGGER_LOG_MALFORMED,
};

/* Chooses the form from the first lines, without advancing `lines`. */
void debugger_log_init(struct debugger_log *log, const struct line_reader *lines, const struct elf_summary *image);
void debugger_log_deinit(struct debugger_log *log);

/* Sets `pc` for DEBUGGER_LOG_SAMPLE. */
enum debugger_log_match debugger_log_match_line(const struct debugger_log *log, const char *line, uint64_t *pc);

/* Describes the chosen form, as a plural noun phrase. */
const char *debugger_log_describe(const struct debugger_log *log);
