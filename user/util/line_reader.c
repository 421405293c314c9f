#include "util/line_reader.h"

#include <fcntl.h>
#include <inttypes.h>

enum {
    BUFFER_SIZE = 2 * LINE_LIMIT,
    PIPE_SIZE = 1 << 20, /* The default of /proc/sys/fs/pipe-max-size. */
};

static struct error *refill_buffer(struct line_reader *reader)
{
    size_t unread_size = reader->end - reader->next;
    reader->next = memmove(reader->buffer, reader->next, unread_size);
    reader->end = reader->buffer + unread_size;
    while (reader->descriptor >= 0 && reader->end < reader->buffer + BUFFER_SIZE) {
        ssize_t size =
            TEMP_FAILURE_RETRY(read(reader->descriptor, reader->end, reader->buffer + BUFFER_SIZE - reader->end));
        if (size < 0)
            return error_system("cannot read %s", reader->name);
        if (size == 0)
            descriptor_release(&reader->descriptor);
        reader->end += size;
    }
    *reader->end = '\0';
    return NULL;
}

struct error *line_reader_init(struct line_reader *reader, const char *path)
{
    if (strcmp(path, "-") == 0)
        return line_reader_init_descriptor(reader, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input");
    return line_reader_init_descriptor(reader, open(path, O_RDONLY | O_CLOEXEC), path);
}

struct error *line_reader_init_descriptor(struct line_reader *reader, int descriptor, const char *name)
{
    *reader = (struct line_reader){.name = name, .descriptor = descriptor};
    if (descriptor < 0)
        return error_system("cannot open %s", name);
    fcntl(descriptor, F_SETPIPE_SZ, PIPE_SIZE); /* Fewer context switches. It fails for other files. */
    reader->next = reader->end = reader->buffer = xmalloc(BUFFER_SIZE + 1);
    TRY(refill_buffer(reader));
    if (strncmp(reader->next, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        reader->next += strlen(BYTE_ORDER_MARK);
    return NULL;
}

void line_reader_deinit(struct line_reader *reader)
{
    descriptor_release(&reader->descriptor);
    free(reader->buffer);
}

struct error *line_reader_read_line(struct line_reader *reader, char **line)
{
    *line = NULL;
    size_t length = strcspn(reader->next, "\r\n");
    if (reader->descriptor >= 0 && (size_t)(reader->end - reader->next) < length + LINE_LOOKAHEAD) {
        TRY(refill_buffer(reader));
        length = strcspn(reader->next, "\r\n");
    }
    if (reader->next == reader->end)
        return NULL;
    reader->number++;
    if (length > LINE_LIMIT)
        return line_reader_create_error(
            reader, reader->number, "the line is longer than %d bytes; put each sample on its own line", LINE_LIMIT);
    char *stop = reader->next + length;
    if (!*stop && stop != reader->end)
        return line_reader_create_error(
            reader, reader->number,
            "the line has a NUL byte, so this is not UTF-8 text; convert UTF-16 with `iconv -f "
            "UTF-16 -t UTF-8`");
    *line = reader->next;
    reader->next = stop + (stop != reader->end) + (stop[0] == '\r' && stop[1] == '\n');
    *stop = '\0';
    return NULL;
}

struct error *line_reader_read_rest(struct line_reader *reader, struct bytes *rest)
{
    *rest = (struct bytes){0};
    while (reader->next < reader->end) {
        size_t size = reader->end - reader->next;
        char *data = xrealloc(rest->data, rest->size + size);
        memcpy(data + rest->size, reader->next, size);
        *rest = (struct bytes){data, rest->size + size};
        reader->next = reader->end;
        TRY(refill_buffer(reader));
    }
    return NULL;
}

struct line_reader line_reader_peek(const struct line_reader *reader)
{
    size_t size = reader->end - reader->next;
    while (reader->descriptor >= 0 && size > LINE_LIMIT + 1 && !strchr("\r\n", reader->next[size - 1]))
        size--;
    char *copy = xmemdup(reader->next, size, size + 1);
    return (struct line_reader){reader->name, reader->number, -1, copy, copy, copy + size};
}

struct error *line_reader_create_error(const struct line_reader *reader, uint64_t number, const char *format, ...)
{
    AUTO_FREE char *message = STRING_FORMAT_VARARGS(format);
    return error_create("%s: line %" PRIu64 ": %s", reader->name, number, message);
}
