/* Error values. A function that can fail returns NULL, or an error that the caller owns. Its message is one line that
 * names the object, the cause and, where there is one, a hint. */
#pragma once

#include "util/memory.h"

struct error {
    char *message;
    bool usage; /* The command line is wrong: exit status 2. */
};

#define ERROR_FORMAT(index) __attribute__((format(printf, index, (index) + 1), returns_nonnull))

MUST_CHECK ERROR_FORMAT(1) struct error *error_create(const char *format, ...);
MUST_CHECK ERROR_FORMAT(1) struct error *error_usage(const char *format, ...);

/* Appends ": " and strerror(errno) to the message. */
MUST_CHECK ERROR_FORMAT(1) struct error *error_system(const char *format, ...);

/* Prefixes the message of `error` with `context`. Returns NULL if `error` is NULL. */
MUST_CHECK struct error *error_context(struct error *error, const char *context);

void error_destroy(struct error *error);
/* Takes `error`, which may be NULL: stores it in `first` if that is NULL, and otherwise destroys it. */
void error_keep_first(struct error **first, struct error *error);

static inline void error_release(struct error **error)
{
    error_destroy(*error);
}

#define AUTO_ERROR CLEANUP(error_release)

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        struct error *try_error = (call);                                                                              \
        if (try_error)                                                                                                 \
            return try_error;                                                                                          \
    } while (0)
