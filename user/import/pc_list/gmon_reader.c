#include "import/pc_list/gmon_reader.h"

#include <inttypes.h>

#include "util/clock.h"
#include "util/container/byte_reader.h"
#include "util/gmon_format.h"
#include "util/log.h"

enum {
    MAX_EXACT_BIN_BYTES = 4, /* glibc's. A wider bin mixes basic blocks. */
    MAX_BIN_BYTES = 32,      /* A wider bin mixes functions. */
};

#define RANGE_HINT "give OpenOCD's `profile` a start and an end address that are at most 256 KiB apart"

struct gmon_reader {
    const char *name;
    struct byte_reader bytes;
    const struct gmon_visitor *visitor;
    unsigned address_bytes;
    uint64_t frequency, bin_bytes;
    size_t histogram_count, arc_count, full_bin_count;
};

bool gmon_reader_recognize(const struct line_reader *lines)
{
    return lines->end - lines->next >= 8 &&
           (memcmp(lines->next, GMON_MAGIC "\1\0\0\0", 8) == 0 || memcmp(lines->next, GMON_MAGIC "\0\0\0\1", 8) == 0);
}

/* The width of an address is not stored, and OpenOCD writes 4 bytes for a 64-bit target too. So it is the one at which
 * `record`, the first histogram, has a known dimension. Returns 0 if there is none. */
static unsigned find_address_bytes(struct byte_reader record)
{
    for (unsigned size = 4; size <= 8; size += 4) {
        size_t offset = 1 + 2 * size + 2 * sizeof(uint32_t);
        if ((size_t)(record.end - record.next) >= offset + GMON_DIMENSION_BYTES &&
            (memcmp(record.next + offset, "seconds", 8) == 0 || memcmp(record.next + offset, "samples", 8) == 0))
            return size;
    }
    return 0;
}

static uint64_t sum_bins(struct byte_reader bins)
{
    uint64_t sum = 0;
    while (!byte_reader_is_done(&bins))
        sum += byte_reader_read_number(&bins, 2);
    return sum;
}

static struct error *read_histogram(struct gmon_reader *reader)
{
    struct byte_reader *bytes = &reader->bytes;
    uint64_t low = byte_reader_read_number(bytes, reader->address_bytes);
    uint64_t high = byte_reader_read_number(bytes, reader->address_bytes);
    uint64_t bin_count = byte_reader_read_number(bytes, 4), rate = byte_reader_read_number(bytes, 4);
    struct byte_reader dimension = byte_reader_take(bytes, GMON_DIMENSION_BYTES + 1);
    struct byte_reader bins = byte_reader_take(bytes, 2 * bin_count);
    if (!bin_count || (uint64_t)(bins.end - bins.next) != 2 * bin_count || high <= low)
        return error_create("%s: histogram %zu of the gmon file is truncated or corrupt", reader->name,
                            reader->histogram_count);
    reader->frequency = strcmp(byte_reader_read_string(&dimension), "seconds") == 0 && rate <= SECOND ? rate : 0;
    reader->bin_bytes = (high - low) / bin_count;
    if (reader->bin_bytes > MAX_BIN_BYTES)
        return error_create("%s: the gmon histogram spans 0x%" PRIx64 " to 0x%" PRIx64 " in bins of %" PRIu64
                            " bytes, which do not tell functions apart; " RANGE_HINT,
                            reader->name, low, high, reader->bin_bytes);
    /* OpenOCD's bins are little-endian on any target. The wrong byte order multiplies small counts by 256. */
    bins.big_endian &= sum_bins(bins) <= sum_bins((struct byte_reader){bins.next, bins.end, false});
    for (uint64_t i = 0, alignment = reader->visitor->alignment; i < bin_count; i++) {
        uint64_t count = byte_reader_read_number(&bins, 2);
        /* Bins need not have a whole width. This is the first address in bin `i` at which an instruction can start. */
        uint64_t pc = low + (uint64_t)(((unsigned __int128)i * (high - low) + bin_count - 1) / bin_count);
        reader->full_bin_count += count == UINT16_MAX;
        if (count)
            TRY(reader->visitor->add_samples(reader->visitor->context, (pc + alignment - 1) / alignment * alignment,
                                             count));
    }
    return NULL;
}

static void log_limitations(const struct gmon_reader *reader)
{
    if (reader->bin_bytes > MAX_EXACT_BIN_BYTES)
        log_message("%s: each bin covers %" PRIu64
                    " bytes, and its samples count for the first instruction; " RANGE_HINT,
                    reader->name, reader->bin_bytes);
    /* A writer of several histograms can continue a full bin in the next. */
    if (reader->full_bin_count && reader->histogram_count == 1)
        log_message("%s: %zu bins are full at %d samples, so the hottest code is undercounted; profile for a shorter "
                    "time, and add the runs with --append",
                    reader->name, reader->full_bin_count, UINT16_MAX);
    if (reader->arc_count)
        log_message("%s: %zu call counts are left out; only the samples are imported", reader->name, reader->arc_count);
}

struct error *gmon_reader_read(struct line_reader *lines, const struct gmon_visitor *visitor, uint64_t *frequency)
{
    AUTO_FREE struct bytes file = {0};
    TRY(line_reader_read_rest(lines, &file));
    const uint8_t *data = (const uint8_t *)file.data;
    struct gmon_reader reader = {lines->name, {data, data + file.size, !data[strlen(GMON_MAGIC)]}, .visitor = visitor};
    byte_reader_take(&reader.bytes, GMON_HEADER_BYTES);
    reader.address_bytes = find_address_bytes(reader.bytes);
    if (!reader.address_bytes)
        return error_create("%s is a gmon file that does not begin with a histogram of seconds or samples",
                            lines->name);
    while (!byte_reader_is_done(&reader.bytes)) {
        uint8_t tag = byte_reader_read_byte(&reader.bytes);
        if (tag == GMON_TAG_TIME_HIST) {
            reader.histogram_count++;
            TRY(read_histogram(&reader));
        } else if (tag == GMON_TAG_CG_ARC) {
            reader.arc_count++;
            byte_reader_take(&reader.bytes, 2 * reader.address_bytes + sizeof(uint32_t));
        } else {
            return error_create("%s: the gmon file has a record with the unsupported tag %u", lines->name, tag);
        }
    }
    log_limitations(&reader);
    *frequency = reader.frequency;
    return NULL;
}
