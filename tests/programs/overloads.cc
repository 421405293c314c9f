// Two overloads and a template instantiation whose linkage names depend on the macro KEY.
#ifndef KEY
#define KEY int
#endif

template <typename Value> static Value scramble(Value value)
{
    return value % 7 == 1 ? value / 11 : value * 5;
}

struct Table {
    void insert(KEY key);
    void insert(KEY key, double weight);
    volatile long total = 0;
    volatile double weights = 0;
};

__attribute__((noinline)) void Table::insert(KEY key)
{
    if (key % 3 == 0)
        total = total + scramble(key);
}

__attribute__((noinline)) void Table::insert(KEY key, double weight)
{
    weights = weights * 0.5 + weight;
    if (key & 8)
        total = total ^ scramble<int>(key + 3);
}

int main()
{
    Table table;
    for (KEY key = 0; key < 50000000; key++) {
        table.insert(key);
        if (key % 4 == 0)
            table.insert(key, 1.5);
    }
}
