#include "push/s3/s3_location.h"

#include <inttypes.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recording/storage.h"
#include "util/text/ascii.h"
#include "util/text/text.h"

enum {
    BUCKET_LENGTH_LIMIT = 255,
    PREFIX_LENGTH_LIMIT = 800, /* Of the 1,024 bytes of a key. */
};

bool s3_location_is_url(const char *text)
{
    return strncmp(text, S3_SCHEME, strlen(S3_SCHEME)) == 0;
}

static bool is_valid_bucket(const char *bucket)
{
    for (const char *next = bucket; *next; next++)
        if (!ascii_is_alpha(*next) && !ascii_is_digit(*next) && (next == bucket || !strchr("-._", *next)))
            return false;
    return *bucket && strlen(bucket) <= BUCKET_LENGTH_LIMIT;
}

/* Servers and proxies disagree about empty and relative components. */
static bool is_valid_prefix(const char *prefix)
{
    AUTO_FREE char *path = concat("/", prefix, NULL), *printable = text_make_printable(prefix);
    return strlen(prefix) <= PREFIX_LENGTH_LIMIT && strcmp(prefix, printable) == 0 && !strstr(path, "//") &&
           !strstr(path, "/./") && !strstr(path, "/../");
}

struct error *s3_location_init(struct s3_location *location, const char *url)
{
    const char *bucket = url + strlen(S3_SCHEME), *prefix = strchrnul(bucket, '/');
    location->bucket = xstrndup(bucket, prefix - bucket);
    prefix += *prefix == '/';
    location->prefix = concat(prefix, *prefix && prefix[strlen(prefix) - 1] != '/' ? "/" : "", NULL);
    /* The URL is not shown, in case it holds credentials. */
    if (!is_valid_bucket(location->bucket))
        return error_usage("in s3://BUCKET/PREFIX, BUCKET is a name of letters, digits and -._; the endpoint and the "
                           "credentials come from AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    if (!is_valid_prefix(location->prefix))
        return error_usage("%s: the prefix must be up to %d bytes of text, without //, /./ and /../", url,
                           PREFIX_LENGTH_LIMIT);
    return NULL;
}

void s3_location_deinit(struct s3_location *location)
{
    free(location->bucket);
    free(location->prefix);
}

struct error *s3_location_check(const char *url)
{
    CLEANUP(s3_location_deinit) struct s3_location location;
    return s3_location_init(&location, url);
}

const char *s3_section_get_prefix(enum s3_section section)
{
    static const char *const prefixes[] = {
        [S3_SECTION_RECORDINGS] = "recordings/",
        [S3_SECTION_LONG] = "recordings/long/",
        [S3_SECTION_ROLLUPS] = "rollups/",
    };
    return prefixes[section];
}

char *s3_key_make_bound(enum s3_section section, uint64_t time)
{
    char date[32];
    strftime(date, sizeof(date), "%Y/%m/%d/%H%M%S", gmtime_r(&(time_t){time / SECOND}, &(struct tm){0}));
    return string_format("%s%s.%09" PRIu64, s3_section_get_prefix(section), date, time % SECOND);
}

static uint64_t get_span(struct recording_times times)
{
    return times.end - MIN(times.start, times.end);
}

/* For a roll-up, `chunks` has a hash of the content in `run_id` and `first`, and its size in `end`. */
static char *format_key(bool is_rollup, struct recording_times times, struct chunk_range chunks)
{
    enum s3_section section = get_span(times) > S3_SHORT_SPAN_LIMIT ? S3_SECTION_LONG : S3_SECTION_RECORDINGS;
    AUTO_FREE char *bound = s3_key_make_bound(is_rollup ? S3_SECTION_ROLLUPS : section, times.end);
    return string_format("%s-%" PRIu64 "-%" PRIu64 "-%016" PRIx64 "-%" PRIx64 "-%" PRIx64, bound, get_span(times),
                         times.duration, chunks.run_id, chunks.first, chunks.end);
}

struct error *s3_key_make(struct bytes content, bool is_rollup, char **key)
{
    if (content.size > S3_OBJECT_SIZE_LIMIT)
        return error_create("the recording has %zu bytes, and the limit for an object is 1 GiB", content.size);
    struct recording_reader reader;
    TRY(recording_reader_init_in_memory(&reader, content));
    CLEANUP(recording_head_deinit) struct recording_head head = {0};
    TRY(recording_reader_read_head(reader, &head));
    if (!is_rollup && head.provenance.count == 1) {
        *key = format_key(false, head.times, head.provenance.items[0]);
        return NULL;
    }
    XXH128_hash_t hash = XXH3_128bits(content.data, content.size);
    *key = format_key(true, head.times, (struct chunk_range){hash.high64, hash.low64, .end = content.size});
    return NULL;
}

/* Reads the numbers leniently, and then requires that they give the same key again. */
bool s3_key_parse(const char *key, enum s3_section section, struct recording_head *head)
{
    const char *prefix = s3_section_get_prefix(section);
    if (strncmp(key, prefix, strlen(prefix)) != 0)
        return false;
    struct tm date = {0};
    char *rest = strptime(key + strlen(prefix), "%Y/%m/%d/%H%M%S", &date);
    uint64_t numbers[6]; /* In the order of format_key(): three decimal, then three hexadecimal. */
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        if (!rest || !*rest)
            return false;
        numbers[i] = strtoull(rest + 1, &rest, i < 3 ? 10 : 16);
    }
    uint64_t end = (uint64_t)timegm(&date) * SECOND + numbers[0];
    head->times = (struct recording_times){end - numbers[1], end, .duration = numbers[2]};
    struct chunk_range chunks = {numbers[3], numbers[4], .end = numbers[5]};
    bool is_rollup = section == S3_SECTION_ROLLUPS;
    AUTO_FREE char *expected = format_key(is_rollup, head->times, chunks);
    if (strcmp(key, expected) != 0 || (!is_rollup && chunks.first >= chunks.end))
        return false;
    if (!is_rollup)
        ARRAY_PUSH(head->provenance, chunks);
    return true;
}
