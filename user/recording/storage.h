/* The `recording` file of an output directory: a header, and compressed chunks whose sum is the recording. A
 * chunk can be appended without a rewrite, and counts only once the header says so. docs/formats.md has the
 * layout. */
#pragma once

#include "recording/sum.h"
#include "util/error.h"

#define RECORDING_FILE "recording"

bool recording_exists(int directory);

/* The file header, and the read position. Errors of this module do not name the directory. */
struct recording_reader {
    int descriptor;
    struct bytes content; /* Borrowed. If `data` is not NULL, it is read in place of `descriptor`. */
    uint32_t version;
    uint32_t chunk_count, next_chunk;
    uint64_t sequence;    /* Orders the intervals of a directory, whatever the clock did. 0 outside continuous
                             mode. */
    uint64_t offset, end; /* The offset of the next chunk, and the end of the last. */
};

/* Deinit even after a failure. The reader keeps its file even if that is replaced. */
struct error *recording_reader_init(struct recording_reader *reader, int directory);
/* The same for a file whose bytes are `content`. Such a reader needs no deinit. */
struct error *recording_reader_init_in_memory(struct recording_reader *reader, struct bytes content);
void recording_reader_deinit(struct recording_reader *reader);
/* Fills a freshly initialised `chunk`. Call it while `next_chunk` is below `chunk_count`. */
struct error *recording_reader_read_chunk(struct recording_reader *reader, struct recording *chunk);

/* Advances past one chunk or, if that is a checkpoint, past all those of its run, and past any chunks of symbols after
 * them. Sets `is_interrupted` for checkpoints without such a chunk. Call it while `next_chunk` is below `chunk_count`.
 */
struct error *recording_reader_skip_run(struct recording_reader *reader, bool *is_interrupted);

/* The next three read the remaining chunks through a copy of the reader. */

/* Adds them to `sum`, and finishes the sum. */
struct error *recording_reader_read_sum(struct recording_reader reader, struct recording_sum *sum);
/* Fills a zeroed `head` with the times and the chunks of that sum. Verifies no checksum. */
struct error *recording_reader_read_head(struct recording_reader reader, struct recording_head *head);
/* Sets `size` to the bytes that they have after decompression. */
struct error *recording_reader_measure_bodies(struct recording_reader reader, uint64_t *size);

/* recording_reader_read_sum() for the file in `directory`. */
struct error *recording_read_sum(struct recording_sum *sum, int directory);

/* The stored chunks of `chunks` up to the position of `end`, followed by one that is in memory. */
struct recording_excerpt {
    const struct recording *last_chunk;
    const struct recording_reader *chunks, *end; /* Of one file in the current format, or NULL. */
};

/* Sets `file` to the bytes of a `recording` file with those chunks. The caller frees it, even after a failure. */
struct error *recording_serialize(const struct recording_excerpt *excerpt, struct bytes *file);

/* Each is on stable storage when it returns, and leaves the old content after a failure or a crash. */

/* Creates or replaces the file. */
struct error *recording_write(const struct recording *recording, int directory, uint64_t sequence);
/* Adds a chunk to the file, which must exist. */
struct error *recording_append(const struct recording *chunk, int directory);
