// Spends a third of a second two calls below main.
package main

import "time"

var sink uint64

//go:noinline
func inner() {
	for i := uint64(0); i < 100000; i++ {
		sink = sink*31 + i
	}
}

//go:noinline
func outer() {
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		inner()
	}
}

func main() {
	outer()
}
