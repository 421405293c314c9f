# Training for jq: a sales report from a list of orders.
def compute_total: reduce .items[] as $item (0; . + $item.quantity * $item.price);

{
    cities: (map(select(.paid) | {city: .address.city, total: compute_total}) | group_by(.city)
             | map({key: .[0].city, value: (map(.total) | add | floor)}) | from_entries | length),
    largest: (sort_by(-compute_total) | .[:3] | map("\(.id): \(.customer | ascii_upcase)")),
    words: ([.[].note | strings | split(" ")[]] | unique | length),
    table: ([.[] | [.id, .customer, .address.zip] | @csv] | join("\n") | length),
    updated: (.[:150] | map(.items[].quantity += 1 | del(.note)) | tojson | length)
}
