#include "util/text/demangle.h"

#include <setjmp.h>

/* Each back reference can double the text, so a few hundred bytes can stand for terabytes. */
enum {
    LENGTH_LIMIT = 64 << 10
};

struct printer {
    jmp_buf too_long;
    size_t length;
    char text[LENGTH_LIMIT];
};

/* The demanglers have no way to abort, but longjmp() is safe since their state is on the stack. */
static void append_output(const char *part, size_t size, void *argument)
{
    struct printer *printer = argument;
    if (size > LENGTH_LIMIT - printer->length)
        longjmp(printer->too_long, 1);
    if (size) /* An empty Rust identifier comes as NULL. */
        memcpy(printer->text + printer->length, part, size);
    printer->length += size;
}

static bool run_demangler(struct printer *printer, __typeof__(rust_demangle_callback) demangler, const char *name)
{
    printer->length = 0;
    return demangler(name, DMGL_AUTO, append_output, printer);
}

char *demangle_name(const char *name)
{
    struct printer printer;
    if (setjmp(printer.too_long))
        return xstrdup(name);
    /* Rust's older names are also valid C++ ones. */
    if (run_demangler(&printer, rust_demangle_callback, name) ||
        run_demangler(&printer, cplus_demangle_v3_callback, name))
        return xmemdup(printer.text, printer.length, printer.length + 1);
    return xstrdup(name);
}
