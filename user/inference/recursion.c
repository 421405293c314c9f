#include "inference/recursion.h"

struct call_graph_visit {
    uint32_t next_call; /* The function's next call to follow, or OBSERVED_NONE. */
    bool is_visited, is_on_path;
};

bool *recursion_find_back_edges(const struct observed_counts *observed)
{
    const struct observed_call *calls = observed->calls.entries;
    bool *is_back_edge = xcalloc(observed->calls.count, sizeof(*is_back_edge));
    AUTO_FREE struct call_graph_visit *visits = xcalloc(observed->functions.count, sizeof(*visits));
    AUTO_ARRAY(uint32_t, path);
    for (uint32_t root = 0; root < observed->functions.count; root++) {
        ARRAY_PUSH(path, root);
        while (path.count) {
            uint32_t function = path.items[path.count - 1];
            struct call_graph_visit *visit = &visits[function];
            uint32_t call = visit->is_visited ? visit->next_call : observed->functions.items[function].first_call;
            *visit = (struct call_graph_visit){call, .is_visited = true, .is_on_path = call != OBSERVED_NONE};
            if (call == OBSERVED_NONE) {
                path.count--;
                continue;
            }
            visit->next_call = calls[call].next_call;
            uint32_t callee = calls[call].callee;
            if (!calls[call].traced || callee == OBSERVED_NONE)
                continue;
            is_back_edge[call] = visits[callee].is_on_path;
            if (!visits[callee].is_visited)
                ARRAY_PUSH(path, callee);
        }
    }
    return is_back_edge;
}
