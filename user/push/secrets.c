/* The memfd holds the credentials and the CA bundle, or the values of the variables, each followed by a NUL. An absent
 * one is empty. */
#include "push/secrets.h"

#include <stdio.h>

#include "util/file.h"
#include "util/text/text.h"

/* The message leaves out the path, in case the secret itself was given in its place. */
static struct error *read_text(const char *option, const char *path, char **text)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_system("cannot open the file of %s", option);
    struct bytes content;
    TRY(file_read_descriptor(descriptor, option, &content));
    *text = content.data;
    return *content.data ? NULL : error_create("the file of %s is empty", option);
}

static struct error *read_credentials(const struct push_options *options, char **credentials)
{
    const char *variable = getenv(PUSH_CREDENTIALS_VARIABLE);
    if (options->credentials_file)
        TRY(read_text("--push-credentials", options->credentials_file, credentials));
    else if (variable && *variable)
        *credentials = xstrdup(variable);
    char *text = *credentials;
    if (!text)
        return NULL;
    for (size_t length = strlen(text); length && strchr("\r\n", text[length - 1]); length--)
        text[length - 1] = '\0';
    AUTO_FREE char *printable = text_make_printable(text);
    if (!*text || strcmp(printable, text) != 0)
        return error_create("the credentials for --push must be one line: USER:PASSWORD, or a bearer token");
    return NULL;
}

static struct error *save_string(int store, const char *text)
{
    return dprintf(store, "%s%c", text ?: "", '\0') < 0 ? error_system("cannot save the settings of --push in a memfd")
                                                        : NULL;
}

static struct error *read_store(int store, struct bytes *saved)
{
    lseek(store, 0, SEEK_SET);
    return file_read_descriptor(store, "the saved settings of --push", saved);
}

static struct error *read_sources(const struct push_options *options, int store, struct push_secrets *secrets)
{
    TRY(read_credentials(options, &secrets->credentials));
    if (options->ca_file)
        TRY(read_text("--push-ca", options->ca_file, &secrets->ca_bundle));
    return save_string(store, secrets->credentials) ?: save_string(store, secrets->ca_bundle);
}

struct error *push_secrets_restore_variables(int store, const char *const *names)
{
    AUTO_FREE struct bytes saved = {0};
    TRY(read_store(store, &saved));
    for (const char *value = saved.data; *names; names++) {
        if (saved.size) {
            setenv(*names, value, true);
            value += strlen(value) + 1;
        } else {
            TRY(save_string(store, getenv(*names)));
        }
    }
    return NULL;
}

struct error *push_secrets_load(const struct push_options *options, int store, struct push_secrets *secrets)
{
    AUTO_FREE struct bytes saved = {0};
    TRY(read_store(store, &saved));
    if (!saved.size)
        return read_sources(options, store, secrets);
    const char *credentials = saved.data, *ca_bundle = credentials + strlen(credentials) + 1;
    secrets->credentials = *credentials ? xstrdup(credentials) : NULL;
    secrets->ca_bundle = *ca_bundle ? xstrdup(ca_bundle) : NULL;
    return NULL;
}

void push_secrets_deinit(struct push_secrets *secrets)
{
    free(secrets->credentials);
    free(secrets->ca_bundle);
}
