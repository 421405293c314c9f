#include "push/http.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#define DIGITS "0123456789"
#define UNRESERVED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._~" DIGITS

bool http_is_valid_url(const char *url)
{
    if (strncmp(url, "http://", strlen("http://")) != 0 && strncmp(url, "https://", strlen("https://")) != 0)
        return false;
    const char *rest = strchr(url, '/') + 2;
    const char *host_end = rest + strcspn(rest, "/"), *port = memrchr(rest, ':', host_end - rest);
    bool bad_port = port && host_end[-1] != ']' &&
                    (port + 1 + strspn(port + 1, DIGITS) != host_end || strtoull(port + 1, NULL, 10) > UINT16_MAX);
    return !rest[strspn(rest, UNRESERVED ":/[]%+")] && !strchr("/:", *rest) && !bad_port;
}

char *http_percent_encode(const char *text, const char *preserved)
{
    char *encoded = xcalloc(3 * strlen(text) + 1, 1), *end = encoded;
    for (; *text; text++)
        end +=
            sprintf(end, strchr(UNRESERVED, *text) || strchr(preserved, *text) ? "%c" : "%%%02X", (unsigned char)*text);
    return encoded;
}

bool http_is_encrypted(const char *url)
{
    return strncmp(url, "https:", strlen("https:")) == 0;
}

bool http_is_loopback(const char *url)
{
    const char *authority = strchr(url, '/') + 2;
    bool is_ipv6 = *authority == '[';
    AUTO_FREE char *host = xstrndup(authority + is_ipv6, strcspn(authority + is_ipv6, is_ipv6 ? "]" : ":/"));
    struct in6_addr ipv6;
    if (is_ipv6)
        return inet_pton(AF_INET6, host, &ipv6) == 1 && IN6_IS_ADDR_LOOPBACK(&ipv6);
    struct in_addr ipv4;
    if (inet_pton(AF_INET, host, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(host, "localhost") == 0;
}

#ifdef HAVE_LIBCURL

#include <curl/curl.h>
#include <dlfcn.h>

#define CONNECT_SECONDS 10L
/* A request may stall for this long. In all it may take this long, plus the time for its bytes at the minimum rate. */
#define REQUEST_SECONDS 60L
#define MIN_BYTES_PER_SECOND (64 << 10)

#define FUNCTION(name) __typeof__(&curl_##name) name /* NOLINT: a declarator, not an expression. */
#define LOAD(name) (client->name = dlsym(library, "curl_" #name))
#define SET(option, value) client->easy_setopt(client->handle, CURLOPT_##option, value)

struct http_client {
    FUNCTION(easy_init);
    FUNCTION(easy_setopt);
    FUNCTION(easy_perform);
    FUNCTION(easy_getinfo);
    FUNCTION(easy_strerror);
    FUNCTION(easy_cleanup);
    FUNCTION(getdate);
    FUNCTION(slist_append);
    FUNCTION(slist_free_all);
    CURL *handle;
    char failure[CURL_ERROR_SIZE];
};

struct http_transfer {
    const struct http_client *client;
    const struct http_request *request;
    struct http_response *response;
    ARRAY(char) download;
};

static size_t receive_body(const char *data, size_t one, size_t size, void *context)
{
    struct http_transfer *transfer = context;
    struct http_response *response = transfer->response;
    transfer->client->easy_getinfo(transfer->client->handle, CURLINFO_RESPONSE_CODE, &response->status);
    if (!transfer->request->download || response->status / 100 != 2) {
        size_t used = strlen(response->body);
        snprintf(response->body + used, sizeof(response->body) - used, "%.*s", (int)size, data);
        return one * size;
    }
    response->is_too_large = size > transfer->request->download_limit - transfer->download.count;
    if (response->is_too_large || !size)
        return 0;
    ARRAY_RESERVE(transfer->download, transfer->download.count + size);
    memcpy(transfer->download.items + transfer->download.count, data, size);
    transfer->download.count += size;
    return size;
}

static size_t receive_header(const char *data, size_t one, size_t size, void *context)
{
    const struct http_transfer *transfer = context;
    AUTO_FREE char *line = xmemdup(data, size, size + 1);
    char *value = line;
    const char *name = strsep(&value, ":"), *captured = transfer->request->captured_header;
    if (!value)
        return one * size;
    value += strspn(value, " \t");
    value[strcspn(value, "\r\n")] = '\0';
    if (strcasecmp(name, "date") == 0)
        transfer->response->date = transfer->client->getdate(value, NULL);
    else if (captured && strcasecmp(name, captured) == 0)
        snprintf(transfer->response->header, sizeof(transfer->response->header), "%s", value);
    return one * size;
}

static CURLcode set_credentials(struct http_client *client, const char *credentials)
{
    if (strchr(credentials, ':'))
        return SET(USERPWD, credentials);
    return SET(HTTPAUTH, CURLAUTH_BEARER) ?: SET(XOAUTH2_BEARER, credentials);
}

static CURLcode set_ca_bundle(struct http_client *client, const char *ca_bundle)
{
    struct curl_blob blob = {(void *)ca_bundle, strlen(ca_bundle), CURL_BLOB_COPY};
    return SET(CAINFO_BLOB, &blob) ?: SET(CAPATH, NULL);
}

static CURLcode configure_client(struct http_client *client, const struct http_options *options)
{
    CURLcode results[] = {
        SET(USERAGENT, "bpfsampleprof"),
        SET(CONNECTTIMEOUT, CONNECT_SECONDS),
        SET(LOW_SPEED_LIMIT, 1L),
        SET(LOW_SPEED_TIME, REQUEST_SECONDS),
        SET(NOSIGNAL, 1L),
        SET(ERRORBUFFER, client->failure),
        SET(WRITEFUNCTION, receive_body),
        SET(HEADERFUNCTION, receive_header),
        options->bypass_proxy ? SET(NOPROXY, "*") : CURLE_OK,
        options->credentials ? set_credentials(client, options->credentials) : CURLE_OK,
        options->ca_bundle ? set_ca_bundle(client, options->ca_bundle) : CURLE_OK,
    };
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        if (results[i])
            return results[i];
    return CURLE_OK;
}

struct error *http_create(const struct http_options *options, struct http_client **created)
{
    struct http_client *client = *created = xcalloc(1, sizeof(*client));
    void *library = dlopen("libcurl.so.4", RTLD_LAZY);
    if (!(library && LOAD(easy_init) && LOAD(easy_setopt) && LOAD(easy_perform) && LOAD(easy_getinfo) &&
          LOAD(easy_strerror) && LOAD(easy_cleanup) && LOAD(getdate) && LOAD(slist_append) && LOAD(slist_free_all)))
        return error_create("--push and s3:// need libcurl; install libcurl4 (%s)", dlerror());
    client->handle = client->easy_init();
    CURLcode result = client->handle ? configure_client(client, options) : CURLE_FAILED_INIT;
    return result ? error_create("cannot set up libcurl: %s", client->easy_strerror(result)) : NULL;
}

void http_destroy(struct http_client *client)
{
    if (client && client->handle)
        client->easy_cleanup(client->handle);
    free(client);
}

static CURLcode perform_transfer(struct http_client *client, struct http_transfer *transfer)
{
    const struct http_request *request = transfer->request;
    /* The empty Expect saves a round trip. */
    struct curl_slist *headers = client->slist_append(NULL, "Expect:");
    if (!request->download)
        headers = client->slist_append(headers, "Content-Type: application/octet-stream");
    ARRAY_FOR_EACH (header, request->headers)
        headers = client->slist_append(headers, *header);
    SET(HTTPHEADER, headers);
    SET(WRITEDATA, transfer);
    SET(HEADERDATA, transfer);
    SET(TIMEOUT, REQUEST_SECONDS + (long)((request->content.size + request->download_limit) / MIN_BYTES_PER_SECOND));
    SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->content.size);
    SET(POSTFIELDS, request->content.data);
    if (request->download)
        SET(HTTPGET, 1L);
    CURLcode result = SET(CUSTOMREQUEST, request->method) ?: SET(URL, request->url) ?: client->easy_perform(client->handle);
    SET(HTTPHEADER, NULL);
    client->slist_free_all(headers);
    return result;
}

void http_send(struct http_client *client, const struct http_request *request, struct http_response *response)
{
    *response = (struct http_response){0};
    struct http_transfer transfer = {client, request, .response = response};
    CURLcode result = perform_transfer(client, &transfer);
    if (request->download) {
        free(request->download->data);
        *request->download = (struct bytes){transfer.download.items, transfer.download.count};
        response->is_incomplete = result != CURLE_OK;
    }
    /* The status is valid even if the rest of the response is lost, since the server has acted by then. */
    curl_off_t retry_seconds = 0;
    client->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &response->status);
    client->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_seconds);
    response->retry_seconds = retry_seconds > 0 ? retry_seconds : 0;
    response->untrusted = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    if (response->status)
        return;
    /* libcurl quotes a proxy's address that it cannot use, with the password in it. */
    bool quotes_proxy = strchr(client->failure, '@');
    snprintf(response->body, sizeof(response->body), "%s%s",
             *client->failure && !quotes_proxy ? client->failure : client->easy_strerror(result),
             quotes_proxy ? "; check https_proxy and http_proxy" : "");
}

#else

struct error *http_create(const struct http_options *options, struct http_client **created)
{
    (void)options, (void)created;
#ifdef STATIC_BUILD
    return error_create("the static executable has no --push, since it cannot load libcurl; use a build from `make`");
#else
    return error_create("this build has no --push; install libcurl4-openssl-dev and build again");
#endif
}

void http_destroy(struct http_client *client)
{
    (void)client;
}

void http_send(struct http_client *client, const struct http_request *request, struct http_response *response)
{
    (void)client, (void)request;
    *response = (struct http_response){0};
}

#endif
