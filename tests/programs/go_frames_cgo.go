// With go_frames.go, also spends a tenth of a second in C.
package main

// __attribute__((noinline)) void count_in_c(void) { for (volatile int i = 0; i < 100000; i++) continue; }
import "C"

//go:noinline
func callC() {
	C.count_in_c()
}

func init() {
	workloads = append(workloads, callC)
}
