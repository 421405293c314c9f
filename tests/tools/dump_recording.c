/* dump_recording DIRECTORY: prints all that a recording holds. Each table is its name in brackets, the names of
 * its columns, and its rows, with tabs between cells. Text is spelled out; other values are as stored. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "recording/schema.h"
#include "recording/storage.h"

static void print_row(const struct recording *recording, const struct schema_table *schema, const void *row)
{
    for (const struct schema_column *column = schema->columns; column->name; column++) {
        if (!row)
            fputs(column->name, stdout);
        else if (column->kind == COLUMN_STRING)
            printf("\"%s\"", recording_get_string(recording, schema_get(column, row)));
        else
            printf("%" PRIu64, schema_get(column, row));
        putchar(column[1].name ? '\t' : '\n');
    }
}

int main(int count, char **arguments)
{
    if (count != 2)
        errx(2, "usage: dump_recording DIRECTORY");
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    AUTO_CLOSE int directory = open(arguments[1], O_RDONLY | O_DIRECTORY);
    struct error *error = recording_read_sum(&(struct recording_sum){.recording = &recording}, directory);
    if (error)
        errx(1, "%s: %s", arguments[1], error->message);
    printf("[times]\nstart_time\tduration\n%" PRIu64 "\t%" PRIu64 "\n", recording.start_time, recording.duration);
    for (const struct schema_table *schema = schema_tables; schema < schema_tables + SCHEMA_TABLES; schema++) {
        const struct hash_table *rows = schema_table_at(&recording, schema->offset);
        printf("\n[%s]\n", schema->name);
        print_row(&recording, schema, NULL);
        for (uint32_t row = 0; row < rows->count; row++)
            print_row(&recording, schema, hash_table_at(rows, row));
    }
    return 0;
}
