// Recursion, callbacks from builtins, hashing and allocation, for the given seconds.
function fibonacci(n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function sortRecords(count) {
    const records = Array.from({length: count}, (_, index) => ({key: index * 7919 % count, name: `record ${index}`}));
    records.sort((left, right) => left.key - right.key);
    return JSON.parse(JSON.stringify(records));
}

function countWords(records) {
    const counts = new Map();
    for (const record of records)
        for (const word of record.name.split(/\s+/))
            counts.set(word, (counts.get(word) ?? 0) + 1);
    return counts.size;
}

function runWorkload(seconds) {
    for (const end = Date.now() + 1000 * seconds; Date.now() < end;)
        fibonacci(25 + countWords(sortRecords(2000)) % 2);
}

runWorkload(Number(process.argv[2]));
