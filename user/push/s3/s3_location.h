/* URLs of the form s3://BUCKET/PREFIX, and the keys of the objects below them. docs/formats.md has the layout. */
#pragma once

#include "recording/recording.h"
#include "util/clock.h"
#include "util/error.h"

#define S3_SCHEME "s3://"

/* Keys sort by end time. A recording that is longer than this goes into S3_SECTION_LONG, so that a listing of
 * S3_SECTION_RECORDINGS can stop this long after the end of a time range. */
#define S3_SHORT_SPAN_LIMIT (7200 * SECOND)

/* Bounds the memory of a download. */
#define S3_OBJECT_SIZE_LIMIT (UINT64_C(1) << 30)

enum s3_section {
    S3_SECTION_RECORDINGS,
    S3_SECTION_LONG,
    S3_SECTION_ROLLUPS,
};

struct s3_location {
    char *bucket;
    char *prefix; /* Empty, or ends with a slash. */
};

bool s3_location_is_url(const char *text);
/* Deinitialize `location` even after a failure, which is a usage error. */
struct error *s3_location_init(struct s3_location *location, const char *url);
void s3_location_deinit(struct s3_location *location);
struct error *s3_location_check(const char *url);

/* The keys below are relative to the prefix. The caller frees each. */

const char *s3_section_get_prefix(enum s3_section section);
/* Sorts before the key of each object of `section` that ends at `time` or later, and after all others. */
char *s3_key_make_bound(enum s3_section section, uint64_t time);

/* The key for the `recording` file `content`, which depends on nothing else. Unless `is_rollup`, a single range of
 * chunks goes into the key, so that readers need not download the object to find its head. */
struct error *s3_key_make(struct bytes content, bool is_rollup, char **key);

/* Fills a zeroed `head`; the provenance of a roll-up stays empty. Returns false unless s3_key_make() gives such keys
 * in `section`. */
bool s3_key_parse(const char *key, enum s3_section section, struct recording_head *head);
