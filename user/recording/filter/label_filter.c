#include "recording/filter/label_filter.h"

#include "recording/filter/subset.h"
#include "recording/labels.h"
#include "recording/sum.h"
#include "util/log.h"
#include "util/text/name_list.h"

enum {
    MAX_LISTED_PAIRS = 12
};

struct fraction {
    uint64_t selected, total;
};

void label_filter_deinit(struct label_filter *filter)
{
    string_table_deinit(&filter->seen_pairs);
}

static bool have_same_key(const char *left_pair, const char *right_pair)
{
    return strncmp(left_pair, right_pair, strcspn(left_pair, "=") + 1) == 0;
}

static char *format_pair(const struct recording *recording, const struct recording_label *label)
{
    return concat(recording_get_string(recording, label->key), "=", recording_get_string(recording, label->value),
                  NULL);
}

static bool set_matches(struct label_filter *filter, const struct label_index *index, uint32_t set)
{
    AUTO_FREE bool *has_key = xcalloc(filter->pairs.count, sizeof(*has_key));
    for (const struct recording_label *label = NULL; (label = label_index_get_next(index, set, label));) {
        AUTO_FREE char *pair = format_pair(index->recording, label);
        string_table_intern(&filter->seen_pairs, pair);
        ARRAY_FOR_EACH (requested, filter->pairs)
            if (strcmp(*requested, pair) == 0)
                for (size_t i = 0; i < filter->pairs.count; i++)
                    has_key[i] |= have_same_key(pair, filter->pairs.items[i]);
    }
    return !memchr(has_key, false, filter->pairs.count);
}

/* Fills `is_selected`, which has an entry for each string. Samples without labels count as one set. */
static struct fraction select_sets(struct label_filter *filter, const struct recording *recording, bool *is_selected)
{
    CLEANUP(hash_table_deinit) struct hash_table sets = HASH_TABLE_OF_KEYS(uint32_t);
    HASH_TABLE_FOR_EACH (struct recording_label, label, recording->labels)
        hash_table_intern(&sets, &label->set);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        hash_table_intern(&sets, &sample->labels);
    CLEANUP(label_index_deinit) struct label_index index;
    label_index_init(&index, recording);
    struct fraction fraction = {.total = sets.count};
    HASH_TABLE_FOR_EACH (uint32_t, set, sets) {
        is_selected[*set] = set_matches(filter, &index, *set);
        fraction.selected += is_selected[*set];
    }
    return fraction;
}

static uint64_t prorate_total(uint64_t total, struct fraction fraction)
{
    return fraction.total ? ((unsigned __int128)total * fraction.selected + fraction.total / 2) / fraction.total : 0;
}

/* Votes are dropped, since the selected samples may be of another event. */
static void prorate_counters(struct recording *recording, const bool *is_selected)
{
    struct fraction samples = {0};
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        samples.total += sample->weight.count;
        samples.selected += is_selected[sample->labels] ? sample->weight.count : 0;
    }
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, recording->counters) {
        bool is_vote = strncmp(recording_get_string(recording, counter->name), RECORDING_VOTES_PREFIX,
                               strlen(RECORDING_VOTES_PREFIX)) == 0;
        counter->value = is_vote ? 0 : prorate_total(counter->value, samples);
    }
    /* Rounding must not break the rule that the samples taken are those counted plus those lost. */
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, recording->counters)
        if (strcmp(recording_get_string(recording, counter->name), "samples.taken") == 0)
            counter->value = saturating_add(samples.selected, recording_sum_counters(recording, "lost."));
}

bool label_filter_apply(struct label_filter *filter, struct recording *recording)
{
    if (!filter->pairs.count)
        return true;
    AUTO_FREE bool *is_selected = xcalloc(recording->strings.count, sizeof(*is_selected));
    struct fraction sets = select_sets(filter, recording, is_selected);
    if (!sets.selected)
        return false;
    filter->matched_count++;
    if (sets.selected < sets.total) {
        filter->split_count++;
        recording->duration = prorate_total(recording->duration, sets);
        prorate_counters(recording, is_selected);
        subset_keep_label_sets(recording, is_selected);
    }
    return true;
}

/* If some have a requested key, only those are listed. */
static char *list_seen_pairs(const struct label_filter *filter)
{
    AUTO_FREE struct string_list all = {0}, related = {0};
    ARRAY_FOR_EACH (seen, filter->seen_pairs) {
        bool is_related = false;
        ARRAY_FOR_EACH (requested, filter->pairs)
            is_related |= have_same_key(*requested, *seen);
        ARRAY_PUSH(all, *seen);
        if (is_related)
            ARRAY_PUSH(related, *seen);
    }
    struct string_list listed = related.count ? related : all;
    ARRAY_SORT(listed, compare_strings);
    return listed.count ? name_list_format(&listed, MAX_LISTED_PAIRS) : xstrdup("none; `record --label` stores them");
}

struct error *label_filter_finish(const struct label_filter *filter)
{
    AUTO_FREE char *seen = list_seen_pairs(filter), *requested = name_list_format(&filter->pairs, MAX_LISTED_PAIRS);
    if (filter->pairs.count && !filter->matched_count)
        return error_create("--label %s matches no samples (labels: %s)", requested, seen);
    ARRAY_FOR_EACH (pair, filter->pairs)
        if (string_table_find(&filter->seen_pairs, *pair) == HASH_TABLE_NONE)
            log_message("--label %s matches no samples (labels: %s)", *pair, seen);
    if (filter->split_count)
        log_message("--label selects part of a sum: its samples are exact, but its duration and lost samples are "
                    "estimates");
    return NULL;
}
