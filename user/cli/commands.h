/* The subcommands. Each takes the arguments that follow its name, with the text to show in usage messages as
 * argv[0]. It sets `status` only to pass on the exit status of a profiled command. */
#pragma once

#include "util/error.h"

struct error *command_record(int argc, char **argv, int *status);
struct error *command_report(int argc, char **argv, int *status);
struct error *command_export(int argc, char **argv, int *status);
struct error *command_import(int argc, char **argv, int *status);
struct error *command_merge(int argc, char **argv, int *status);
struct error *command_check(int argc, char **argv, int *status);
