<?php
// Recursion, callbacks from builtins, hashing and allocation, for the given seconds.
function fibonacci($n) {
    return $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2);
}

function sortRecords($count) {
    $records = [];
    for ($index = 0; $index < $count; $index++)
        $records[] = ['key' => $index * 7919 % $count, 'name' => "record $index"];
    usort($records, fn($left, $right) => $left['key'] - $right['key']);
    return json_decode(json_encode($records), true);
}

function countWords($records) {
    $counts = [];
    foreach ($records as $record)
        foreach (explode(' ', $record['name']) as $word)
            $counts[$word] = ($counts[$word] ?? 0) + 1;
    return count($counts);
}

function runWorkload($seconds) {
    for ($end = microtime(true) + $seconds; microtime(true) < $end;)
        fibonacci(25 + countWords(sortRecords(2000)) % 2);
}

runWorkload((float)$argv[1]);
