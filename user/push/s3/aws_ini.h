/* Parses the config and credentials files of the AWS command line, in the dialect of Python's configparser. */
#pragma once

#include "util/container/hash_table.h"
#include "util/error.h"

/* A zeroed one is empty. */
struct aws_ini {
    struct string_table names; /* SECTION, a newline and KEY. An indented KEY below PARENT is PARENT.KEY. */
    ARRAY(char *) values;      /* By the index of the name. */
};

/* An error has the line number, but none of the text, which may be a secret. */
struct error *aws_ini_parse(struct aws_ini *ini, const char *text);
void aws_ini_deinit(struct aws_ini *ini);

/* NULL if the value is missing or empty. `section` is as in "profile work", without quotes. */
const char *aws_ini_find(const struct aws_ini *ini, const char *section, const char *key);
