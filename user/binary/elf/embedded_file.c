#include "binary/elf/embedded_file.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/container/byte_reader.h"

enum {
    MIN_PAGE_SIZE = 4096,
    MAX_SEARCH_DISTANCE = 1 << 30,
    MAX_CANDIDATES = 64, /* Opening one takes time for each of its section headers, which they may share. */
    /* A zip entry's local header ends in the 16-bit lengths of the name and of the extra field, which follow it. */
    ZIP_HEADER_SIZE = 30,
    ZIP_LENGTHS_OFFSET = 26,
    ZIP_MAX_HEADER_DISTANCE = ZIP_HEADER_SIZE + 2 * UINT16_MAX,
};

#define ZIP_SIGNATURE "PK\3\4"

static char *find_zip_name(const uint8_t *container, uint64_t start)
{
    for (uint64_t distance = ZIP_HEADER_SIZE; distance <= MIN(start, ZIP_MAX_HEADER_DISTANCE); distance++) {
        const uint8_t *header = container + start - distance;
        if (memcmp(header, ZIP_SIGNATURE, strlen(ZIP_SIGNATURE)) != 0)
            continue;
        struct byte_reader lengths = {.next = header + ZIP_LENGTHS_OFFSET, .end = header + ZIP_HEADER_SIZE};
        uint64_t name_length = byte_reader_read_number(&lengths, sizeof(uint16_t));
        if (ZIP_HEADER_SIZE + name_length + byte_reader_read_number(&lengths, sizeof(uint16_t)) == distance) {
            AUTO_FREE char *path = xstrndup((const char *)header + ZIP_HEADER_SIZE, name_length);
            return xstrdup(lbasename(path));
        }
    }
    return NULL;
}

/* Returns the end offset of the last segment, section or section header. */
static uint64_t measure_file(const struct elf_file *file)
{
    uint64_t size = file->header.e_shoff + (uint64_t)file->header.e_shnum * file->header.e_shentsize;
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(file->elf, index, &segment); index++)
        size = MAX(size, segment.p_offset + segment.p_filesz);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS)
            size = MAX(size, header.sh_offset + header.sh_size);
    return MIN(size, elf_file_get_image(file).size);
}

/* Reads with pread(), since a page fault would allocate the holes of shared memory. */
static bool has_elf_magic(int descriptor, uint64_t offset)
{
    char magic[SELFMAG];
    return pread(descriptor, magic, SELFMAG, offset) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool embedded_file_init(struct embedded_file *file, int descriptor, uint64_t code_offset)
{
    *file = (struct embedded_file){0};
    struct stat status;
    if (fstat(descriptor, &status) || code_offset >= (uint64_t)status.st_size)
        return false;
    /* libelf writes to the image that it is given. */
    char *data = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (data == MAP_FAILED)
        return false;
    file->container = (struct bytes){data, status.st_size};
    unsigned candidate_count = 0;
    for (uint64_t start = code_offset & -(uint64_t)MIN_PAGE_SIZE; start && code_offset - start < MAX_SEARCH_DISTANCE;
         start -= MIN_PAGE_SIZE) {
        if (!has_elf_magic(descriptor, start))
            continue;
        if (++candidate_count > MAX_CANDIDATES)
            break;
        AUTO_ERROR struct error *error =
            elf_file_init_from_memory(&file->elf, (struct bytes){data + start, status.st_size - start});
        if (!error && elf_file_has_code_at(&file->elf, code_offset - start)) {
            file->start = start;
            file->size = measure_file(&file->elf);
            file->name = find_zip_name((const uint8_t *)data, start);
            return true;
        }
        elf_file_deinit(&file->elf);
    }
    return false;
}

void embedded_file_deinit(struct embedded_file *file)
{
    elf_file_deinit(&file->elf);
    if (file->container.data)
        munmap(file->container.data, file->container.size);
    free(file->name);
}
