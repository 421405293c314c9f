#include "pgo/alignment/sequence_alignment.h"

#include <math.h>

#include "util/container/hash_table.h"

#define EDIT_COST 1.2F
/* The features of a probe depend on the optimizer more than those of a line, and only a CFG change shifts probes. */
#define PROBE_EDIT_COST 4.0F
#define COST_PER_SHIFT 0.0001F /* Breaks ties between equal items. */
#define MIN_FINGERPRINT_WEIGHT 3
#define MIN_FINGERPRINT_TOKENS 1
#define NO_SHIFT INT32_MIN

enum {
    MAX_DENSE_PAIRS = 2500, /* In a larger range, only items that share a rare feature are compared. */
    MAX_FREQUENCY = 6,
    MAX_DEPTH = 4,
    DIAGONAL_SLOTS = 1024,
    MAX_EDITED_ITEMS = 3, /* More dissimilar items in a row are a rewrite. */
};

/* The items between two matched pairs, and the shifts of those pairs or NO_SHIFT. */
struct alignment_range {
    uint32_t old_first, old_end, new_first, new_end;
    int32_t shift_before, shift_after;
};

/* The last pair of a chain. */
struct chain_node {
    uint32_t old_item, new_item, previous;
    int32_t shift;
    float score;
};

struct aligner {
    const struct sequence *old_items, *new_items;
    uint32_t *matches;
    ARRAY(struct chain_node) nodes;     /* Of the current range. Node 0 is the empty chain. */
    uint32_t diagonals[DIAGONAL_SLOTS]; /* A direct-mapped cache of the best node for each shift. */
    uint32_t *best_nodes;               /* A Fenwick tree over the range's new items. */
};

static int32_t get_shift(const struct aligner *aligner, uint32_t old_item, uint32_t new_item)
{
    return (int32_t)(aligner->new_items->items[new_item].position - aligner->old_items->items[old_item].position);
}

static float get_edit_cost(const struct aligner *aligner)
{
    return aligner->old_items->has_probes ? PROBE_EDIT_COST : EDIT_COST;
}

/* Returns the best chain that ends before the range's new item number `end`. */
static uint32_t find_best_node(const struct aligner *aligner, uint32_t end)
{
    uint32_t best = 0;
    for (; end; end &= end - 1)
        if (aligner->nodes.items[aligner->best_nodes[end]].score > aligner->nodes.items[best].score)
            best = aligner->best_nodes[end];
    return best;
}

/* Returns a chain that continues with `shift`. Its score does not include the new pair. */
static struct chain_node extend_chain(const struct aligner *aligner, uint32_t end, int32_t shift)
{
    const struct chain_node *nodes = aligner->nodes.items;
    uint32_t best = find_best_node(aligner, end), diagonal = aligner->diagonals[(uint32_t)shift % DIAGONAL_SLOTS];
    struct chain_node node = {.previous = best, .shift = shift, .score = nodes[best].score - get_edit_cost(aligner)};
    node.score -=
        best || nodes->shift != NO_SHIFT ? COST_PER_SHIFT * fabsf((float)shift - (float)nodes[best].shift) : 0;
    if (diagonal < aligner->nodes.count && nodes[diagonal].shift == shift && nodes[diagonal].score >= node.score)
        return (struct chain_node){.previous = diagonal, .shift = shift, .score = nodes[diagonal].score};
    return node;
}

static void add_pairs(struct aligner *aligner, struct alignment_range range, uint32_t old_item,
                      const struct sequence_ids *candidates)
{
    size_t first_node = aligner->nodes.count;
    ARRAY_FOR_EACH (new_item, *candidates) {
        float score =
            sequence_compare_items(&aligner->old_items->items[old_item], &aligner->new_items->items[*new_item]).score;
        int32_t shift = get_shift(aligner, old_item, *new_item);
        uint32_t *diagonal = &aligner->diagonals[(uint32_t)shift % DIAGONAL_SLOTS];
        bool is_repeated = *diagonal >= first_node && *diagonal < aligner->nodes.count &&
                           aligner->nodes.items[*diagonal].shift == shift;
        if (score <= 0 || is_repeated)
            continue;
        struct chain_node node = extend_chain(aligner, *new_item - range.new_first, shift);
        *diagonal = aligner->nodes.count;
        ARRAY_PUSH(aligner->nodes, (struct chain_node){old_item, *new_item, node.previous, shift, node.score + score});
    }
    const struct chain_node *nodes = aligner->nodes.items;
    for (size_t node = first_node; node < aligner->nodes.count; node++)
        for (uint32_t i = nodes[node].new_item - range.new_first + 1; i <= range.new_end - range.new_first; i += i & -i)
            if (nodes[node].score > nodes[aligner->best_nodes[i]].score)
                aligner->best_nodes[i] = node;
}

static void add_diagonal_candidate(const struct aligner *aligner, struct alignment_range range, uint32_t old_item,
                                   int32_t shift, struct sequence_ids *candidates)
{
    uint32_t new_item = sequence_find(aligner->new_items, aligner->old_items->items[old_item].position + shift);
    if (shift != NO_SHIFT && new_item >= range.new_first && new_item < range.new_end)
        ARRAY_PUSH(*candidates, new_item);
}

static void add_all_pairs(struct aligner *aligner, struct alignment_range range, bool is_dense)
{
    AUTO_FREE struct sequence_ids candidates = {0};
    AUTO_FREE struct sequence_postings postings = {0};
    for (uint32_t i = range.new_first; i < range.new_end; i++) {
        if (is_dense)
            ARRAY_PUSH(candidates, i);
        else
            sequence_postings_add(&postings, &aligner->new_items->items[i], i);
    }
    sequence_postings_finish(&postings);
    for (uint32_t i = range.old_first; i < range.old_end; i++) {
        if (!is_dense) {
            candidates.count = 0;
            sequence_postings_find(&postings, &aligner->old_items->items[i], MAX_FREQUENCY, &candidates);
            /* In repetitive code no feature is rare, but the best chain so far may continue. */
            uint32_t best = find_best_node(aligner, range.new_end - range.new_first);
            add_diagonal_candidate(aligner, range, i, aligner->nodes.items[best].shift, &candidates);
            add_diagonal_candidate(aligner, range, i, range.shift_after, &candidates);
        }
        add_pairs(aligner, range, i, &candidates);
    }
}

static void chain_range(struct aligner *aligner, struct alignment_range range, bool is_dense)
{
    uint32_t new_count = range.new_end - range.new_first;
    AUTO_FREE uint32_t *best_nodes = aligner->best_nodes = xcalloc(new_count + 1, sizeof(*best_nodes));
    aligner->nodes.count = 0;
    ARRAY_PUSH(aligner->nodes, (struct chain_node){.shift = range.shift_before});
    aligner->diagonals[(uint32_t)range.shift_before % DIAGONAL_SLOTS] = 0;
    add_all_pairs(aligner, range, is_dense);
    uint32_t last = range.shift_after == NO_SHIFT ? find_best_node(aligner, new_count)
                                                  : extend_chain(aligner, new_count, range.shift_after).previous;
    for (; last; last = aligner->nodes.items[last].previous)
        aligner->matches[aligner->nodes.items[last].old_item] = aligner->nodes.items[last].new_item;
}

/* After a sparse pass, the gaps between its pairs are aligned in turn. Features are rarer in a shorter range. */
static void align_range(struct aligner *aligner, struct alignment_range range, int depth)
{
    uint64_t pair_count = (uint64_t)(range.old_end - range.old_first) * (range.new_end - range.new_first);
    if (!pair_count || depth == MAX_DEPTH)
        return;
    chain_range(aligner, range, pair_count <= MAX_DENSE_PAIRS);
    struct alignment_range gap = range;
    for (uint32_t i = range.old_first; i < range.old_end && pair_count > MAX_DENSE_PAIRS; i++) {
        uint32_t match = aligner->matches[i];
        if (match == SEQUENCE_NONE)
            continue;
        int32_t shift = get_shift(aligner, i, match);
        align_range(aligner, (struct alignment_range){gap.old_first, i, gap.new_first, match, gap.shift_before, shift},
                    depth + 1);
        gap = (struct alignment_range){i + 1, range.old_end, match + 1, range.new_end, shift, range.shift_after};
    }
    if (gap.old_first != range.old_first)
        align_range(aligner, gap, depth + 1);
}

/* The fingerprint of an item, or 0 if it has too few features to have one. */
static uint32_t get_fingerprint(const struct sequence_item *item, bool uses_text)
{
    if (uses_text)
        return item->token_weight >= MIN_FINGERPRINT_TOKENS ? item->text : 0;
    return item->code_weight >= MIN_FINGERPRINT_WEIGHT ? item->hash : 0;
}

static bool are_equal(const struct sequence_item *left, const struct sequence_item *right)
{
    return left->text && right->text ? left->text == right->text : left->hash == right->hash;
}

struct fingerprint_uses {
    uint32_t fingerprint;

    uint32_t counts[2], items[2]; /* In the old and in the new sequence. */
};

/* Moves the pair, and the equal items after it that its former partner's successors had. */
static void move_block(const struct aligner *aligner, uint32_t *owners, uint32_t old_item, uint32_t new_item)
{
    int32_t shift = get_shift(aligner, old_item, new_item);
    uint32_t owner = owners[new_item];
    do {
        if (owners[new_item] != SEQUENCE_NONE)
            aligner->matches[owners[new_item]] = SEQUENCE_NONE;
        if (aligner->matches[old_item] != SEQUENCE_NONE)
            owners[aligner->matches[old_item]] = SEQUENCE_NONE;
        aligner->matches[old_item] = new_item;
        owners[new_item++] = old_item++;
        owner += owner != SEQUENCE_NONE;
    } while (old_item < aligner->old_items->count && new_item < aligner->new_items->count &&
             get_shift(aligner, old_item, new_item) == shift &&
             (owners[new_item] == SEQUENCE_NONE || owners[new_item] == owner) &&
             are_equal(&aligner->old_items->items[old_item], &aligner->new_items->items[new_item]));
}

/* A chain prefers a similar item in place to an equal one elsewhere, which is wrong for swapped blocks. So items that
 * have no equal partner, and are equal to exactly one another, are paired as in Heckel's diff. */
static void match_moved_items(const struct aligner *aligner)
{
    const struct sequence *sequences[2] = {aligner->old_items, aligner->new_items};
    bool uses_text = sequences[0]->items->text && sequences[1]->items->text;
    AUTO_FREE uint32_t *owners =
        memset(xmalloc(sequences[1]->count * sizeof(uint32_t)), 0xff, sequences[1]->count * sizeof(uint32_t));
    for (uint32_t i = 0; i < sequences[0]->count; i++)
        if (aligner->matches[i] != SEQUENCE_NONE)
            owners[aligner->matches[i]] = i;
    CLEANUP(hash_table_deinit) struct hash_table fingerprints = HASH_TABLE_OF(struct fingerprint_uses, counts);
    for (int side = 0; side < 2; side++)
        for (uint32_t i = 0; i < sequences[side]->count; i++) {
            uint32_t partner = side ? owners[i] : aligner->matches[i],
                     fingerprint = get_fingerprint(&sequences[side]->items[i], uses_text);
            if (!fingerprint ||
                (partner != SEQUENCE_NONE && are_equal(&sequences[side]->items[i], &sequences[!side]->items[partner])))
                continue;
            struct fingerprint_uses *uses = hash_table_upsert(&fingerprints, &fingerprint);
            uses->counts[side]++;
            uses->items[side] = i;
        }
    HASH_TABLE_FOR_EACH (struct fingerprint_uses, uses, fingerprints)
        if (uses->counts[0] == 1 && uses->counts[1] == 1 && aligner->matches[uses->items[0]] != uses->items[1])
            move_block(aligner, owners, uses->items[0], uses->items[1]);
}

static bool are_identical(const struct sequence *old_items, const struct sequence *new_items)
{
    if (old_items->count != new_items->count)
        return false;
    for (size_t i = 0; i < old_items->count; i++) {
        const struct sequence_item *left = &old_items->items[i], *right = &new_items->items[i];
        if (left->position != right->position || left->hash != right->hash ||
            (left->text && right->text && left->text != right->text))
            return false;
    }
    return true;
}

static void rate_alignment(const struct aligner *aligner, struct sequence_alignment *alignment, int32_t shift)
{
    for (uint32_t i = 0; i < aligner->old_items->count; i++) {
        uint32_t match = alignment->matches[i];
        if (match == SEQUENCE_NONE)
            continue;
        struct sequence_comparison comparison =
            sequence_compare_items(&aligner->old_items->items[i], &aligner->new_items->items[match]);
        alignment->score += comparison.score - (get_shift(aligner, i, match) == shift ? 0 : get_edit_cost(aligner));
        alignment->similarity +=
            2 * comparison.similarity / (float)(aligner->old_items->count + aligner->new_items->count);
        shift = get_shift(aligner, i, match);
    }
}

struct sequence_alignment sequence_alignment_compute(const struct sequence *old_items, const struct sequence *new_items,
                                                     bool is_anchored)
{
    struct sequence_alignment alignment = {.matches = xmalloc(old_items->count * sizeof(uint32_t))};
    bool is_identical = is_anchored && are_identical(old_items, new_items);
    for (uint32_t i = 0; i < old_items->count; i++)
        alignment.matches[i] = is_identical ? i : SEQUENCE_NONE;
    if (!old_items->count || !new_items->count)
        return alignment;
    struct aligner aligner = {old_items, new_items, .matches = alignment.matches};
    struct alignment_range range = {0, old_items->count, 0, new_items->count, NO_SHIFT, NO_SHIFT};
    if (is_anchored) {
        range.shift_before = 0;
        range.shift_after = get_shift(&aligner, range.old_end - 1, range.new_end - 1);
    }
    if (!is_identical)
        align_range(&aligner, range, 0);
    if (!is_identical && is_anchored && !old_items->has_probes)
        match_moved_items(&aligner);
    rate_alignment(&aligner, &alignment, range.shift_before);
    free(aligner.nodes.items);
    return alignment;
}

static void interpolate_gap(const struct sequence *old_items, const struct sequence *new_items,
                            struct alignment_range gap, uint32_t *positions, bool *is_claimed)
{
    size_t edited_count = 0;
    for (uint32_t i = gap.old_first; i < gap.old_end; i++)
        edited_count += sequence_find(new_items, old_items->items[i].position + gap.shift_before) != SEQUENCE_NONE;
    for (uint32_t i = gap.old_first; i < gap.old_end && edited_count <= MAX_EDITED_ITEMS; i++) {
        uint32_t position = old_items->items[i].position + gap.shift_before, match = sequence_find(new_items, position);
        if (match != SEQUENCE_NONE && is_claimed[match])
            continue;
        positions[i] = position;
        if (match != SEQUENCE_NONE)
            is_claimed[match] = true;
    }
}

void sequence_alignment_interpolate(const struct sequence *old_items, const struct sequence *new_items,
                                    uint32_t *positions, bool *is_claimed)
{
    struct alignment_range gap = {0};
    for (uint32_t i = 0; i <= old_items->count && old_items->count && new_items->count; i++) {
        if (i < old_items->count && positions[i] == SEQUENCE_NONE)
            continue;
        gap.old_end = i;
        gap.shift_after = (int32_t)(i < old_items->count ? positions[i] - old_items->items[i].position
                                                         : new_items->items[new_items->count - 1].position -
                                                               old_items->items[i - 1].position);
        if (gap.shift_before == gap.shift_after)
            interpolate_gap(old_items, new_items, gap, positions, is_claimed);
        gap = (struct alignment_range){.old_first = i + 1, .shift_before = gap.shift_after};
    }
}
