// Usage: json training|evaluation ROUNDS FILE
// Training bills a list of orders. Evaluation edits a tree of regions and patches a copy to match.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <string>

using nlohmann::json;

static void require_equal(const json &first, const json &second)
{
    if (first != second)
        throw std::runtime_error("a round trip changed the document");
}

static size_t bill_orders(const std::string &text)
{
    const json orders = json::parse(text);
    json bills = json::object();

    for (const json &order : orders) {
        double total = 0;

        for (const json &item : order.at("items"))
            total += item.at("price").get<double>() * item.at("quantity").get<int>();
        bills[order.at("address").at("city").get<std::string>()].push_back(
            {{"order", order}, {"total", total}, {"due", !order.value("paid", false)}});
    }

    const std::string reply = bills.dump();

    require_equal(json::parse(reply), bills);
    require_equal(json::from_cbor(json::to_cbor(orders)), orders);
    return reply.size();
}

static long take_census(json &region)
{
    long population = region["population"];

    for (json &part : region["parts"])
        population += take_census(part);
    if (population % 3 == 0)
        region["tags"].erase(region["tags"].begin());
    region["total"] = population;
    return population;
}

static size_t edit_map(const std::string &text)
{
    const json original = json::parse(text);
    json edited = original;

    take_census(edited);
    require_equal(original.patch(json::diff(original, edited)), edited);
    require_equal(json::from_msgpack(json::to_msgpack(edited)), edited);

    const std::string saved = edited.dump(2, ' ', true);

    require_equal(json::parse(saved), edited);
    return saved.size() + edited.at("parts").at(0).flatten().size();
}

int main(int argc, char **argv)
try {
    if (argc != 4)
        throw std::invalid_argument("usage: json training|evaluation ROUNDS FILE");

    const auto workload = std::string(argv[1]) == "training" ? bill_orders : edit_map;
    std::ostringstream text;
    size_t total = 0;

    text << std::ifstream(argv[3]).rdbuf();
    for (int left = std::stoi(argv[2]); left > 0; left--)
        total += workload(text.str());
    std::cout << total << '\n';
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
