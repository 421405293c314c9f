// Usage: router ROUNDS. Overloads, templates, virtual calls and lambdas on a road map.
// -DNEW_SIGNATURES changes parameter types, adds parameters and adds `const`, and so most mangled names.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#ifdef NEW_SIGNATURES
using NodeId = std::uint32_t;
using Cost = std::int64_t;
using Text = std::string_view;
#define ADDED_PARAMETER , [[maybe_unused]] bool verbose = false
#define ADDED_CONST const
#else
using NodeId = std::int32_t;
using Cost = std::int32_t;
using Text = const std::string &;
#define ADDED_PARAMETER
#define ADDED_CONST
#endif

struct Random {
    std::uint64_t state = 1;

    NodeId draw(NodeId limit)
    {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        return static_cast<NodeId>((state >> 33) % limit);
    }
};

struct Road {
    NodeId destination;
    Cost length;
    bool has_toll;
};

using Graph = std::vector<std::vector<Road>>;

template <typename Item, typename Less> class Heap
{
    std::vector<Item> items;
    Less is_less;

  public:
    bool is_empty() ADDED_CONST
    {
        return items.empty();
    }

    void push(Item item ADDED_PARAMETER)
    {
        std::size_t index = items.size();

        items.push_back(item);
        for (; index && is_less(item, items[(index - 1) / 2]); index = (index - 1) / 2)
            items[index] = items[(index - 1) / 2];
        items[index] = item;
    }

    [[gnu::noinline]] Item pop()
    {
        Item top = items.front(), last = items.back();
        std::size_t index = 0;

        for (std::size_t child = 1; child + 1 < items.size(); child = 2 * index + 1) {
            if (is_less(items[child + 1], items[child]))
                child++;
            if (!is_less(items[child], last))
                break;
            items[index] = items[child];
            index = child;
        }
        items[index] = last;
        items.pop_back();
        return top;
    }
};

struct Vehicle {
    virtual ~Vehicle() = default;
    virtual Cost compute_cost(const Road &road, Cost elapsed) ADDED_CONST = 0;
};

struct Car : Vehicle {
    Cost compute_cost(const Road &road, Cost elapsed) ADDED_CONST override
    {
        return road.has_toll ? road.length + 40 : road.length + elapsed % 3;
    }
};

struct Truck : Vehicle {
    Cost compute_cost(const Road &road, Cost elapsed) ADDED_CONST override
    {
        if (elapsed % 480 > 440)
            return road.length + 45;
        return road.length * (road.has_toll ? 4 : 2);
    }
};

Graph generate_graph(Random &random, NodeId node_count ADDED_PARAMETER)
{
    Graph graph(node_count);

    for (auto &roads : graph)
        for (NodeId count = 2 + random.draw(4); count; count--)
            roads.push_back({random.draw(node_count), static_cast<Cost>(1 + random.draw(99)), !random.draw(9)});
    return graph;
}

[[gnu::noinline]] std::vector<Cost> find_routes(const Graph &graph, NodeId start, ADDED_CONST Vehicle &vehicle)
{
    using Entry = std::pair<Cost, NodeId>;
    std::vector<Cost> costs(graph.size(), -1);
    Heap<Entry, std::less<Entry>> pending;

    pending.push({0, start});
    while (!pending.is_empty()) {
        auto [cost, node] = pending.pop();

        if (costs[node] >= 0)
            continue;
        costs[node] = cost;
        for (const Road &road : graph[node])
            if (costs[road.destination] < 0)
                pending.push({cost + vehicle.compute_cost(road, cost), road.destination});
    }
    return costs;
}

// Each overload has its own control flow, so counts given to the wrong one are wrong.
[[gnu::noinline]] std::uint64_t compute_hash(Cost value ADDED_PARAMETER)
{
    std::uint64_t hash = 0;

    for (; value > 0; value /= 7)
        hash = hash * 31 + value % 7;
    return hash;
}

[[gnu::noinline]] std::uint64_t compute_hash(Text text)
{
    std::uint64_t hash = 5381;

    for (char letter : text) {
        if (letter == ' ')
            continue;
        hash = hash * 33 ^ letter;
    }
    return hash;
}

[[gnu::noinline]] std::uint64_t compute_hash(const Road &road ADDED_PARAMETER)
{
    if (road.has_toll)
        return compute_hash(road.length) + 1;
    return road.destination;
}

template <typename Item> std::uint64_t compute_hash(const std::vector<Item> &items ADDED_PARAMETER)
{
    std::uint64_t hash = items.size();

    for (const Item &item : items)
        hash = hash * 1000003 + compute_hash(item);
    return hash;
}

template <typename Key, typename GetKey>
[[gnu::noinline]] std::vector<Key> list_frequent_keys(const std::vector<Cost> &costs, GetKey get_key)
{
    std::map<Key, NodeId> counts;
    std::vector<Key> keys;

    for (Cost cost : costs)
        counts[get_key(cost)]++;
    for (const auto &[key, count] : counts)
        if (count > 2)
            keys.push_back(key);
    return keys;
}

std::uint64_t summarize_costs(std::vector<Cost> costs, Text prefix)
{
    auto zones = list_frequent_keys<Cost>(costs, [](Cost cost) { return cost / 4; });

    std::sort(costs.begin(), costs.end(), [](Cost first, Cost second) { return first > second; });
    costs.resize(costs.size() / 4);
    auto labels =
        list_frequent_keys<std::string>(costs, [&](Cost cost) { return std::to_string(cost).append(prefix); });

    return compute_hash(zones) + compute_hash(labels) + compute_hash(costs);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    Random random;
    std::unique_ptr<Vehicle> vehicles[] = {std::make_unique<Car>(), std::make_unique<Car>(), std::make_unique<Truck>()};
    std::uint64_t checksum = 0;

    for (long round = std::strtol(argv[1], nullptr, 10); round > 0; round--) {
        Graph graph = generate_graph(random, 1500);

        for (auto &vehicle : vehicles)
            checksum +=
                summarize_costs(find_routes(graph, random.draw(1500), *vehicle), " min away") + compute_hash(graph);
    }
    std::printf("%lu\n", checksum);
}
