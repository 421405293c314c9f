#include "binary/elf/build_id.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define NO_NOTE_PREFIX "code"
#define HEXADECIMAL_DIGITS "0123456789abcdef"

enum {
    CONTENT_DIGIT_COUNT = 16 /* The first part of a code hash. A layout hash follows if there are section headers. */
};

char *build_id_from_bytes(const uint8_t *bytes, size_t size)
{
    char *digits = xcalloc(2 * size + 1, 1), *end = digits;
    for (size_t i = 0; i < size; i++)
        end += sprintf(end, "%02x", bytes[i]);
    return digits;
}

/* Ranges may overlap, so one hash reads no more bytes than the file has. */
struct range_reader {
    const struct elf_file *file;
    uint64_t total_size;
};

/* Returns NULL for a range that is outside the file, or past that limit. */
static const uint8_t *read_range(struct range_reader *reader, uint64_t offset, uint64_t size)
{
    const uint8_t *bytes = elf_file_get_bytes(reader->file, offset, size);
    if (!bytes || size > elf_file_get_image(reader->file).size - reader->total_size)
        return NULL;
    reader->total_size += size;
    return bytes;
}

static void hash_range(struct range_reader *reader, uint64_t offset, uint64_t size, XXH3_state_t *hash)
{
    const uint8_t *bytes = read_range(reader, offset, size);
    if (bytes)
        XXH3_128bits_update(hash, bytes, size);
}

static char *hash_allocated_content(const struct elf_file *file, size_t size)
{
    XXH3_state_t hash = {0};
    XXH3_128bits_reset(&hash);
    struct range_reader reader = {.file = file};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC) && header.sh_type != SHT_NOBITS)
            hash_range(&reader, header.sh_offset, header.sh_size, &hash);
    if (!elf_file_has_sections(file))
        ARRAY_FOR_EACH (segment, file->segments)
            hash_range(&reader, segment->offset, segment->size, &hash);
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&hash));
    return build_id_from_bytes(digest.digest, size);
}

char *build_id_read_note(const struct elf_file *file)
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    return size > 0 && size <= BUILD_ID_MAX_NOTE_SIZE ? build_id_from_bytes(id, size) : NULL;
}

/* BOLT only flips one bit of the note, so all its outputs for one input have the same note. */
char *build_id_compute(const struct elf_file *file)
{
    AUTO_FREE char *note = build_id_read_note(file);
    if (note && !elf_file_find_section(file, ".note.bolt_info"))
        return TAKE(note);
    AUTO_FREE char *hash = hash_allocated_content(file, note ? sizeof(uint64_t) : sizeof(XXH128_canonical_t));
    return concat(note ?: NO_NOTE_PREFIX, "-", hash, NULL);
}

static bool is_hexadecimal(const char *string, size_t length)
{
    return length && length % 2 == 0 && strspn(string, HEXADECIMAL_DIGITS) == length;
}

char *build_id_extract_note(const char *build_id)
{
    size_t length = strcspn(build_id, "-");
    return is_hexadecimal(build_id, length) ? xstrndup(build_id, length) : NULL;
}

bool build_id_is_valid(const char *string)
{
    AUTO_FREE char *note = build_id_extract_note(string);
    const char *hash = strchr(string, '-');
    if (!hash)
        return note;
    return (note || strncmp(string, NO_NOTE_PREFIX "-", sizeof(NO_NOTE_PREFIX)) == 0) &&
           is_hexadecimal(hash + 1, strlen(hash + 1));
}

static uint64_t hash_code_bytes(struct range_reader *reader, uint64_t offset, uint64_t size, uint64_t address)
{
    const uint8_t *bytes = read_range(reader, offset, size);
    return XXH3_64bits_withSeed(bytes, bytes ? size : 0, address);
}

/* The hashes are summed, since patchelf reorders section headers. Returns 0 without executable sections. */
static uint64_t hash_sections(const struct elf_file *file, bool with_content)
{
    uint64_t sum = 0;
    struct range_reader reader = {.file = file};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) || !header.sh_size)
            continue;
        uint64_t size = htole64(header.sh_size);
        sum += with_content ? hash_code_bytes(&reader, header.sh_offset, header.sh_size, header.sh_addr)
                            : XXH3_64bits_withSeed(&size, sizeof(size), header.sh_addr);
    }
    return sum;
}

/* The ELF header is left out, since removing the section headers changes it. */
static char *hash_segments(const struct elf_file *file)
{
    uint64_t sum = 0;
    struct range_reader reader = {.file = file};
    ARRAY_FOR_EACH (segment, file->segments) {
        uint64_t skipped = segment->offset ? 0 : sizeof(Elf64_Ehdr);
        sum += hash_code_bytes(&reader, segment->offset + skipped, segment->size - skipped, segment->address);
    }
    return string_format("%016" PRIx64, sum);
}

char *build_id_hash_code(const struct elf_file *file)
{
    uint64_t layout = hash_sections(file, false);
    if (!layout)
        return hash_segments(file);
    return string_format("%016" PRIx64 "%08" PRIx32, hash_sections(file, true), (uint32_t)layout);
}

bool build_id_matches_code(const struct elf_file *file, const char *code_hash)
{
    if (!*code_hash)
        return true;
    AUTO_FREE char *actual = strlen(code_hash) == CONTENT_DIGIT_COUNT ? hash_segments(file) : build_id_hash_code(file);
    return strcmp(actual, code_hash) == 0;
}

bool build_id_matches_layout(const struct elf_file *file, const char *code_hash)
{
    return strlen(code_hash) <= CONTENT_DIGIT_COUNT ||
           strtoul(code_hash + CONTENT_DIGIT_COUNT, NULL, 16) == (uint32_t)hash_sections(file, false);
}
