#include "binary/elf/dynamic.h"

#include <sys/param.h>

#include "util/container/range_map.h"

/* Returns the `size` bytes at the link-time `address` as an array of `type`, or NULL. */
static Elf_Data *read_table(const struct elf_file *file, uint64_t address, uint64_t size, Elf_Type type)
{
    const char *bytes = address && size ? (const char *)elf_file_get_data(file, address, size) : NULL;
    return bytes ? elf_getdata_rawchunk(file->elf, bytes - elf_file_get_image(file).data, size, type) : NULL;
}

uint64_t dynamic_get_value(const struct elf_file *file, int64_t tag)
{
    GElf_Phdr header;
    Elf_Data *data = elf_file_find_segment(file, PT_DYNAMIC, &header)
                         ? read_table(file, header.p_vaddr, header.p_filesz, ELF_T_DYN)
                         : NULL;
    GElf_Dyn entry;
    for (int index = 0; data && gelf_getdyn(data, index, &entry) && entry.d_tag != DT_NULL; index++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

/* Returns word `index` of the table at `address`, or 0. */
static uint32_t read_word(const struct elf_file *file, uint64_t address, uint64_t index)
{
    uint32_t word = 0;
    const uint8_t *bytes = elf_file_get_data(file, address + index * sizeof(word), sizeof(word));
    if (bytes)
        memcpy(&word, bytes, sizeof(word));
    return word;
}

/* DT_HASH has the count. DT_GNU_HASH has four words of header, a Bloom filter, the first symbol of each bucket, and a
 * word for each hashed symbol, which is odd at the end of a bucket. */
static uint64_t count_symbols(const struct elf_file *file)
{
    uint64_t table = dynamic_get_value(file, DT_HASH);
    if (table)
        return read_word(file, table, 1);
    table = dynamic_get_value(file, DT_GNU_HASH);
    uint64_t bucket_count = read_word(file, table, 0), first_hashed = read_word(file, table, 1), last = 0;
    uint64_t buckets =
        table + 4 * sizeof(uint32_t) + read_word(file, table, 2) * gelf_fsize(file->elf, ELF_T_ADDR, 1, EV_CURRENT);
    if (!table || !elf_file_get_data(file, buckets, bucket_count * sizeof(uint32_t)))
        return 0;
    for (uint64_t index = 0; index < bucket_count; index++)
        last = MAX(last, read_word(file, buckets, index));
    for (uint32_t hash; last && (hash = read_word(file, buckets, bucket_count + last - first_hashed)) && hash % 2 == 0;)
        last++;
    return last + 1;
}

struct symbol_table dynamic_open_symbol_table(const struct elf_file *file)
{
    uint64_t size = count_symbols(file) * gelf_fsize(file->elf, ELF_T_SYM, 1, EV_CURRENT);
    uint64_t names_size = dynamic_get_value(file, DT_STRSZ);
    char *names = (char *)elf_file_get_data(file, dynamic_get_value(file, DT_STRTAB), names_size);
    if (!names || !names_size || names[names_size - 1])
        return (struct symbol_table){0};
    return (struct symbol_table){file, read_table(file, dynamic_get_value(file, DT_SYMTAB), size, ELF_T_SYM),
                                 .names = {names, names_size}};
}

Elf_Data *dynamic_get_relocations(const struct elf_file *file)
{
    return read_table(file, dynamic_get_value(file, DT_RELA), dynamic_get_value(file, DT_RELASZ), ELF_T_RELA);
}

static bool read_relocation(Elf_Data *relocations, size_t index, unsigned type, GElf_Rela *relocation)
{
    return gelf_getrela(relocations, index, relocation) && GELF_R_TYPE(relocation->r_info) == type;
}

/* Linkers put relative relocations first, sorted by address. */
uint64_t dynamic_find_addend(Elf_Data *relocations, unsigned relative_type, uint64_t slot)
{
    size_t count = relocations ? relocations->d_size / sizeof(GElf_Rela) : 0;
    GElf_Rela found;
    size_t index =
        COUNT_WHILE(count, i, read_relocation(relocations, i, relative_type, &found) && found.r_offset < slot);
    return read_relocation(relocations, index, relative_type, &found) && found.r_offset == slot ? found.r_addend : 0;
}
