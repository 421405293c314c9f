// Recursion, callbacks from the library, hashing and allocation, for the given seconds.
package main

import (
	"fmt"
	"os"
	"sort"
	"strings"
	"time"
)

type record struct {
	key  int
	name string
}

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func sortRecords(count int) (records []record) {
	for index := 0; index < count; index++ {
		records = append(records, record{index * 7919 % count, fmt.Sprint("record ", index)})
	}
	sort.Slice(records, func(left, right int) bool { return records[left].key < records[right].key })
	return
}

func countWords(records []record) int {
	counts := map[string]int{}
	for _, record := range records {
		for _, word := range strings.Fields(record.name) {
			counts[word]++
		}
	}
	return len(counts)
}

func main() {
	duration, _ := time.ParseDuration(os.Args[1] + "s")
	for start := time.Now(); time.Since(start) < duration; {
		fibonacci(25 + countWords(sortRecords(2000))%2)
	}
}
