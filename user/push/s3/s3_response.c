#include "push/s3/s3_response.h"

#include <stdio.h>

#include "push/s3/aws_config.h"
#include "push/s3/s3_libraries.h"
#include "util/text/ascii.h"

#define PAGE "/ListBucketResult"
#define CREDENTIALS_HINT "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the AWS profile"
#define TOKEN_HINT "renew the credentials and AWS_SESSION_TOKEN"
#define REGION_HINT "check AWS_REGION and AWS_ENDPOINT_URL"

struct known_error {
    const char *code;
    enum upload_class upload_class;
    const char *hint;
};

/* The codes whose class or hint does not follow from the HTTP status. */
static const struct known_error known_errors[] = {
    {"RequestTimeout", UPLOAD_RETRY, NULL},
    {"IncompleteBody", UPLOAD_RETRY, NULL},
    {"BadDigest", UPLOAD_RETRY, NULL},
    {"XAmzContentSHA256Mismatch", UPLOAD_RETRY, NULL},
    {"OperationAborted", UPLOAD_RETRY, NULL},
    {"TemporaryRedirect", UPLOAD_RETRY, NULL},
    {"EntityTooLarge", UPLOAD_REJECTED, NULL},
    {"NoSuchKey", UPLOAD_REJECTED, "the object was removed after it was listed"},
    {"InvalidObjectState", UPLOAD_REJECTED, "the object is archived, and must be restored"},
    {"NoSuchBucket", UPLOAD_MISCONFIGURED, "create the bucket, or check its name and AWS_ENDPOINT_URL"},
    {"InvalidAccessKeyId", UPLOAD_MISCONFIGURED, CREDENTIALS_HINT},
    {"SignatureDoesNotMatch", UPLOAD_MISCONFIGURED, CREDENTIALS_HINT},
    {"ExpiredToken", UPLOAD_MISCONFIGURED, TOKEN_HINT},
    {"InvalidToken", UPLOAD_MISCONFIGURED, TOKEN_HINT},
    {"AccessDenied", UPLOAD_MISCONFIGURED, "writing needs s3:PutObject; reading needs s3:ListBucket and s3:GetObject"},
    {"RequestTimeTooSkewed", UPLOAD_MISCONFIGURED, "check this machine's clock"},
    {"AuthorizationHeaderMalformed", UPLOAD_MISCONFIGURED, REGION_HINT},
};

static bool is_alphanumeric(const char *text)
{
    while (ascii_is_alpha(*text) || ascii_is_digit(*text))
        text++;
    return !*text;
}

static void set_region(struct s3_failure *failure, const char *region)
{
    if (aws_config_is_valid_region(region))
        snprintf(failure->region, sizeof(failure->region), "%s", region);
}

static void visit_error_element(void *context, const char *path, const char *text)
{
    struct s3_failure *failure = context;
    if (strcmp(path, "/Error/Code") == 0 && is_alphanumeric(text))
        snprintf(failure->code, sizeof(failure->code), "%s", text);
    else if (strcmp(path, "/Error/Region") == 0)
        set_region(failure, text);
}

/* The body may be truncated, or be a proxy's page, so errors of the XML are ignored. */
struct s3_failure s3_response_parse_failure(const struct http_response *response)
{
    struct s3_failure failure = {0};
    struct bytes body = {(char *)response->body, strlen(response->body)};
    error_destroy(xml_visit_elements(body, visit_error_element, &failure));
    set_region(&failure, response->header);
    return failure;
}

static const struct known_error *find_known_error(const struct s3_failure *failure)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_errors); i++)
        if (strcmp(failure->code, known_errors[i].code) == 0)
            return &known_errors[i];
    return NULL;
}

enum upload_class s3_response_classify(const struct http_response *response, const struct s3_failure *failure)
{
    const struct known_error *known = find_known_error(failure);
    if (known)
        return known->upload_class;
    switch (response->status) {
    case 0:
        return response->untrusted ? UPLOAD_MISCONFIGURED : UPLOAD_RETRY;
    case 200 ... 299: /* PutObject has no body, but a sign-in page in front of it does. */
        if (response->is_incomplete)
            return response->is_too_large ? UPLOAD_REJECTED : UPLOAD_RETRY;
        return response->body[strspn(response->body, " \t\r\n")] ? UPLOAD_MISCONFIGURED : UPLOAD_ACCEPTED;
    case 408: /* Request Timeout */
    case 429: /* Too Many Requests */
    case 499 ... 599:
        return response->status == 501 /* Not Implemented */ ? UPLOAD_MISCONFIGURED : UPLOAD_RETRY;
    default:
        return UPLOAD_MISCONFIGURED;
    }
}

static const char *find_hint(const struct http_response *response, const struct s3_failure *failure)
{
    const struct known_error *known = find_known_error(failure);
    if (known)
        return known->hint;
    if (response->is_incomplete)
        return response->is_too_large ? "the response is larger than expected" : "the response is incomplete";
    if (response->status / 100 == 2)
        return "the response is not one of S3; check AWS_ENDPOINT_URL";
    return response->status / 100 == 3 ? "no redirect to another host is followed; " REGION_HINT : NULL;
}

char *s3_response_describe_failure(const struct http_response *response, const struct s3_failure *failure)
{
    if (!response->status)
        return concat(response->body, response->untrusted ? "; AWS_CA_BUNDLE names a CA bundle" : "", NULL);
    const char *hint = find_hint(response, failure);
    return string_format("HTTP status %ld%s%s%s%s", response->status, *failure->code ? ", " : "", failure->code,
                         hint ? "; " : "", hint ?: "");
}

struct page_parser {
    struct s3_page *page;
    struct s3_object object;
    bool is_page, is_truncated, is_encoded, has_size, is_malformed;
};

static void replace_string(char **string, const char *text)
{
    free(*string);
    *string = xstrdup(text);
}

static void visit_page_element(void *context, const char *path, const char *text)
{
    struct page_parser *parser = context;
    if (strcmp(path, PAGE "/Contents/Key") == 0) {
        replace_string(&parser->object.key, text);
    } else if (strcmp(path, PAGE "/Contents/Size") == 0) {
        char *end;
        parser->object.size = strtoull(text, &end, 10);
        parser->has_size = ascii_is_digit(*text) && !*end;
    } else if (strcmp(path, PAGE "/Contents") == 0) {
        parser->is_malformed |= !parser->object.key || !parser->has_size;
        ARRAY_PUSH(parser->page->objects, (struct s3_object){TAKE(parser->object.key), parser->object.size});
        parser->has_size = false;
    } else if (strcmp(path, PAGE "/NextContinuationToken") == 0) {
        replace_string(&parser->page->next_token, text);
    } else if (strcmp(path, PAGE "/IsTruncated") == 0) {
        parser->is_truncated = strcmp(text, "true") == 0;
    } else if (strcmp(path, PAGE "/EncodingType") == 0) {
        parser->is_encoded = strcmp(text, "url") == 0;
    } else if (strcmp(path, PAGE) == 0) {
        parser->is_page = true;
    }
}

/* In place. S3 encodes a space as a plus sign. An encoded NUL stays as it is. */
static void decode_key(char *key)
{
    char *end = key;
    for (const char *next = key; *next; next++) {
        bool is_escape = *next == '%' && ascii_is_xdigit(next[1]) && ascii_is_xdigit(next[2]);
        long byte = is_escape ? strtol((char[]){next[1], next[2], '\0'}, NULL, 16) : 0;
        *end++ = (char)(byte ?: *next == '+' ? ' ' : *next);
        next += byte ? 2 : 0;
    }
    *end = '\0';
}

struct error *s3_response_parse_page(struct bytes document, struct s3_page *page)
{
    struct page_parser parser = {.page = page};
    struct error *error = xml_visit_elements(document, visit_page_element, &parser);
    free(parser.object.key);
    TRY(error);
    if (!parser.is_page || parser.is_malformed)
        return error_create("the response is not a ListBucketResult with a Key and a Size for each object");
    if (!parser.is_truncated)
        free(TAKE(page->next_token));
    else if (!page->next_token || !*page->next_token)
        return error_create("the listing is truncated, but has no NextContinuationToken; ListObjectsV2 is required");
    ARRAY_FOR_EACH (object, page->objects)
        if (parser.is_encoded)
            decode_key(object->key);
    return NULL;
}

void s3_page_deinit(struct s3_page *page)
{
    ARRAY_FOR_EACH (object, page->objects)
        free(object->key);
    free(page->objects.items);
    free(page->next_token);
}
