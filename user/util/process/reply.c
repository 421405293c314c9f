/* A field is its bytes, one to eight NULs that align its end, and its size as a uint64_t. */
#include "util/process/reply.h"

static uint64_t get_padded_size(uint64_t size)
{
    return (size | (sizeof(uint64_t) - 1)) + 1;
}

static void write_trailer(FILE *output, uint64_t size)
{
    fwrite_unlocked(&(uint64_t){0}, 1, get_padded_size(size) - size, output);
    fwrite_unlocked(&size, sizeof(size), 1, output);
}

void reply_write(FILE *output, const void *data, size_t size)
{
    if (size)
        fwrite_unlocked(data, 1, size, output);
    write_trailer(output, size);
}

void reply_write_string(FILE *output, const char *string)
{
    reply_write(output, string, string ? strlen(string) : 0);
}

void reply_write_strings(FILE *output, const struct string_table *strings)
{
    size_t size = 0;
    ARRAY_FOR_EACH (string, *strings)
        size += fwrite_unlocked(*string, 1, strlen(*string) + 1, output);
    write_trailer(output, size);
}

void reply_end_field(FILE *output, off_t start)
{
    write_trailer(output, ftello(output) - start);
}

struct error *reply_receive(struct reply *reply, struct worker *worker)
{
    TRY(worker_finish(worker, &reply->buffer));
    size_t end = reply->buffer.size;
    while (end && end % sizeof(uint64_t) == 0) {
        uint64_t size = *(const uint64_t *)(reply->buffer.data + end - sizeof(size));
        if (size >= end - sizeof(size))
            break;
        end -= sizeof(size) + get_padded_size(size);
        reply->buffer.data[end + size] = '\0';
        ARRAY_PUSH(reply->fields, (struct bytes){reply->buffer.data + end, size});
    }
    return reply_check(reply, !end);
}

struct error *reply_run_job(struct reply *reply, const struct worker_job *job)
{
    struct worker worker;
    TRY(worker_start(&worker, job));
    return reply_receive(reply, &worker);
}

void reply_deinit(struct reply *reply)
{
    free(reply->buffer.data);
    free(reply->fields.items);
}

struct bytes reply_read_bytes(struct reply *reply)
{
    reply->is_malformed |= !reply->fields.count;
    return reply->fields.count ? reply->fields.items[--reply->fields.count] : (struct bytes){"", 0};
}

const char *reply_read_string(struct reply *reply)
{
    return reply_read_bytes(reply).data;
}

void reply_read_strings(struct reply *reply, struct string_table *strings)
{
    struct bytes field = reply_read_bytes(reply);
    for (size_t offset = 0; offset < field.size; offset += strlen(field.data + offset) + 1)
        string_table_intern(strings, field.data + offset);
}

void reply_read_value(struct reply *reply, void *value, size_t size)
{
    struct bytes field = reply_read_bytes(reply);
    reply->is_malformed |= field.size != size;
    if (field.size == size)
        memcpy(value, field.data, size);
    else
        memset(value, 0, size);
}

void *reply_read_array(struct reply *reply, size_t item_size, size_t *count)
{
    struct bytes field = reply_read_bytes(reply);
    reply->is_malformed |= field.size % item_size != 0;
    *count = field.size / item_size;
    return field.data;
}

struct error *reply_check(const struct reply *reply, bool has_valid_values)
{
    return reply->is_malformed || !has_valid_values
               ? error_create("the reply of a worker is malformed; the file that it parsed may be corrupt")
               : NULL;
}
