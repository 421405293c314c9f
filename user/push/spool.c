/* A file is named SPOOL_TIME-INDEX, and holds the address, a NUL and the content. */
#include "push/spool.h"

#include <inttypes.h>
#include <sys/param.h>

#include "util/clock.h"

static uint64_t parse_spool_time(const char *name)
{
    return strtoull(name, NULL, 10);
}

/* 0 if `spool` is empty. */
static uint64_t find_newest_spool_time(int spool)
{
    CLEANUP(file_names_deinit) struct file_names names = file_list(spool);
    uint64_t newest = 0;
    ARRAY_FOR_EACH (name, names)
        newest = MAX(newest, parse_spool_time(*name));
    return newest;
}

struct spool_clock spool_clock_resume(int spool)
{
    return (struct spool_clock){find_newest_spool_time(spool), clock_read(CLOCK_BOOTTIME)};
}

uint64_t spool_clock_read(const struct spool_clock *clock, int spool)
{
    uint64_t elapsed = (clock_read(CLOCK_BOOTTIME) - clock->start_boot_time) / MILLISECOND;
    uint64_t newest = find_newest_spool_time(spool);
    return MAX(clock->start_spool_time + elapsed, newest + 1);
}

struct error *spool_add(int spool, const struct spool_upload *upload)
{
    AUTO_FREE char *name = string_format("%015" PRIu64 "-%06u", upload->spool_time, upload->index);
    size_t address_size = strlen(upload->address) + 1, size = address_size + upload->content.size;
    AUTO_FREE char *content = xmemdup(upload->address, address_size, size);
    memcpy(content + address_size, upload->content.data, upload->content.size);
    return file_write(spool, name, content, size);
}

struct file_names spool_list(int spool)
{
    struct file_names names = file_list(spool);
    size_t complete_count = 0;
    ARRAY_FOR_EACH (name, names) {
        if (strstr(*name, FILE_PARTIAL_SUFFIX))
            free(*name);
        else
            names.items[complete_count++] = *name;
    }
    names.count = complete_count;
    return names;
}

size_t spool_count(int spool)
{
    CLEANUP(file_names_deinit) struct file_names names = spool_list(spool);
    return names.count;
}

struct error *spool_read(int spool, const char *name, struct bytes *file, struct spool_upload *upload)
{
    TRY(file_read(spool, name, file));
    size_t address_size = strlen(file->data) + 1;
    if (address_size >= file->size)
        return error_create("the spool file %s is corrupt", name);
    upload->address = file->data;
    upload->content = (struct bytes){file->data + address_size, file->size - address_size};
    return NULL;
}

size_t spool_expire(int spool, uint64_t spool_time, uint64_t age_limit)
{
    CLEANUP(file_names_deinit) struct file_names names = file_list(spool);
    size_t count = 0;
    ARRAY_FOR_EACH (name, names)
        count += parse_spool_time(*name) + age_limit < spool_time && unlinkat(spool, *name, 0) == 0;
    return count;
}
