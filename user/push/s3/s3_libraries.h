/* The optional libraries that S3 needs: Nettle for SHA-256, and Expat for XML. */
#pragma once

#include "util/container/array.h"
#include "util/error.h"

/* Fails if this build lacks one of them, or libcurl. The functions below must not be called then. */
struct error *s3_libraries_check(void);

struct sha256_hash {
    uint8_t bytes[32];
};

struct sha256_hash sha256_compute(const void *data, size_t size);
struct sha256_hash sha256_compute_hmac(const void *key, size_t key_size, const char *text);

/* Called at the end of each element. `path` is as in "/Error/Code", and `text` is what follows its last child. */
typedef void xml_visitor(void *context, const char *path, const char *text);

/* Visits the elements of `document`, up to the first error. Refuses a DOCTYPE, and so all entity definitions. */
struct error *xml_visit_elements(struct bytes document, xml_visitor *visit, void *context);
