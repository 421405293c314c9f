/* S3's listings, errors and keys, and the files of the AWS command line. */
#include <stdio.h>

#include "fuzz/harness.h"
#include "push/s3/aws_config.h"
#include "push/s3/aws_ini.h"
#include "push/s3/s3_location.h"
#include "push/s3/s3_response.h"

static void parse_key(const char *key)
{
    for (enum s3_section section = S3_SECTION_RECORDINGS; section <= S3_SECTION_ROLLUPS; section++) {
        CLEANUP(recording_head_deinit) struct recording_head head = {0};
        if (s3_key_parse(key, section, &head))
            REQUIRE(head.times.start <= head.times.end && head.provenance.count == (section != S3_SECTION_ROLLUPS));
    }
}

static void parse_page(struct bytes document)
{
    CLEANUP(s3_page_deinit) struct s3_page page = {0};
    AUTO_ERROR struct error *error = s3_response_parse_page(document, &page);
    ARRAY_FOR_EACH (object, page.objects)
        if (!error)
            parse_key(object->key);
}

static void parse_failure(const char *text)
{
    struct http_response response = {.status = 400};
    snprintf(response.body, sizeof(response.body), "%s", text);
    struct s3_failure failure = s3_response_parse_failure(&response);
    REQUIRE(!*failure.region || aws_config_is_valid_region(failure.region));
    REQUIRE(s3_response_classify(&response, &failure) != UPLOAD_ACCEPTED);
    free(s3_response_describe_failure(&response, &failure));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xmemdup(data, size, size + 1), *url = concat(S3_SCHEME, text, NULL);
    parse_page((struct bytes){text, size});
    parse_failure(text);
    parse_key(text);
    error_destroy(s3_location_check(url));
    CLEANUP(aws_ini_deinit) struct aws_ini ini = {0};
    error_destroy(aws_ini_parse(&ini, text));
    REQUIRE(ini.names.count == ini.values.count && !strchr(aws_ini_find(&ini, "default", "region") ?: "", '\n'));
    return 0;
}
