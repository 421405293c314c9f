# Evaluation for jq: queries and rewrites of a tree of regions.
def list_regions: ., (.parts[] | list_regions);
def compute_depth: 1 + ([.parts[] | compute_depth] | max // 0);

[
    compute_depth,
    ([list_regions.population] | sort | .[length / 2 | floor]),
    (reduce (list_regions.tags | to_entries[]) as $tag ({}; .[$tag.value | type] += 1)),
    ([list_regions | select(any(.border[]; .[0] > 45)) | .name | explode | reverse | implode] | min),
    ([.parts[0] | paths(type == "number")] | length),
    (.parts[1] | walk(if type == "string" then ltrimstr("a") else . end) | tostring | fromjson | keys),
    ([foreach list_regions as $region (0; . + ($region.description | length))] | last)
]
