#include "push/s3/aws_config.h"

#include <strings.h>
#include <sys/stat.h>

#include "push/http.h"
#include "push/s3/aws_ini.h"
#include "util/file.h"
#include "util/text/ascii.h"

enum {
    DEFAULT_MAX_ATTEMPTS = 8,
    REGION_LENGTH_LIMIT = 63,
};

struct aws_file {
    char *path;
    char *section; /* Of the profile. */
    struct aws_ini ini;
};

/* In the order of precedence. */
enum {
    CREDENTIALS_FILE,
    CONFIG_FILE,
    FILE_COUNT,
};

struct aws_profile {
    const char *name;
    struct aws_file files[FILE_COUNT];
};

static void aws_profile_deinit(struct aws_profile *profile)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        free(profile->files[i].path);
        free(profile->files[i].section);
        aws_ini_deinit(&profile->files[i].ini);
    }
}

/* NULL if the variable is unset or empty. */
static const char *get_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *copy_optional(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static char *expand_home(const char *path)
{
    return strncmp(path, "~/", 2) == 0 ? concat(getenv("HOME") ?: "", path + 1, NULL) : xstrdup(path);
}

/* A missing file is empty. */
static struct error *read_file(struct aws_file *file, const char *path)
{
    file->path = expand_home(path);
    struct stat status;
    if (stat(file->path, &status) || !S_ISREG(status.st_mode))
        return NULL;
    AUTO_FREE struct bytes content = {0};
    TRY(file_read(AT_FDCWD, file->path, &content));
    return error_context(aws_ini_parse(&file->ini, content.data), file->path);
}

static bool has_profile(const struct aws_file *file)
{
    ARRAY_FOR_EACH (name, file->ini.names)
        if (strcspn(*name, "\n") == strlen(file->section) && strncmp(*name, file->section, strlen(file->section)) == 0)
            return true;
    return false;
}

static struct error *read_profile(struct aws_profile *profile)
{
    struct aws_file *credentials = &profile->files[CREDENTIALS_FILE], *config = &profile->files[CONFIG_FILE];
    TRY(read_file(credentials, get_variable("AWS_SHARED_CREDENTIALS_FILE") ?: "~/.aws/credentials"));
    TRY(read_file(config, get_variable("AWS_CONFIG_FILE") ?: "~/.aws/config"));
    profile->name = get_variable("AWS_PROFILE") ?: get_variable("AWS_DEFAULT_PROFILE") ?: "default";
    credentials->section = xstrdup(profile->name);
    config->section = concat("profile ", profile->name, NULL);
    if (has_profile(config))
        return NULL;
    if (strcmp(profile->name, "default") == 0)
        strcpy(config->section, "default"); /* NOLINT: the old text is longer. */
    else if (!has_profile(credentials))
        return error_create("the AWS profile %s is in neither %s nor %s", profile->name, credentials->path,
                            config->path);
    return NULL;
}

static const char *find_in_file(const struct aws_file *file, const char *key)
{
    return aws_ini_find(&file->ini, file->section, key);
}

static const char *find_in_profile(const struct aws_profile *profile, const char *key)
{
    return find_in_file(&profile->files[CREDENTIALS_FILE], key) ?: find_in_file(&profile->files[CONFIG_FILE], key);
}

static const char *find_setting(const struct aws_profile *profile, const char *variable, const char *key)
{
    return get_variable(variable) ?: find_in_profile(profile, key);
}

/* Visible ASCII, which cannot break a header line. */
static bool is_token(const char *text)
{
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

static struct error *set_credentials(struct aws_credentials *credentials, const char *source, const char *access_key_id,
                                     const char *secret_key, const char *session_token)
{
    if (!secret_key)
        return error_create("%s has an AWS access key ID, but no secret access key", source);
    if (!is_token(access_key_id) || (session_token && !is_token(session_token)) || strpbrk(secret_key, "\r\n"))
        return error_create("the AWS credentials in %s have a space, a line break or a character outside ASCII",
                            source);
    *credentials = (struct aws_credentials){xstrdup(access_key_id), xstrdup(secret_key), copy_optional(session_token)};
    return NULL;
}

static struct error *create_unsupported_error(const struct aws_profile *profile, const char *key)
{
    return error_create("the AWS profile %s gets its credentials through %s, which is not supported; set the variables "
                        "that `aws configure export-credentials --format env` prints",
                        profile->name, key);
}

static struct error *find_credentials(struct aws_credentials *credentials, const struct aws_profile *profile)
{
    static const char *const overriding_keys[] = {"role_arn", "sso_session", "sso_start_url"};
    if (get_variable("AWS_ACCESS_KEY_ID"))
        return set_credentials(credentials, "the environment", get_variable("AWS_ACCESS_KEY_ID"),
                               get_variable(AWS_SECRET_KEY_VARIABLE), get_variable(AWS_SESSION_TOKEN_VARIABLE));
    for (size_t i = 0; i < ARRAY_SIZE(overriding_keys); i++)
        if (find_in_profile(profile, overriding_keys[i]))
            return create_unsupported_error(profile, overriding_keys[i]);
    for (const struct aws_file *file = profile->files; file < profile->files + FILE_COUNT; file++) {
        if (find_in_file(file, "aws_access_key_id"))
            return set_credentials(credentials, file->path, find_in_file(file, "aws_access_key_id"),
                                   find_in_file(file, "aws_secret_access_key"),
                                   find_in_file(file, "aws_session_token"));
        if (find_in_profile(profile, "credential_process"))
            return create_unsupported_error(profile, "credential_process");
    }
    return error_create("no AWS credentials: set AWS_ACCESS_KEY_ID and " AWS_SECRET_KEY_VARIABLE
                        ", or give the profile %s keys in %s; instance and pod roles are not supported",
                        profile->name, profile->files[CREDENTIALS_FILE].path);
}

static const char *find_endpoint(const struct aws_profile *profile)
{
    const char *ignores =
        find_setting(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls");
    if (ignores && strcasecmp(ignores, "true") == 0)
        return NULL;
    AUTO_FREE char *services = concat("services ", find_in_profile(profile, "services"), NULL);
    return get_variable("AWS_ENDPOINT_URL_S3")
        ?: get_variable("AWS_ENDPOINT_URL")
        ?: aws_ini_find(&profile->files[CONFIG_FILE].ini, services, "s3.endpoint_url")
        ?: find_in_profile(profile, "endpoint_url");
}

static struct error *set_endpoint(struct aws_config *config, const char *endpoint)
{
    if (!endpoint)
        return NULL;
    if (!http_is_valid_url(endpoint))
        return error_create("the S3 endpoint (AWS_ENDPOINT_URL or endpoint_url) must be a URL such as "
                            "https://HOST:9000, without a user, a password or a query");
    size_t length = strlen(endpoint);
    while (endpoint[length - 1] == '/')
        length--;
    config->endpoint = xstrndup(endpoint, length);
    return NULL;
}

static struct error *read_ca_bundle(struct aws_config *config, const char *path)
{
    AUTO_FREE char *expanded = path ? expand_home(path) : NULL;
    struct bytes content = {0};
    if (path)
        TRY(error_context(file_read(AT_FDCWD, expanded, &content), "AWS_CA_BUNDLE or ca_bundle"));
    config->ca_bundle = content.data;
    return NULL;
}

struct error *aws_config_init(struct aws_config *config)
{
    *config = (struct aws_config){0};
    CLEANUP(aws_profile_deinit) struct aws_profile profile = {0};
    TRY(read_profile(&profile));
    TRY(find_credentials(&config->credentials, &profile));
    config->region =
        xstrdup(get_variable("AWS_REGION") ?: find_setting(&profile, "AWS_DEFAULT_REGION", "region") ?: "us-east-1");
    if (!aws_config_is_valid_region(config->region))
        return error_create("the AWS region '%s' is not a name such as eu-west-1", config->region);
    config->addressing_style = xstrdup(find_in_profile(&profile, "s3.addressing_style") ?: "auto");
    config->max_attempts =
        strtoul(find_setting(&profile, "AWS_MAX_ATTEMPTS", "max_attempts") ?: "", NULL, 10) ?: DEFAULT_MAX_ATTEMPTS;
    TRY(set_endpoint(config, find_endpoint(&profile)));
    return read_ca_bundle(config, find_setting(&profile, "AWS_CA_BUNDLE", "ca_bundle"));
}

void aws_config_deinit(struct aws_config *config)
{
    char *strings[] = {config->credentials.access_key_id,
                       config->credentials.secret_key,
                       config->credentials.session_token,
                       config->region,
                       config->endpoint,
                       config->addressing_style,
                       config->ca_bundle};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        free(strings[i]);
}

bool aws_config_is_valid_region(const char *region)
{
    for (const char *next = region; *next; next++)
        if (!ascii_is_alpha(*next) && !ascii_is_digit(*next) && *next != '-' && *next != '_')
            return false;
    return *region && strlen(region) <= REGION_LENGTH_LIMIT;
}
