#include "binary/elf/elf_file.h"

#include <errno.h>

enum {
    TOP_GUARD_SIZE = 4096,      /* Code at the top of the address space is ignored, so that addresses cannot wrap. */
    PROGRAM_HEADER_LIMIT = 256, /* Each lookup of an address searches them all. */
};

static struct error *read_headers(struct elf_file *file)
{
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &file->header))
        return error_create("not an ELF file");
    size_t header_count;
    if (elf_getphdrnum(file->elf, &header_count) == 0 && header_count > PROGRAM_HEADER_LIMIT)
        return error_create("the file has %zu program headers; the limit is %d", header_count, PROGRAM_HEADER_LIMIT);
    GElf_Phdr header;
    for (int index = 0; gelf_getphdr(file->elf, index, &header); index++) {
        if (header.p_type != PT_LOAD)
            continue;
        struct elf_segment segment = {header.p_offset, header.p_vaddr, header.p_filesz};
        ARRAY_PUSH(file->load_segments, segment);
        if (header.p_flags & PF_X && segment.size <= INT64_MAX &&
            segment.address <= UINT64_MAX - TOP_GUARD_SIZE - segment.size)
            ARRAY_PUSH(file->segments, segment);
    }
    return NULL;
}

struct error *elf_file_init(struct elf_file *file, int descriptor)
{
    elf_version(EV_CURRENT);
    errno = 0;
    *file = (struct elf_file){.elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL)};
    return !file->elf && errno ? error_system("cannot read the file") : read_headers(file);
}

struct error *elf_file_init_from_memory(struct elf_file *file, struct bytes image)
{
    elf_version(EV_CURRENT);
    *file = (struct elf_file){.elf = elf_memory(image.data, image.size)};
    return read_headers(file);
}

void elf_file_deinit(struct elf_file *file)
{
    elf_end(file->elf);
    ARRAY_FOR_EACH (buffer, file->buffers)
        free(*buffer);
    free(file->buffers.items);
    free(file->segments.items);
    free(file->load_segments.items);
    *file = (struct elf_file){0};
}

struct bytes elf_file_get_image(const struct elf_file *file)
{
    struct bytes image = {0};
    image.data = elf_rawfile(file->elf, &image.size);
    return image;
}

const uint8_t *elf_file_get_bytes(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    struct bytes image = elf_file_get_image(file);
    if (!image.data || offset > image.size || size > image.size - offset)
        return NULL;
    return (const uint8_t *)image.data + offset;
}

static const uint8_t *get_segment_bytes(const struct elf_file *file, struct elf_segment segment, uint64_t address,
                                        uint64_t size)
{
    uint64_t segment_offset = address - segment.address;
    if (segment_offset > segment.size || size > segment.size - segment_offset)
        return NULL;
    return elf_file_get_bytes(file, segment.offset + segment_offset, size);
}

const uint8_t *elf_file_get_code(const struct elf_file *file, uint64_t address, uint64_t size)
{
    const uint8_t *bytes = NULL;
    for (size_t i = 0; !bytes && i < file->segments.count; i++)
        bytes = get_segment_bytes(file, file->segments.items[i], address, size);
    return bytes;
}

const uint8_t *elf_file_get_data(const struct elf_file *file, uint64_t address, uint64_t size)
{
    const uint8_t *bytes = NULL;
    for (size_t i = 0; !bytes && i < file->load_segments.count; i++)
        bytes = get_segment_bytes(file, file->load_segments.items[i], address, size);
    return bytes;
}

struct byte_reader elf_file_read_from(const struct elf_file *file, uint64_t address)
{
    ARRAY_FOR_EACH (segment, file->load_segments) {
        uint64_t offset = address - segment->address;
        const uint8_t *bytes = offset < segment->size ? elf_file_get_bytes(file, segment->offset, segment->size) : NULL;
        if (bytes)
            return (struct byte_reader){.next = bytes + offset, .end = bytes + segment->size};
    }
    return (struct byte_reader){0};
}

bool elf_file_has_code_at(const struct elf_file *file, uint64_t offset)
{
    ARRAY_FOR_EACH (segment, file->segments)
        if (offset - segment->offset < segment->size)
            return true;
    return false;
}

bool elf_file_find_segment(const struct elf_file *file, unsigned type, GElf_Phdr *header)
{
    for (int index = 0; gelf_getphdr(file->elf, index, header); index++)
        if (header->p_type == type)
            return true;
    return false;
}

bool elf_file_has_sections(const struct elf_file *file)
{
    return elf_nextscn(file->elf, NULL);
}

Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name)
{
    size_t string_section_index;
    if (elf_getshdrstrndx(file->elf, &string_section_index))
        return NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *section_name =
            gelf_getshdr(section, &header) ? elf_strptr(file->elf, string_section_index, header.sh_name) : NULL;
        if (section_name && strcmp(section_name, name) == 0)
            return section;
    }
    return NULL;
}

struct bytes elf_file_read_section(const struct elf_file *file, const char *name)
{
    Elf_Data *data = elf_getdata(elf_file_find_section(file, name), NULL);
    return data && data->d_buf ? (struct bytes){data->d_buf, data->d_size} : (struct bytes){"", 0};
}

char *elf_file_get_interpreter(const struct elf_file *file)
{
    GElf_Phdr header;
    const uint8_t *path = elf_file_find_segment(file, PT_INTERP, &header) && header.p_filesz
                              ? elf_file_get_bytes(file, header.p_offset, header.p_filesz)
                              : NULL;
    return path ? xstrndup((const char *)path, header.p_filesz) : NULL;
}

const char *elf_file_get_soname(const struct elf_file *file)
{
    Elf_Scn *section = elf_file_find_section(file, ".dynamic");
    GElf_Shdr header;
    Elf_Data *data =
        gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC ? elf_getdata(section, NULL) : NULL;
    GElf_Dyn entry;
    for (int index = 0; data && gelf_getdyn(data, index, &entry) && entry.d_tag != DT_NULL; index++)
        if (entry.d_tag == DT_SONAME)
            return elf_strptr(file->elf, header.sh_link, entry.d_un.d_val) ?: "";
    return "";
}
