#include "push/s3/s3_listing.h"

#include <sys/param.h>

#include "push/s3/s3_downloader.h"
#include "push/s3/s3_response.h"
#include "util/log.h"

/* These end a listing that never would. A page has up to 1,000 keys of up to 1 KiB, before they are encoded. */
enum {
    PAGE_SIZE_LIMIT = 8 << 20,
    PAGE_COUNT_LIMIT = 20000,
    PART_COUNT_LIMIT = 5000000,
};

struct bucket_listing {
    struct s3_session *session;
    struct input_parts parts;
    size_t foreign_count; /* Objects whose keys do not follow the layout. */
    char *foreign_key;
};

/* What a reply has for each part, between its name and its provenance. */
struct part_fields {
    uint64_t start, end, duration, size, is_failed;
};

static void bucket_listing_deinit(struct bucket_listing *listing)
{
    input_parts_deinit(&listing->parts);
    free(listing->foreign_key);
}

static char *encode_key(const struct s3_session *session, const char *key)
{
    AUTO_FREE char *full_key = concat(session->location.prefix, key, NULL);
    return http_percent_encode(full_key, "");
}

/* `token` is NULL for the first page, which starts after `first_key`. */
static struct error *fetch_page(struct s3_session *session, enum s3_section section, const char *first_key,
                                const char *token, struct s3_page *page)
{
    AUTO_FREE char *prefix = encode_key(session, s3_section_get_prefix(section));
    AUTO_FREE char *position = token ? http_percent_encode(token, "") : encode_key(session, first_key);
    AUTO_FREE char *query =
        token ? string_format("continuation-token=%s&encoding-type=url&list-type=2&prefix=%s", position, prefix)
              : string_format("encoding-type=url&list-type=2&prefix=%s&start-after=%s", prefix, position);
    AUTO_FREE struct bytes document = {0};
    AUTO_FREE struct upload_result result = s3_client_send_with_retries(
        &session->client,
        &(struct s3_request){.query = query, .download = &document, .download_limit = PAGE_SIZE_LIMIT});
    if (result.upload_class != UPLOAD_ACCEPTED)
        return error_create("%s", result.reason);
    return s3_response_parse_page(document, page);
}

static void add_object(struct bucket_listing *listing, enum s3_section section, struct time_range range,
                       const char *key, uint64_t size)
{
    CLEANUP(recording_head_deinit) struct recording_head head = {0};
    if (!s3_key_parse(key, section, &head)) {
        /* Consoles create an empty object for a "directory". */
        if (size && !listing->foreign_count++)
            listing->foreign_key = xstrdup(key);
        return;
    }
    if (head.times.start >= range.end || head.times.end < range.start)
        return;
    struct provenance *chunks = &head.provenance;
    /* There may be millions of parts, and an array grows in steps of several items. */
    chunks->capacity = chunks->count;
    chunks->items = xrealloc(chunks->items, chunks->count * sizeof(*chunks->items));
    ARRAY_PUSH(listing->parts, (struct input_part){s3_session_make_object_url(listing->session, key), PART_OBJECT,
                                                   .head = head, .size = size});
    chunks->items = NULL;
}

static struct error *list_section(struct bucket_listing *listing, enum s3_section section, struct time_range range)
{
    const char *prefix = listing->session->location.prefix;
    uint64_t last_end = section == S3_SECTION_RECORDINGS ? saturating_add(range.end, S3_SHORT_SPAN_LIMIT) : UINT64_MAX;
    AUTO_FREE char *first_key = s3_key_make_bound(section, range.start),
                   *last_key = s3_key_make_bound(section, last_end);
    AUTO_FREE char *token = NULL;
    for (size_t page_count = 0; page_count < PAGE_COUNT_LIMIT && listing->parts.count < PART_COUNT_LIMIT;
         page_count++) {
        log_progress(NULL, "listing: %zu objects", listing->parts.count);
        CLEANUP(s3_page_deinit) struct s3_page page = {0};
        TRY(fetch_page(listing->session, section, first_key, token, &page));
        ARRAY_FOR_EACH (object, page.objects) {
            if (strncmp(object->key, prefix, strlen(prefix)) != 0)
                return error_create("the server returned a key outside the prefix");
            if (strcmp(object->key + strlen(prefix), last_key) > 0)
                return NULL;
            add_object(listing, section, range, object->key + strlen(prefix), object->size);
        }
        if (!page.next_token)
            return NULL;
        if (token && strcmp(token, page.next_token) == 0)
            return error_create("the server repeats a continuation token");
        free(token);
        token = TAKE(page.next_token);
    }
    return error_create("there are over %d objects or %d pages; narrow the time range, or read roll-ups from a prefix "
                        "of their own",
                        PART_COUNT_LIMIT, PAGE_COUNT_LIMIT);
}

static struct error *read_provenance(void *context, struct input_part *part, struct recording_reader reader,
                                     bool *is_fatal)
{
    (void)context, (void)is_fatal;
    CLEANUP(recording_head_deinit) struct recording_head head = {0};
    TRY(recording_reader_read_head(reader, &head));
    provenance_append(&part->head.provenance, &head.provenance);
    return NULL;
}

/* Widens `range` to the roll-ups that overlap it, so that their recordings can replace those that cross a bound. */
static struct error *list_rollups(struct bucket_listing *listing, struct time_range *range)
{
    TRY(error_context(list_section(listing, S3_SECTION_ROLLUPS, *range), "cannot list the roll-ups"));
    AUTO_FREE struct input_part_list rollups = {0};
    ARRAY_FOR_EACH (part, listing->parts) {
        ARRAY_PUSH(rollups, part);
        *range = (struct time_range){MIN(range->start, part->head.times.start), MAX(range->end, part->head.times.end)};
    }
    return s3_downloader_run(listing->session, &(struct s3_download){rollups, read_provenance, .activity = "indexing",
                                                                     .total_count = rollups.count});
}

static struct error *list_in_worker(struct s3_session *session, void *argument, FILE *output)
{
    struct time_range range = *(const struct time_range *)argument;
    CLEANUP(bucket_listing_deinit) struct bucket_listing listing = {.session = session};
    TRY(list_rollups(&listing, &range));
    TRY(error_context(list_section(&listing, S3_SECTION_RECORDINGS, range)
                          ?: list_section(&listing, S3_SECTION_LONG, range),
                      "cannot list the recordings"));
    if (listing.foreign_count)
        log_message("%s: objects that are ignored, since their keys are not those of recordings: %zu, such as %s",
                    session->url, listing.foreign_count, listing.foreign_key);
    ARRAY_FOR_EACH (part, listing.parts) {
        const struct recording_head *head = &part->head;
        struct part_fields fields = {head->times.start, head->times.end, head->times.duration, part->size,
                                     part->state == PART_FAILED};
        reply_write_string(output, part->name);
        reply_write(output, &fields, sizeof(fields));
        reply_write(output, head->provenance.items, head->provenance.count * sizeof(struct chunk_range));
    }
    return NULL;
}

/* Returns false if the values are invalid. */
static bool add_part_from_reply(struct reply *reply, const char *url_prefix, struct input_parts *parts)
{
    const char *name = reply_read_string(reply);
    struct part_fields fields;
    reply_read_value(reply, &fields, sizeof(fields));
    size_t count;
    const struct chunk_range *ranges = reply_read_array(reply, sizeof(*ranges), &count);
    for (size_t i = 0; i < count; i++)
        if (ranges[i].first >= ranges[i].end)
            return false;
    struct recording_head head = {{fields.start, fields.end, .duration = fields.duration},
                                  {xmemdup(ranges, count * sizeof(*ranges), count * sizeof(*ranges)), count, count}};
    ARRAY_PUSH(*parts, (struct input_part){xstrdup(name), PART_OBJECT, .head = head, .size = fields.size,
                                           .state = fields.is_failed ? PART_FAILED : PART_PENDING});
    return strncmp(name, url_prefix, strlen(url_prefix)) == 0;
}

struct error *s3_listing_add_parts(const char *url, struct time_range range, struct input_parts *parts)
{
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(s3_session_run(url, list_in_worker, &range, &reply));
    if (!reply.fields.count)
        log_message("%s has no recording%s", url, range.start || range.end != UINT64_MAX ? " in the time range" : "");
    bool is_valid = true;
    while (is_valid && reply.fields.count)
        is_valid = add_part_from_reply(&reply, url, parts);
    return reply_check(&reply, is_valid);
}
