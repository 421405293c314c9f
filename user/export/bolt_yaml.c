/* Writes BOLT's YAML profile by running the installed llvm-bolt. The profile numbers the blocks of BOLT's own CFG, and
 * its hashes cover LLVM's opcode names and register numbers, which change between releases; so only BOLT can compute
 * them. Its aggregator also maps the addresses of a binary that BOLT wrote back to the original binary. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "export/bolt.h"
#include "util/file.h"
#include "util/process/program.h"
#include "util/text/text.h"

#define BOLT_VARIABLE "LLVM_BOLT"
#define BINARY_NAME_KEY "\n  binary-name:"

enum {
    MAX_QUOTED_LENGTH = 300,
};

static struct error *find_bolt(char **path)
{
    const char *requested = getenv(BOLT_VARIABLE);
    *path = requested && *requested ? xstrdup(requested) : program_find_versioned("llvm-bolt");
    if (!*path)
        return error_create("the format bolt-yaml needs llvm-bolt, and PATH has neither it nor llvm-bolt-VERSION; "
                            "install BOLT, or set " BOLT_VARIABLE " to its path");
    return NULL;
}

static bool has_translation_table(const struct export_code_profile *profile)
{
    return elf_file_find_section(profile->observed->symbols->symtab_file, ".note.bolt_bat");
}

static struct error *check_binary(const struct export_code_profile *profile)
{
    const struct elf_file *file = profile->observed->symbols->symtab_file;
    if (!elf_file_read_section(file, ".text").size)
        return error_create("llvm-bolt needs the code and the symbol table in one file; pass --debug-dir with a "
                            "directory that contains the unstripped binary");
    if (!elf_file_find_section(file, ".note.bolt_info"))
        return NULL;
    if (!has_translation_table(profile))
        return error_create("BOLT wrote the binary without an address translation table; record a binary from "
                            "`llvm-bolt -enable-bat`, or BOLT's input");
    if (!profile->counts->traced)
        return error_create("BOLT wrote the binary, and translates its addresses only for branch counts; record "
                            "without --trace 0");
    return NULL;
}

/* Only fdata can hold counts without edges in every release of BOLT. */
static struct error *write_counts(const struct export_code_profile *profile, int descriptor)
{
    FILE *stream = fdopen(dup(descriptor), "w");
    if (!stream)
        return error_system("cannot open the input of llvm-bolt");
    struct error *error = NULL;
    if (profile->counts->traced)
        bolt_write_preaggregated(profile, has_translation_table(profile), stream);
    else
        error = bolt_write(profile, stream);
    bool has_failed = ferror(stream);
    if (fclose(stream) || has_failed)
        error_keep_first(&error, error_system("cannot write the input of llvm-bolt"));
    return error;
}

/* Quotes BOLT's first error, or else the first line of its standard error. */
static struct error *create_failure_error(const char *bolt, const struct program_result *result)
{
    const char *message = strstr(result->error_output.data, "BOLT-ERROR") ?: result->error_output.data;
    size_t length = strcspn(message, "\n");
    AUTO_FREE char *status = WIFSIGNALED(result->wait_status)
                                 ? string_format("was terminated by signal %d", WTERMSIG(result->wait_status))
                                 : string_format("exited with status %d", WEXITSTATUS(result->wait_status));
    return error_create("%s %s%s%.*s", bolt, status, length ? ": " : "",
                        length < MAX_QUOTED_LENGTH ? (int)length : MAX_QUOTED_LENGTH, message);
}

static void write_quoted_scalar(const char *text, FILE *output)
{
    AUTO_FREE char *printable = text_make_printable(text);
    fputc('\'', output);
    for (const char *next = printable; *next; next++) {
        if (*next == '\'')
            fputc('\'', output);
        fputc(*next, output);
    }
    fputc('\'', output);
}

/* Copies the YAML document out of `log`, where it is between BOLT's messages. `binary_name` replaces the path of the
 * copy that BOLT read. */
static struct error *write_document(const char *bolt, const char *log, const char *binary_name, FILE *output)
{
    const char *start = strstr(log, "---\nheader:\n"), *name = start ? strstr(start, BINARY_NAME_KEY) : NULL;
    const char *name_end = name ? strchr(name + 1, '\n') : NULL, *end = name_end ? strstr(name_end, "\n...\n") : NULL;
    if (!end)
        return error_create("%s printed no YAML profile; bolt-yaml needs BOLT 19 or later", bolt);
    if (!strstr(name_end, "\n  - name:"))
        return error_create("%s accepted the counts of no function", bolt);
    fwrite(start, 1, name - start, output);
    fputs(BINARY_NAME_KEY "     ", output);
    write_quoted_scalar(binary_name, output);
    fwrite(name_end, 1, end - name_end, output);
    fputs("\n...\n", output);
    return NULL;
}

/* `binary` and `counts` are the descriptors of BOLT's input files. */
static struct error *run_bolt(const char *bolt, const struct export_code_profile *profile, int binary, int counts,
                              FILE *output)
{
    AUTO_FREE char *binary_path = string_format("/proc/self/fd/%d", binary);
    AUTO_FREE char *counts_option = string_format("-p=/proc/self/fd/%d", counts);
    const char *preaggregated_option = profile->counts->traced ? "-pa" : NULL;
    const char *arguments[] = {bolt,   binary_path,          counts_option, "-aggregate-only", "-profile-format=yaml",
                               "-o=-", preaggregated_option, NULL};
    CLEANUP(program_result_deinit) struct program_result result = {0};
    TRY(program_run(arguments, (int[]){binary, counts}, 2, &result));
    if (result.wait_status)
        return create_failure_error(bolt, &result);
    const char *binary_name = recording_get_binary_name(profile->observed->recording, profile->observed->binary);
    return write_document(bolt, result.output.data, binary_name, output);
}

struct error *bolt_yaml_write(const struct export_code_profile *profile, FILE *output)
{
    AUTO_FREE char *bolt = NULL;
    TRY(find_bolt(&bolt));
    TRY(check_binary(profile));
    /* BOLT gets a copy of the binary, because its sandbox may be unable to open the original. */
    AUTO_CLOSE int binary = memfd_create("binary", 0), counts = memfd_create("counts", 0);
    struct bytes image = elf_file_get_image(profile->observed->symbols->symtab_file);
    if (binary < 0 || counts < 0 || !file_write_all(binary, image.data, image.size))
        return error_system("cannot copy the binary for llvm-bolt");
    TRY(write_counts(profile, counts));
    return run_bolt(bolt, profile, binary, counts, output);
}
