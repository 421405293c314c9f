#include "cli/build_flags.h"

#include "pgo/build_hints.h"
#include "util/log.h"

static char *quote_for_shell(const char *text)
{
    if (!text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-=.,/:@")])
        return xstrdup(text);
    char *word = xmalloc(4 * strlen(text) + 3), *end = stpcpy(word, "'");
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    stpcpy(end, "'");
    return word;
}

/* Does not resolve symbolic links, so a link to the newest profile stays one. Returns a copy of `path` if the working
 * directory has been removed. */
static char *make_absolute_path(const char *path)
{
    AUTO_FREE char *working_directory = *path == '/' ? NULL : getcwd(NULL, 0);
    if (!working_directory)
        return xstrdup(path);
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    return concat(working_directory, working_directory[1] ? "/" : "", path, NULL);
}

char *build_flags_format_option(const char *option, const char *path)
{
    AUTO_FREE char *absolute_path = make_absolute_path(path), *word = quote_for_shell(absolute_path);
    return concat(option, word, NULL);
}

static void print_gcc_flags(const char *directory, const char *name, const char *llvm_file)
{
    AUTO_FREE char *stem = xstrndup(llvm_file, strrchr(llvm_file, '.') - llvm_file);
    AUTO_FREE char *path = string_format("%s/%s.afdo", directory, stem);
    AUTO_FREE char *option = build_flags_format_option("-fauto-profile=", path);
    AUTO_FREE char *directory_word = quote_for_shell(directory);
    log_line("  %s (gcc): -g %s, after `bpfsampleprof export %s --format gcc`", name, option, directory_word);
}

static bool is_for_rustc(const struct profile_result *result)
{
    return strncmp(result->profile_option, "-f", 2) != 0;
}

void build_flags_print_heading(const struct profile_result *first_result)
{
    if (!first_result->built_by_gcc && !is_for_rustc(first_result) && !first_result->has_probes)
        fputs("\n" BUILD_HINTS_RECIPE ".", stderr);
    fputs("\nRebuild at -O2 or above, adding:\n", stderr);
}

void build_flags_print(const char *directory, const char *binary_name, const struct profile_result *result)
{
    if (result->built_by_gcc) {
        print_gcc_flags(directory, binary_name, result->file_name);
        return;
    }
    AUTO_FREE char *path = string_format("%s/%s", directory, profile_result_get_preferred_file(result));
    AUTO_FREE char *option = build_flags_format_option(result->profile_option, path);
    /* rustc's flag for discriminators is unstable, even where its profile option is not. */
    const char *compiler = is_for_rustc(result) ? "nightly rustc" : "clang";
    log_line("  %s (%s): %s %s", binary_name, compiler, result->flags, option);
}
