#include "recording/storage.h"

#include <endian.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recording/codec.h"
#include "recording/labels.h"
#include "recording/limits.h"
#include "util/file.h"

enum {
    FORMAT_VERSION = 2,
    BODY_LIMIT = 1 << 30,
    DEFLATE_RATIO_LIMIT = 1032, /* No zlib stream expands more than this. */
    DEFLATE_OVERHEAD = 1024,    /* And none is longer than this plus twice its content. */
};

static const char magic[8] = {'B', 'P', 'F', 'S', 'P', 'R', 'O', 'F'};

/* Numbers are little-endian. The header lies within one sector, so a crash cannot tear an update of it. */
struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t chunk_count;
    uint64_t size; /* The size of the header and all chunks. Later bytes are from an unfinished append. */
    uint64_t sequence;
};

/* One zlib stream follows. */
struct chunk_header {
    uint32_t body_size;
    uint32_t compressed_size;
};

/* Format 1 has one chunk: its body size follows the version, and its zlib stream ends with the file. */
#define FORMAT_1_CHUNK_OFFSET offsetof(struct file_header, chunk_count)

static struct error *create_size_error(void)
{
    return error_create("the recording is larger than the format's limit of 1 GiB for one chunk");
}

static struct error *create_truncation_error(void)
{
    return error_create("the recording is truncated; copy it again");
}

bool recording_exists(int directory)
{
    return faccessat(directory, RECORDING_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct error *read_exactly(const struct recording_reader *reader, void *data, size_t size, uint64_t offset)
{
    if (reader->content.data) {
        if (offset + size > reader->content.size)
            return create_truncation_error();
        memcpy(data, reader->content.data + offset, size);
        return NULL;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(reader->descriptor, (char *)data + done, size - done, offset + done);
        if (count <= 0)
            return count ? error_system("cannot read the recording") : create_truncation_error();
        done += count;
    }
    return NULL;
}

/* `header` has the first `size` bytes of the file. */
static struct error *parse_file_header(struct recording_reader *reader, struct file_header header, size_t size,
                                       uint64_t file_size)
{
    if (memcmp(header.magic, magic, size < 8 ? size : 8) != 0)
        return error_create("the file '" RECORDING_FILE "' was not written by bpfsampleprof");
    if (size < offsetof(struct file_header, size))
        return create_truncation_error();
    reader->version = le32toh(header.version);
    if (!reader->version)
        return error_create("the recording is corrupt: the format version is 0");
    if (reader->version > FORMAT_VERSION)
        return error_create("the recording has format version %u, and this bpfsampleprof reads up to version "
                            "%d; use a newer one",
                            reader->version, FORMAT_VERSION);
    if (reader->version == 1) {
        reader->chunk_count = 1;
        reader->offset = FORMAT_1_CHUNK_OFFSET;
        reader->end = file_size;
        return NULL;
    }
    reader->chunk_count = le32toh(header.chunk_count);
    reader->sequence = le64toh(header.sequence);
    reader->offset = sizeof(header);
    reader->end = le64toh(header.size);
    if (size != sizeof(header) || reader->end > file_size)
        return create_truncation_error();
    if (!reader->chunk_count || reader->end < reader->offset)
        return error_create("the recording is corrupt: the header lists no chunk");
    return NULL;
}

static struct error *read_file_header(struct recording_reader *reader)
{
    struct file_header header = {0};
    ssize_t size = pread(reader->descriptor, &header, sizeof(header), 0);
    struct stat status;
    if (size < 0 || fstat(reader->descriptor, &status))
        return error_system("cannot read the recording");
    return parse_file_header(reader, header, size, status.st_size);
}

struct error *recording_reader_init_in_memory(struct recording_reader *reader, struct bytes content)
{
    *reader = (struct recording_reader){.descriptor = -1, .content = content};
    struct file_header header = {0};
    size_t size = MIN(sizeof(header), content.size);
    if (!size)
        return create_truncation_error();
    memcpy(&header, content.data, size);
    return parse_file_header(reader, header, size, content.size);
}

struct error *recording_reader_init(struct recording_reader *reader, int directory)
{
    *reader = (struct recording_reader){.descriptor = file_open_regular(directory, RECORDING_FILE)};
    if (reader->descriptor < 0)
        return error_system("cannot open the file '" RECORDING_FILE "'");
    return read_file_header(reader);
}

void recording_reader_deinit(struct recording_reader *reader)
{
    descriptor_release(&reader->descriptor);
}

/* Checks the two sizes against each other, so that a corrupt header cannot cause a large allocation. */
static struct error *read_chunk_header(struct recording_reader *reader, size_t *body_size, size_t *compressed_size)
{
    struct chunk_header header = {0};
    size_t header_size = reader->version == 1 ? sizeof(header.body_size) : sizeof(header);
    TRY(read_exactly(reader, &header, header_size, reader->offset));
    reader->offset += header_size;
    *body_size = le32toh(header.body_size);
    *compressed_size = reader->version == 1 ? reader->end - reader->offset : le32toh(header.compressed_size);
    if (*body_size > BODY_LIMIT)
        return create_size_error();
    if (*compressed_size < *body_size / DEFLATE_RATIO_LIMIT)
        return create_truncation_error();
    if (*compressed_size > 2 * *body_size + DEFLATE_OVERHEAD)
        return error_create("the recording is corrupt: a chunk is longer than its header says");
    uint64_t chunk_end = reader->offset + *compressed_size;
    if (reader->next_chunk + 1 == reader->chunk_count ? chunk_end != reader->end : chunk_end >= reader->end)
        return error_create("the recording is corrupt: the size of chunk %u contradicts the file's header",
                            reader->next_chunk);
    return NULL;
}

/* The stream must fill the body exactly, and end with the chunk. */
static struct error *decompress_body(struct bytes compressed, struct bytes body)
{
#ifdef HAVE_LIBDEFLATE
    /* It is faster, but only zlib names the cause of a failure. */
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    size_t used_size = 0;
    bool is_complete =
        decompressor && libdeflate_zlib_decompress_ex(decompressor, compressed.data, compressed.size, body.data,
                                                      body.size, &used_size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    if (is_complete && used_size == compressed.size)
        return NULL;
#endif
    z_stream stream = {.next_in = (Bytef *)compressed.data,
                       .avail_in = compressed.size,
                       .next_out = (Bytef *)body.data,
                       .avail_out = body.size};
    if (inflateInit(&stream) != Z_OK)
        xmalloc_failed(sizeof(stream));
    int status = inflate(&stream, Z_FINISH);
    const char *cause = stream.msg ?: "a chunk's decompressed size differs from its header";
    inflateEnd(&stream);
    if (status == Z_BUF_ERROR && !stream.avail_in)
        return create_truncation_error();
    if (status != Z_STREAM_END || stream.avail_in || stream.avail_out)
        return error_create("the recording is corrupt: %s", cause);
    return NULL;
}

/* Reads the first `size` bytes of the zlib stream at the reader's offset. */
static struct error *read_compressed(const struct recording_reader *reader, size_t size, struct bytes *compressed)
{
    *compressed = (struct bytes){xmalloc(size), size};
    return read_exactly(reader, compressed->data, size, reader->offset);
}

/* Imports, and the recordings of 0.2.0 and earlier, store no provenance. A later chunk without a time has no samples.
 */
static bool needs_derived_provenance(const struct recording_reader *reader, const struct provenance *stored,
                                     uint64_t start_time)
{
    return !stored->count && (start_time || !reader->next_chunk);
}

static uint64_t derive_run_id(struct bytes compressed)
{
    return XXH3_64bits(compressed.data, compressed.size);
}

static void advance_reader(struct recording_reader *reader, size_t compressed_size)
{
    reader->offset += compressed_size;
    reader->next_chunk++;
}

/* In format 1, labels belong to all samples. */
static void migrate_labels(struct recording *chunk)
{
    if (chunk->labels.count && !((const struct recording_label *)hash_table_at(&chunk->labels, 0))->set)
        labels_apply(chunk);
}

static uint64_t get_end_time(struct recording_times stored)
{
    return stored.end || !stored.start ? stored.end : saturating_add(stored.start, stored.duration);
}

/* Checkpoints, and the recordings of 0.2.0 and earlier, do not store these times. */
static void derive_times(struct recording *chunk)
{
    if (chunk->end_time || !chunk->start_time)
        return;
    chunk->end_time = get_end_time((struct recording_times){chunk->start_time, .duration = chunk->duration});
    HASH_TABLE_FOR_EACH (struct recording_binary, binary, chunk->binaries) {
        binary->first_seen = chunk->start_time;
        binary->last_seen = chunk->end_time;
    }
}

struct error *recording_reader_read_chunk(struct recording_reader *reader, struct recording *chunk)
{
    AUTO_FREE struct bytes body = {0}, compressed = {0};
    TRY(read_chunk_header(reader, &body.size, &compressed.size));
    TRY(read_compressed(reader, compressed.size, &compressed));
    body.data = xmalloc(body.size);
    TRY(decompress_body(compressed, body));
    TRY(error_context(recording_decode(chunk, body.data, body.size), "the recording is corrupt"));
    migrate_labels(chunk);
    derive_times(chunk);
    if (needs_derived_provenance(reader, &chunk->provenance, chunk->start_time))
        provenance_assign(chunk, derive_run_id(compressed), 0, PROVENANCE_DERIVED_END);
    advance_reader(reader, compressed.size);
    return NULL;
}

struct error *recording_reader_read_sum(struct recording_reader reader, struct recording_sum *sum)
{
    while (reader.next_chunk < reader.chunk_count) {
        CLEANUP(recording_deinit) struct recording chunk;
        recording_init(&chunk);
        TRY(recording_reader_read_chunk(&reader, &chunk));
        TRY(recording_sum_add(sum, &chunk));
    }
    return recording_sum_finish(sum);
}

struct error *recording_read_sum(struct recording_sum *sum, int directory)
{
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    TRY(recording_reader_init(&reader, directory));
    return recording_reader_read_sum(reader, sum);
}

struct error *recording_reader_measure_bodies(struct recording_reader reader, uint64_t *size)
{
    for (*size = 0; reader.next_chunk < reader.chunk_count;) {
        size_t body_size, compressed_size;
        TRY(read_chunk_header(&reader, &body_size, &compressed_size));
        advance_reader(&reader, compressed_size);
        *size += body_size;
    }
    return NULL;
}

/* Decompresses the first `size` bytes of the body of the chunk at the reader's offset. */
static struct error *read_body_prefix(const struct recording_reader *reader, size_t compressed_size, size_t size,
                                      uint8_t **prefix)
{
    AUTO_FREE struct bytes compressed = {0};
    TRY(read_compressed(reader, MIN(compressed_size, 2 * size + DEFLATE_OVERHEAD), &compressed));
    *prefix = xrealloc(*prefix, size);
    z_stream stream = {
        .next_in = (Bytef *)compressed.data, .avail_in = compressed.size, .next_out = *prefix, .avail_out = size};
    if (inflateInit(&stream) != Z_OK)
        xmalloc_failed(sizeof(stream));
    inflate(&stream, Z_SYNC_FLUSH);
    const char *cause = stream.msg ?: "a chunk's decompressed size differs from its header";
    inflateEnd(&stream);
    return stream.avail_out ? error_create("the recording is corrupt: %s", cause) : NULL;
}

static struct error *read_chunk_head(struct recording_reader *reader, struct recording_head *head)
{
    size_t body_size, compressed_size;
    TRY(read_chunk_header(reader, &body_size, &compressed_size));
    AUTO_FREE uint8_t *prefix = NULL;
    size_t prefix_size = MIN(body_size, RECORDING_HEAD_PREFIX_SIZE);
    TRY(read_body_prefix(reader, compressed_size, prefix_size, &prefix));
    size_t head_size = MIN(recording_measure_head(prefix, prefix_size), body_size);
    if (head_size > prefix_size)
        TRY(read_body_prefix(reader, compressed_size, head_size, &prefix));
    TRY(error_context(recording_decode_head(head, prefix, head_size), "the recording is corrupt"));
    if (needs_derived_provenance(reader, &head->provenance, head->times.start)) {
        AUTO_FREE struct bytes compressed = {0};
        TRY(read_compressed(reader, compressed_size, &compressed));
        ARRAY_PUSH(head->provenance, (struct chunk_range){derive_run_id(compressed), .end = PROVENANCE_DERIVED_END});
    }
    advance_reader(reader, compressed_size);
    return NULL;
}

struct error *recording_reader_read_head(struct recording_reader reader, struct recording_head *head)
{
    struct recording_times *times = &head->times;
    while (reader.next_chunk < reader.chunk_count) {
        CLEANUP(recording_head_deinit) struct recording_head chunk = {0};
        TRY(read_chunk_head(&reader, &chunk));
        times->start = get_earlier_time(times->start, chunk.times.start);
        times->end = MAX(times->end, get_end_time(chunk.times));
        times->duration += chunk.times.duration;
        times->is_end_derived = chunk.times.start && !chunk.times.end && reader.chunk_count == 1;
        provenance_append(&head->provenance, &chunk.provenance);
    }
    provenance_normalize(&head->provenance);
    return NULL;
}

/* A checkpoint stores its run ID and its start, but no end time. */
static bool is_checkpoint(const struct recording_head *head)
{
    return head->times.start && !head->times.end && head->provenance.count == 1 &&
           head->provenance.items[0].end != PROVENANCE_DERIVED_END;
}

struct error *recording_reader_skip_run(struct recording_reader *reader, bool *is_interrupted)
{
    CLEANUP(recording_head_deinit) struct recording_head first = {0};
    TRY(read_chunk_head(reader, &first));
    *is_interrupted = is_checkpoint(&first);
    while (reader->next_chunk < reader->chunk_count) {
        struct recording_reader next = *reader;
        CLEANUP(recording_head_deinit) struct recording_head head = {0};
        TRY(read_chunk_head(&next, &head));
        if (!head.times.start)
            *is_interrupted = false;
        else if (!*is_interrupted || !is_checkpoint(&head) ||
                 head.provenance.items[0].run_id != first.provenance.items[0].run_id)
            break;
        *reader = next;
    }
    return NULL;
}

static struct file_header make_header(uint32_t chunk_count, uint64_t size, uint64_t sequence)
{
    struct file_header header = {.version = htole32(FORMAT_VERSION),
                                 .chunk_count = htole32(chunk_count),
                                 .size = htole64(size),
                                 .sequence = htole64(sequence)};
    memcpy(header.magic, magic, sizeof(magic));
    return header;
}

/* `encoded` becomes the chunk's header and its zlib stream. */
static struct error *encode_chunk(const struct recording *chunk, struct bytes *encoded)
{
    TRY(recording_check_limits(chunk));
    AUTO_FREE struct bytes body = recording_encode(chunk);
    if (body.size > BODY_LIMIT)
        return create_size_error();
    uLongf size = compressBound(body.size);
    encoded->data = xmalloc(sizeof(struct chunk_header) + size);
    struct chunk_header *header = (struct chunk_header *)encoded->data;
    int status = compress2((Bytef *)(header + 1), &size, (Bytef *)body.data, body.size, Z_BEST_SPEED);
    if (status != Z_OK)
        return error_create("cannot compress the recording: %s", zError(status));
    *header = (struct chunk_header){htole32(body.size), htole32(size)};
    encoded->size = sizeof(*header) + size;
    return NULL;
}

struct new_file {
    struct file_header header;
    struct bytes chunk;
};

static struct error *fill_new_file(const void *context, int descriptor, const char *name)
{
    const struct new_file *file = context;
    TRY(file_fill_with_bytes(&(struct bytes){(char *)&file->header, sizeof(file->header)}, descriptor, name));
    return file_fill_with_bytes(&file->chunk, descriptor, name);
}

struct error *recording_write(const struct recording *recording, int directory, uint64_t sequence)
{
    AUTO_FREE struct bytes chunk = {0};
    TRY(encode_chunk(recording, &chunk));
    struct new_file file = {make_header(1, sizeof(file.header) + chunk.size, sequence), chunk};
    return file_write_with(directory, RECORDING_FILE, fill_new_file, &file);
}

/* Writes the reader's file in the current format. Its chunks are copied as they are. */
static struct error *fill_with_chunks(const void *context, int descriptor, const char *name)
{
    struct recording_reader reader = *(const struct recording_reader *)context;
    uint64_t offset = sizeof(struct file_header);
    while (reader.next_chunk < reader.chunk_count) {
        size_t body_size, size;
        TRY(read_chunk_header(&reader, &body_size, &size));
        struct chunk_header header = {htole32(body_size), htole32(size)};
        if (!file_write_at(descriptor, &header, sizeof(header), offset) ||
            !file_copy_range(descriptor, offset + sizeof(header), reader.descriptor, reader.offset, size))
            return error_system("cannot write %s", name);
        offset += sizeof(header) + size;
        advance_reader(&reader, size);
    }
    struct file_header header = make_header(reader.chunk_count, offset, reader.sequence);
    return file_write_at(descriptor, &header, sizeof(header), 0) ? NULL : error_system("cannot write %s", name);
}

/* Appends the reader's remaining chunks, as they are, to `file`. */
static struct error *copy_chunks(struct recording_reader reader, struct bytes *file)
{
    size_t size = reader.end - reader.offset;
    file->data = xrealloc(file->data, file->size + size);
    TRY(read_exactly(&reader, file->data + file->size, size, reader.offset));
    file->size += size;
    return NULL;
}

struct error *recording_serialize(const struct recording_excerpt *excerpt, struct bytes *file)
{
    *file = (struct bytes){xmalloc(sizeof(struct file_header)), sizeof(struct file_header)};
    uint32_t chunk_count = 1;
    if (excerpt->chunks) {
        struct recording_reader reader = *excerpt->chunks;
        reader.end = excerpt->end->offset;
        TRY(copy_chunks(reader, file));
        chunk_count += excerpt->end->next_chunk - reader.next_chunk;
    }
    AUTO_FREE struct bytes last = {0};
    TRY(encode_chunk(excerpt->last_chunk, &last));
    TRY(copy_chunks((struct recording_reader){.content = last, .end = last.size}, file));
    *(struct file_header *)file->data = make_header(chunk_count, file->size, 0);
    return NULL;
}

/* A change in place must not reach another directory through a link. */
static struct error *prepare_for_append(int directory)
{
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    TRY(recording_reader_init(&reader, directory));
    struct stat status;
    if (reader.version == FORMAT_VERSION && fstatat(directory, RECORDING_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && status.st_nlink == 1 && faccessat(directory, RECORDING_FILE, W_OK, 0) == 0)
        return NULL;
    return file_write_with(directory, RECORDING_FILE, fill_with_chunks, &reader);
}

struct error *recording_append(const struct recording *chunk, int directory)
{
    AUTO_FREE struct bytes content = {0};
    TRY(encode_chunk(chunk, &content));
    TRY(prepare_for_append(directory));
    AUTO_CLOSE int descriptor = openat(directory, RECORDING_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0)
        return error_system("cannot write " RECORDING_FILE);
    struct recording_reader old = {.descriptor = descriptor};
    TRY(read_file_header(&old));
    if (!file_write_at(descriptor, content.data, content.size, old.end) || fdatasync(descriptor)) {
        struct error *error = error_system("cannot write " RECORDING_FILE);
        (void)!ftruncate(descriptor, old.end);
        return error;
    }
    struct file_header header = make_header(old.chunk_count + 1, old.end + content.size, old.sequence);
    if (!file_write_at(descriptor, &header, sizeof(header), 0) || fdatasync(descriptor))
        return error_system("cannot write " RECORDING_FILE);
    return NULL;
}
