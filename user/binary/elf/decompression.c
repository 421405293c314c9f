#include "binary/elf/decompression.h"

#ifdef HAVE_LIBDEFLATE

#include <libdeflate.h>

#include "util/process/parallel.h"

enum {
    DEFLATE_RATIO_LIMIT = 1032 /* No zlib stream expands more than this. */
};

struct decompression_job {
    Elf_Scn *section;
    const char *compressed;
    size_t compressed_size;
    struct bytes content;
};

static void decompress_section(void *context, size_t index)
{
    struct decompression_job *job = (struct decompression_job *)context + index;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    AUTO_FREE char *data = memory_allocate_large(job->content.size);
    if (decompressor && data &&
        libdeflate_zlib_decompress(decompressor, job->compressed, job->compressed_size, data, job->content.size,
                                   NULL) == LIBDEFLATE_SUCCESS)
        job->content.data = TAKE(data);
    libdeflate_free_decompressor(decompressor);
}

/* The self-test: libelf's documented calls must now return `content`. libdw reads sections with elf_getdata() up to
 * 0.188, and with elf_rawdata() since. */
static bool has_content(Elf_Scn *section, struct bytes content)
{
    Elf_Data *data = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);
    return data && raw && data->d_buf == content.data && data->d_size == content.size && raw->d_buf == content.data &&
           raw->d_size == content.size;
}

/* Relies on undocumented behavior: libelf returns the same Elf_Data on each call, and does not free its d_buf. */
static void replace_section(struct elf_file *file, const struct decompression_job *job)
{
    AUTO_FREE struct bytes content = job->content;
    Elf_Data *data = elf_getdata(job->section, NULL), *raw = elf_rawdata(job->section, NULL);
    GElf_Shdr header;
    if (!data || !raw || !gelf_getshdr(job->section, &header))
        return;
    Elf_Data saved_data = *data, saved_raw = *raw;
    data->d_buf = raw->d_buf = content.data;
    data->d_size = raw->d_size = content.size;
    data->d_type = raw->d_type = ELF_T_BYTE;
    header.sh_flags &= ~SHF_COMPRESSED;
    if (has_content(job->section, content) && gelf_update_shdr(job->section, &header)) {
        ARRAY_PUSH(file->buffers, TAKE(content.data));
        return;
    }
    *data = saved_data;
    *raw = saved_raw;
}

void decompression_replace_sections(struct elf_file *file, const char *const *names, size_t count)
{
    AUTO_ARRAY(struct decompression_job, jobs);
    size_t header_size = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
    for (size_t i = 0; i < count; i++) {
        Elf_Scn *section = elf_file_find_section(file, names[i]);
        GElf_Chdr header;
        Elf_Data *raw = gelf_getchdr(section, &header) ? elf_rawdata(section, NULL) : NULL;
        if (raw && header.ch_type == ELFCOMPRESS_ZLIB && header.ch_size / DEFLATE_RATIO_LIMIT <= raw->d_size)
            ARRAY_PUSH(jobs, (struct decompression_job){section,
                                                        (char *)raw->d_buf + header_size,
                                                        raw->d_size - header_size,
                                                        {NULL, header.ch_size}});
    }
    parallel_for(jobs.count, 1, decompress_section, jobs.items);
    ARRAY_FOR_EACH (job, jobs)
        if (job->content.data)
            replace_section(file, job);
}

#else

void decompression_replace_sections(struct elf_file *file, const char *const *names, size_t count)
{
    (void)file, (void)names, (void)count;
}

#endif
