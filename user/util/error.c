#include "util/error.h"

#include <errno.h>

static struct error *wrap_message(char *message, bool usage)
{
    struct error *error = xmalloc(sizeof(*error));
    *error = (struct error){message, usage};
    return error;
}

struct error *error_create(const char *format, ...)
{
    return wrap_message(STRING_FORMAT_VARARGS(format), false);
}

struct error *error_usage(const char *format, ...)
{
    return wrap_message(STRING_FORMAT_VARARGS(format), true);
}

struct error *error_system(const char *format, ...)
{
    const char *cause = strerror(errno);
    AUTO_FREE char *context = STRING_FORMAT_VARARGS(format);
    return error_create("%s: %s", context, cause);
}

struct error *error_context(struct error *error, const char *context)
{
    if (error) {
        AUTO_FREE char *cause = error->message;
        error->message = string_format("%s: %s", context, cause);
    }
    return error;
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

void error_keep_first(struct error **first, struct error *error)
{
    if (*first)
        error_destroy(error);
    else
        *first = error;
}
