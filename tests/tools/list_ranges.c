/* list_ranges DIRECTORY: prints each address range of a recording as "BINARY FIRST LAST TARGET_BINARY TARGET COUNT
 * HALF_COUNT PERIOD", separated by tabs. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>

#include "recording/storage.h"

static const char *get_binary_name(const struct recording *recording, uint32_t binary)
{
    return binary == RECORDING_NONE ? "" : recording_get_binary_name(recording, binary);
}

int main(int count, char **arguments)
{
    if (count != 2)
        errx(2, "usage: list_ranges DIRECTORY");
    struct recording recording;
    recording_init(&recording);
    AUTO_CLOSE int directory = open(arguments[1], O_RDONLY | O_DIRECTORY);
    struct error *error = recording_read_sum(&(struct recording_sum){.recording = &recording}, directory);
    if (error)
        errx(1, "%s: %s", arguments[1], error->message);
    HASH_TABLE_FOR_EACH (struct recording_range, range, recording.ranges)
        printf("%s\t%lu\t%lu\t%s\t%lu\t%lu\t%lu\t%lu\n", get_binary_name(&recording, range->binary), range->first,
               range->last, get_binary_name(&recording, range->target_binary), range->target, range->weight.count,
               range->half_count, range->weight.period);
    recording_deinit(&recording);
    return 0;
}
