#include "report/listing.h"

#include "util/text/text.h"

struct listing_row *listing_add(struct listing *listing, const char *format, ...)
{
    AUTO_FREE char *text = STRING_FORMAT_VARARGS(format);
    for (size_t length = strlen(text); length && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    ARRAY_PUSH(*listing, (struct listing_row){.text = text_make_printable(text)});
    return &listing->items[listing->count - 1];
}

void listing_add_blank(struct listing *listing)
{
    listing_add(listing, " ");
}

void listing_print(const struct listing *listing, FILE *output)
{
    ARRAY_FOR_EACH (row, *listing)
        if (fputs(row->text, output) < 0 || putc('\n', output) < 0)
            return;
}

void listing_deinit(struct listing *listing)
{
    ARRAY_FOR_EACH (row, *listing)
        free(row->text);
    free(listing->items);
    *listing = (struct listing){0};
}
