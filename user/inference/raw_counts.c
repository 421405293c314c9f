#include "inference/raw_counts.h"

#include "inference/split_half.h"

#define DEFAULT_INSTRUCTION_SIZE 4

struct raw_count {
    uint64_t address;

    struct weight weight;
};

static void sum_samples(struct hash_table *addresses, const struct inference_input *input)
{
    const struct recording *recording = input->recording;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        const struct recording_location *leaf = recording_get_leaf(recording, sample);
        if (sample->event != input->event || sample->in_kernel || !leaf || leaf->binary != input->binary)
            continue;
        struct raw_count *sum = hash_table_upsert(addresses, &leaf->address);
        weight_add(&sum->weight, sample->weight);
    }
}

DEFINE_COMPARATOR(compare_addresses, struct raw_count, address)

void raw_counts_init(struct execution_counts *counts, const struct inference_input *input)
{
    CLEANUP(hash_table_deinit) struct hash_table addresses = HASH_TABLE_OF(struct raw_count, weight);
    sum_samples(&addresses, input);
    if (addresses.count)
        qsort(addresses.entries, addresses.count, addresses.entry_size, compare_addresses);
    struct function_counts *function = NULL;
    double samples = 0, distance = 0;
    HASH_TABLE_FOR_EACH (struct raw_count, sampled, addresses) {
        const struct symbol *symbol = symbols_find(input->symbols, sampled->address);
        if (!symbol)
            continue;
        double count = sampled->weight.period / input->totals.mean_period;
        /* The weight of the lowest sampled address is the best estimate of the entry count. */
        if (!function || function->symbol != symbol) {
            ARRAY_PUSH(counts->functions, (struct function_counts){symbol, .entry_count = symbol->hot ? 0 : count});
            function = &counts->functions.items[counts->functions.count - 1];
        }
        ARRAY_PUSH(function->instructions,
                   (struct execution_instruction_count){sampled->address, DEFAULT_INSTRUCTION_SIZE, .count = count});
        samples += sampled->weight.count;
        distance += split_half_get_expected_distance(sampled->weight.count);
    }
    counts->overlap = samples > distance ? 1 - distance / samples : 0;
}
