/* Addresses and settings that no test may contact. Signatures are verified by a real server, in test_s3.py. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "push/s3/s3_client.h"

static void assert_url(struct aws_config config, const char *bucket, const char *key, const char *expected)
{
    struct s3_location location = {(char *)bucket, "a b/"};
    struct s3_client client = {&config, &location, .region = config.region};
    CLEANUP(s3_address_deinit) struct s3_address address = s3_client_make_address(&client, key);
    AUTO_FREE char *actual = concat(address.scheme, address.host, address.path, NULL);
    assert_string_equal(actual, expected);
}

static void test_address_follows_region_endpoint_and_style(void **state)
{
    (void)state;
    struct aws_config config = {.region = "eu-west-1", .addressing_style = "auto"};
    assert_url(config, "shop", "k+", "https://shop.s3.eu-west-1.amazonaws.com/a%20b/k%2B");
    assert_url(config, "shop", NULL, "https://shop.s3.eu-west-1.amazonaws.com/");
    assert_url(config, "shop.example", "k", "https://s3.eu-west-1.amazonaws.com/shop.example/a%20b/k");
    config = (struct aws_config){.region = "cn-north-1", .addressing_style = "path"};
    assert_url(config, "shop", NULL, "https://s3.cn-north-1.amazonaws.com.cn/shop");
    config = (struct aws_config){.region = "auto", .endpoint = "http://store.test:9000/s3", .addressing_style = "auto"};
    assert_url(config, "shop", "k", "http://store.test:9000/s3/shop/a%20b/k");
    config.addressing_style = "virtual";
    assert_url(config, "shop", "k", "http://shop.store.test:9000/s3/a%20b/k");
}

/* Returns the endpoint, the region and the access key ID, or the error. The caller frees the result. */
static char *describe_config(const char *config_text)
{
    char path[] = "/tmp/s3_test-XXXXXX";
    AUTO_CLOSE int file = mkstemp(path);
    assert_true(file_write_all(file, config_text, strlen(config_text)));
    setenv("AWS_CONFIG_FILE", path, true);
    CLEANUP(aws_config_deinit) struct aws_config config;
    AUTO_ERROR struct error *error = aws_config_init(&config);
    unlink(path);
    return error
               ? xstrdup(error->message)
               : concat(config.endpoint ?: "default", " ", config.region, " ", config.credentials.access_key_id, NULL);
}

static void assert_config(const char *config_text, const char *expected)
{
    AUTO_FREE char *actual = describe_config(config_text);
    if (!strstr(actual, expected) || strstr(actual, "hidden"))
        fail_msg("expected '%s' in '%s'", expected, actual);
}

#define PROFILE                                                                                                        \
    "[default]\naws_access_key_id = file\naws_secret_access_key = hidden\nregion = a\n"                                \
    "endpoint_url = http://profile.test/\n"
#define SERVICES "services = local\n[services local]\nsqs =\n endpoint_url = x\ns3 =\n endpoint_url = http://s3.test\n"

static void test_settings_have_precedence_of_aws_command_line(void **state)
{
    (void)state;
    clearenv();
    setenv("HOME", "/nonexistent", true);
    assert_config(PROFILE, "http://profile.test a file");
    assert_config(PROFILE SERVICES, "http://s3.test a file");
    assert_config(PROFILE "role_arn = x\n", "through role_arn, which is not supported");
    assert_config("[default]\ncredential_process = x\n", "through credential_process");
    assert_config("[default]\nhidden\n", "line 2 is neither");
    setenv("AWS_ENDPOINT_URL", "http://all.test", true);
    setenv("AWS_DEFAULT_REGION", "b", true);
    assert_config(PROFILE SERVICES, "http://all.test b file");
    setenv("AWS_ENDPOINT_URL_S3", "http://only.test", true);
    setenv("AWS_REGION", "c", true);
    setenv("AWS_ACCESS_KEY_ID", "variable", true);
    setenv("AWS_SECRET_ACCESS_KEY", "hidden", true);
    assert_config(PROFILE "role_arn = x\n" SERVICES, "http://only.test c variable");
    assert_config("[default]\nignore_configured_endpoint_urls = True\n", "default c variable");
    setenv("AWS_ENDPOINT_URL_S3", "http://user:hidden@only.test", true);
    assert_config("", "without a user");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_address_follows_region_endpoint_and_style),
        cmocka_unit_test(test_settings_have_precedence_of_aws_command_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
