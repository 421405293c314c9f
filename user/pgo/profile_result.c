#include "pgo/profile_result.h"

void profile_result_add_warning(struct profile_result *result, const char *format, ...)
{
    AUTO_FREE char *message = STRING_FORMAT_VARARGS(format);
    result->warning =
        reconcat(result->warning, result->warning ?: "", result->warning ? ". Also, " : "", message, NULL);
}

static struct bytes copy_bytes(const char *data, size_t size)
{
    return (struct bytes){xmemdup(data, size, size), size};
}

void profile_result_set_contents(struct profile_result *result, struct bytes contents, size_t binary_form_size)
{
    result->content = copy_bytes(contents.data, contents.size - binary_form_size);
    if (!binary_form_size)
        return;
    result->binary_form = xcalloc(1, sizeof(*result->binary_form));
    result->binary_form->content = copy_bytes(contents.data + result->content.size, binary_form_size);
}

void profile_result_deinit(struct profile_result *result)
{
    if (result->binary_form)
        profile_result_deinit(result->binary_form);
    free(result->binary_form);
    free(result->file_name);
    free(result->content.data);
    free(result->error_message);
    free(result->warning);
    free(result->flags);
    free(result->profile_option);
    reply_deinit(&result->source);
    *result = (struct profile_result){0};
}

void profile_results_deinit(struct profile_results *results)
{
    ARRAY_FOR_EACH (result, *results)
        profile_result_deinit(result);
    ARRAY_FOR_EACH (sum, results->sums) {
        profile_result_deinit(&sum->result);
        free(sum->binaries.items);
    }
    free(results->items);
    free(results->sums.items);
    *results = (struct profile_results){0};
}

struct profile_files profile_results_list_files(const struct profile_results *results)
{
    struct profile_files files = {0};
    for (size_t i = 0; i < results->count + results->sums.count; i++) {
        struct profile_result *result =
            i < results->count ? &results->items[i] : &results->sums.items[i - results->count].result;
        for (; result; result = result->binary_form)
            if (result->file_name && result->content.size)
                ARRAY_PUSH(files, result);
    }
    return files;
}

const struct profile_sum *profile_results_find_sum(const struct profile_results *results, uint32_t binary)
{
    ARRAY_FOR_EACH (sum, results->sums)
        ARRAY_FOR_EACH (part, sum->binaries)
            if (*part == binary)
                return sum;
    return NULL;
}

char *retarget_weights_describe(struct retarget_weights weights)
{
    double percent = (weights.kept + weights.moved + weights.dropped) / 100;
    if (!(percent > 0))
        return NULL;
    return string_format("%.1f%% kept, %.1f%% moved, %.1f%% dropped; %.1f%% more inferred for new code",
                         weights.kept / percent, weights.moved / percent, weights.dropped / percent,
                         weights.inferred / percent);
}
