#include "binary/unwind/fde_ranges.h"

#include <dwarf.h>

#include "util/container/hash_table.h"

enum {
    FORMAT_MASK = 0x0f,
    APPLICATION_MASK = 0x70,
    EH_FRAME_POINTER_OFFSET = 4,
};

/* The address encoding of the FDEs that share the CIE (common information entry) at `offset`. */
struct cie_encoding {
    Dwarf_Off offset;
    uint8_t encoding;
};

/* Returns the size of an address in `encoding`; 0 for the LEB128 forms, which linkers do not use for addresses. */
static size_t get_encoded_size(uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4:
        return 4;
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t read_encoded_address(const uint8_t *bytes, uint8_t encoding)
{
    uint64_t value = 0;
    memcpy(&value, bytes, get_encoded_size(encoding));
    return (encoding & FORMAT_MASK) == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

static uint8_t get_fde_encoding(const Dwarf_CIE *entry)
{
    size_t position = 0;
    for (const char *letter = entry->augmentation; *letter && position < entry->augmentation_data_size; letter++) {
        uint8_t byte = entry->augmentation_data[position];
        if (*letter == 'R')
            return byte;
        if (*letter == 'L')
            position++;
        else if (*letter == 'P')
            position += 1 + get_encoded_size(byte);
    }
    return DW_EH_PE_absptr;
}

/* `data` is at the link-time `address`. */
static void add_entries(struct fde_ranges *ranges, const struct elf_file *file, Elf_Data *data, uint64_t address,
                        Dwarf_CFI *cfi)
{
    if (!cfi || !data || !data->d_buf)
        return;
    bool is_eh_frame = cfi == ranges->eh_frame_cfi;
    CLEANUP(hash_table_deinit) struct hash_table cies = HASH_TABLE_OF(struct cie_encoding, encoding);
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next = 0; data->d_size > offset; offset = next > offset ? next : data->d_size) {
        /* After a corrupt entry, libdw may still have set `next`. */
        if (dwarf_next_cfi(file->header.e_ident, data, is_eh_frame, offset, &next, &entry))
            continue;
        if (dwarf_cfi_cie_p(&entry)) {
            ((struct cie_encoding *)hash_table_upsert(&cies, &offset))->encoding = get_fde_encoding(&entry.cie);
            continue;
        }
        uint8_t encoding = ((struct cie_encoding *)hash_table_upsert(&cies, &entry.fde.CIE_pointer))->encoding;
        size_t size = get_encoded_size(encoding);
        if (!size || entry.fde.end - entry.fde.start < (ptrdiff_t)(2 * size))
            continue;
        uint64_t start = read_encoded_address(entry.fde.start, encoding);
        if ((encoding & APPLICATION_MASK) == DW_EH_PE_pcrel)
            start += address + (entry.fde.start - (const uint8_t *)data->d_buf);
        uint64_t length = read_encoded_address(entry.fde.start + size, encoding);
        if (length && elf_file_get_code(file, start, length))
            ARRAY_PUSH(*ranges, (struct fde_range){start, start + length, cfi});
    }
}

DEFINE_COMPARATOR(compare_ranges, struct fde_range, start)

/* .eh_frame_hdr has a version byte, three encodings, and the address of .eh_frame, which ends in a zero length. */
static void add_eh_frame_by_segment(struct fde_ranges *ranges, const struct elf_file *file)
{
    GElf_Phdr segment;
    const uint8_t *header = elf_file_find_segment(file, PT_GNU_EH_FRAME, &segment)
                                ? elf_file_get_data(file, segment.p_vaddr, EH_FRAME_POINTER_OFFSET + sizeof(uint64_t))
                                : NULL;
    if (!header)
        return;
    uint64_t address = read_encoded_address(header + EH_FRAME_POINTER_OFFSET, header[1]);
    if ((header[1] & APPLICATION_MASK) == DW_EH_PE_pcrel)
        address += segment.p_vaddr + EH_FRAME_POINTER_OFFSET;
    struct byte_reader bytes = elf_file_read_from(file, address);
    add_entries(ranges, file, &(Elf_Data){.d_buf = (void *)bytes.next, .d_size = bytes.end - bytes.next}, address,
                ranges->eh_frame_cfi);
}

void fde_ranges_add_debug_frame(struct fde_ranges *ranges, const struct elf_file *file, const struct elf_file *source)
{
    Elf_Scn *section = elf_file_find_section(source, ".debug_frame") ?: elf_file_find_section(source, ".zdebug_frame");
    /* dwarf_begin_elf() decompresses the section in place. */
    if (section && !ranges->debug && (ranges->debug = dwarf_begin_elf(source->elf, DWARF_C_READ, NULL)))
        add_entries(ranges, file, elf_getdata(section, NULL), 0, dwarf_getcfi(ranges->debug));
    ARRAY_SORT(*ranges, compare_ranges);
}

void fde_ranges_init(struct fde_ranges *ranges, const struct elf_file *file)
{
    *ranges = (struct fde_ranges){.eh_frame_cfi = dwarf_getcfi_elf(file->elf)};
    Elf_Scn *section = elf_file_find_section(file, ".eh_frame");
    GElf_Shdr header;
    if (gelf_getshdr(section, &header))
        add_entries(ranges, file, elf_getdata(section, NULL), header.sh_addr, ranges->eh_frame_cfi);
    else
        add_eh_frame_by_segment(ranges, file);
    fde_ranges_add_debug_frame(ranges, file, file);
}

void fde_ranges_deinit(struct fde_ranges *ranges)
{
    if (ranges->eh_frame_cfi)
        dwarf_cfi_end(ranges->eh_frame_cfi);
    dwarf_end(ranges->debug);
    free(ranges->items);
}
