#include "push/s3/s3_libraries.h"

#if defined(HAVE_LIBCURL) && defined(HAVE_EXPAT) && defined(HAVE_NETTLE)

#include <expat.h>
#include <nettle/hmac.h>
#include <nettle/sha2.h>
#include <nettle/version.h>

/* Nettle 4 has no parameter for the size of a digest. */
#if NETTLE_VERSION_MAJOR >= 4
#define DIGEST_ARGUMENTS(digest) (digest).bytes
#else
#define DIGEST_ARGUMENTS(digest) sizeof((digest).bytes), (digest).bytes
#endif

enum {
    PATH_LENGTH_LIMIT = 1024
};

struct xml_reader {
    XML_Parser parser;
    xml_visitor *visit;
    void *context;
    char path[PATH_LENGTH_LIMIT];
    ARRAY(char) text;
    bool is_stopped;
};

struct error *s3_libraries_check(void)
{
    return NULL;
}

struct sha256_hash sha256_compute(const void *data, size_t size)
{
    struct sha256_ctx state;
    struct sha256_hash digest;
    sha256_init(&state);
    sha256_update(&state, size, data);
    sha256_digest(&state, DIGEST_ARGUMENTS(digest));
    return digest;
}

struct sha256_hash sha256_compute_hmac(const void *key, size_t key_size, const char *text)
{
    struct hmac_sha256_ctx state;
    struct sha256_hash digest;
    hmac_sha256_set_key(&state, key_size, key);
    hmac_sha256_update(&state, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&state, DIGEST_ARGUMENTS(digest));
    return digest;
}

static void stop_reader(struct xml_reader *reader)
{
    reader->is_stopped = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void start_element(void *argument, const char *name, const char **attributes)
{
    (void)attributes;
    struct xml_reader *reader = argument;
    size_t length = strlen(reader->path);
    reader->text.count = 0;
    if (length + 1 + strlen(name) < sizeof(reader->path))
        stpcpy(stpcpy(reader->path + length, "/"), name);
    else
        stop_reader(reader);
}

static void append_text(void *argument, const char *text, int length)
{
    struct xml_reader *reader = argument;
    ARRAY_RESERVE(reader->text, reader->text.count + length + 1);
    memcpy(reader->text.items + reader->text.count, text, length);
    reader->text.count += length;
}

/* Expat also calls this for an empty element whose start stopped the parser. */
static void end_element(void *argument, const char *name)
{
    (void)name;
    struct xml_reader *reader = argument;
    if (reader->is_stopped)
        return;
    ARRAY_PUSH(reader->text, '\0');
    reader->visit(reader->context, reader->path, reader->text.items);
    reader->text.count = 0;
    *strrchr(reader->path, '/') = '\0';
}

static void refuse_doctype(void *reader, const char *name, const char *system_id, const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    stop_reader(reader);
}

struct error *xml_visit_elements(struct bytes document, xml_visitor *visit, void *context)
{
    struct xml_reader reader = {XML_ParserCreate(NULL), visit, .context = context};
    if (!reader.parser)
        xmalloc_failed(sizeof(reader));
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, start_element, end_element);
    XML_SetCharacterDataHandler(reader.parser, append_text);
    XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
    bool is_valid = XML_Parse(reader.parser, document.data, (int)document.size, XML_TRUE) == XML_STATUS_OK;
    const char *cause = reader.is_stopped ? "it has a DOCTYPE, or is nested too deeply"
                                          : XML_ErrorString(XML_GetErrorCode(reader.parser));
    XML_ParserFree(reader.parser);
    free(reader.text.items);
    return is_valid ? NULL : error_create("malformed XML: %s", cause);
}

#else

struct error *s3_libraries_check(void)
{
#ifdef STATIC_BUILD
    return error_create("the static executable has no s3://, since it cannot load libcurl; use a build from `make`");
#else
    return error_create(
        "this build has no s3://; install libcurl4-openssl-dev, libexpat1-dev and nettle-dev, and build again");
#endif
}

struct sha256_hash sha256_compute(const void *data, size_t size)
{
    (void)data, (void)size;
    abort();
}

struct sha256_hash sha256_compute_hmac(const void *key, size_t key_size, const char *text)
{
    (void)key, (void)key_size, (void)text;
    abort();
}

struct error *xml_visit_elements(struct bytes document, xml_visitor *visit, void *context)
{
    (void)document, (void)visit, (void)context;
    abort();
}

#endif
