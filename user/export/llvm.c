/* Writes LLVM's text sample profile. docs/formats.md gives the grammar. */
#include "export/formats.h"

/* A large profile has millions of numbers, on which fprintf() would take a tenth of the whole export. */
static void write_number(const char *prefix, uint64_t number, FILE *output)
{
    char digits[20], *first = digits + sizeof(digits);
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    fputs_unlocked(prefix, output);
    fwrite_unlocked(first, 1, digits + sizeof(digits) - first, output);
}

static void begin_line(int depth, FILE *output)
{
    putc_unlocked('\n', output);
    while (depth--)
        putc_unlocked(' ', output);
}

static void write_location(struct source_location location, int depth, FILE *output)
{
    begin_line(depth, output);
    write_number("", location.offset, output);
    if (location.discriminator)
        write_number(".", location.discriminator, output);
}

static void write_named_count(const char *prefix, const char *name, uint64_t count, FILE *output)
{
    fputs_unlocked(prefix, output);
    fputs_unlocked(name, output);
    write_number(":", count, output);
}

static void write_body(const struct source_function *function, int depth, FILE *output)
{
    ARRAY_FOR_EACH (line, function->lines) {
        write_location(line->location, depth, output);
        write_number(": ", line->count, output);
        ARRAY_FOR_EACH (target, line->targets)
            write_named_count(" ", target->name, target->count, output);
    }
    ARRAY_FOR_EACH (call, function->inlined) {
        write_location((*call)->call_site, depth, output);
        write_named_count(": ", (*call)->name, (*call)->total, output);
        write_body(*call, depth + 1, output);
    }
    if (function->checksum) {
        begin_line(depth, output);
        write_number("!CFGChecksum: ", function->checksum, output);
    }
    if (function->attributes) {
        begin_line(depth, output);
        write_number("!Attributes: ", function->attributes, output);
    }
}

void llvm_write(const struct source_profile *profile, FILE *output)
{
    for (const char *line = profile->header; *line; line = strchr(line, '\n') + 1)
        fprintf(output, "# %.*s\n", (int)strcspn(line, "\n"), line);
    ARRAY_FOR_EACH (entry, profile->functions) {
        const struct source_function *function = *entry;
        write_named_count("", function->name, function->total, output);
        write_number(":", function->head, output);
        write_body(function, 1, output);
        putc_unlocked('\n', output);
    }
}
