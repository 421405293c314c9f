#include "report/jumps.h"

#include <langinfo.h>
#include <sys/param.h>

enum {
    MAX_LANES = 8
};

/* `up`, `down` and `endpoints` have one bit per lane. Lane 0 is next to the code. */
struct jump_margin_row {
    uint8_t up, down;  /* The lane's line continues to the row above, or below. */
    uint8_t endpoints; /* The row is a source or the target of the lane's jumps. */
    bool is_target;
    int8_t overflow_direction; /* -1 or 1 if a jump from this row has no lane. */
};

/* The jumps to one row. */
struct jump_group {
    const struct jump_arrow *first, *end;
    size_t top, bottom;
};

DEFINE_COMPARATOR(compare_targets, struct jump_arrow, to)

static int compare_spans(const void *left_group, const void *right_group)
{
    const struct jump_group *left = left_group, *right = right_group;
    return COMPARE(left->bottom - left->top, right->bottom - right->top) ?: COMPARE(left->first, right->first);
}

static unsigned find_free_lane(const struct jump_margin *margin, const struct jump_group *group)
{
    unsigned used = 0;
    for (size_t row = group->top; row <= group->bottom && used != UINT8_MAX; row++)
        used |= margin->rows[row].up | margin->rows[row].down | margin->rows[row].endpoints;
    return __builtin_ctz(~used);
}

static void draw_group(struct jump_margin *margin, const struct jump_group *group)
{
    unsigned lane = find_free_lane(margin, group);
    margin->rows[group->first->to].is_target = true;
    if (lane == MAX_LANES) {
        for (const struct jump_arrow *jump = group->first; jump < group->end; jump++)
            margin->rows[jump->from].overflow_direction = jump->to > jump->from ? 1 : -1;
        return;
    }
    margin->lane_count = MAX(margin->lane_count, lane + 1);
    for (size_t row = group->top; row < group->bottom; row++) {
        margin->rows[row].down |= 1 << lane;
        margin->rows[row + 1].up |= 1 << lane;
    }
    margin->rows[group->first->to].endpoints |= 1 << lane;
    for (const struct jump_arrow *jump = group->first; jump < group->end; jump++)
        margin->rows[jump->from].endpoints |= 1 << lane;
}

void jump_margin_init(struct jump_margin *margin, size_t row_count, struct jump_list *jumps)
{
    *margin =
        (struct jump_margin){xcalloc(row_count, sizeof(*margin->rows)), 0, strcmp(nl_langinfo(CODESET), "UTF-8") == 0};
    ARRAY_SORT(*jumps, compare_targets);
    AUTO_ARRAY(struct jump_group, groups);
    ARRAY_FOR_EACH (jump, *jumps) {
        if (!groups.count || jump->to != jump[-1].to)
            ARRAY_PUSH(groups, (struct jump_group){jump, jump, jump->to, jump->to});
        struct jump_group *group = &groups.items[groups.count - 1];
        *group =
            (struct jump_group){group->first, jump + 1, MIN(group->top, jump->from), MAX(group->bottom, jump->from)};
    }
    ARRAY_SORT(groups, compare_spans);
    ARRAY_FOR_EACH (group, groups)
        draw_group(margin, group);
}

void jump_margin_deinit(struct jump_margin *margin)
{
    free(margin->rows);
}

enum glyph {
    GLYPH_BLANK,
    GLYPH_HORIZONTAL,
    GLYPH_VERTICAL,
    GLYPH_TOP,
    GLYPH_BOTTOM,
    GLYPH_TEE,
    GLYPH_TARGET,
    GLYPH_UP,
    GLYPH_DOWN,
    GLYPH_COUNT
};

static const char *const glyphs[2][GLYPH_COUNT] = {
    {" ", "-", "|", ",", "`", "+", ">", "^", "v"},
    {" ", "─", "│", "┌", "└", "├", "→", "↑", "↓"},
};

static enum glyph get_lane_glyph(const struct jump_margin_row *row, unsigned lane)
{
    bool up = row->up >> lane & 1, down = row->down >> lane & 1;
    bool is_endpoint = row->endpoints >> lane & 1;
    if (is_endpoint && up != down)
        return up ? GLYPH_BOTTOM : GLYPH_TOP;
    if (is_endpoint || up)
        return is_endpoint ? GLYPH_TEE : GLYPH_VERTICAL;
    return row->endpoints >> lane ? GLYPH_HORIZONTAL : GLYPH_BLANK;
}

char *jump_margin_format_row(const struct jump_margin *margin, size_t index)
{
    const struct jump_margin_row *row = &margin->rows[index];
    char *string = xmalloc((MAX_LANES + 1) * sizeof("─")), *end = string;
    for (unsigned lane = margin->lane_count; lane--;)
        end = stpcpy(end, glyphs[margin->unicode][get_lane_glyph(row, lane)]);
    enum glyph last = row->endpoints ? GLYPH_HORIZONTAL : GLYPH_BLANK;
    if (row->overflow_direction)
        last = row->overflow_direction < 0 ? GLYPH_UP : GLYPH_DOWN;
    else if (row->is_target)
        last = GLYPH_TARGET;
    stpcpy(end, glyphs[margin->unicode][last]);
    return string;
}
