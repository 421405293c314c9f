// Spends a tenth of a second in a frameless leaf with an inlined call, and another on the system stack.
package main

import (
	"runtime"
	"syscall"
)

var sink uint64

func mix(value uint64) {
	for i := uint64(0); i < 100000; i++ {
		sink = sink*31 + value // INLINED LINE
	}
}

//go:noinline
func compute() {
	mix(sink)
}

//go:noinline
func readStatistics() {
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
}

func getCPUTime() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

//go:noinline
func repeat(work func()) {
	for start := getCPUTime(); getCPUTime() < start+100e6; {
		work()
	}
}

var workloads = []func(){compute, readStatistics}

func main() {
	for _, work := range workloads {
		repeat(work)
	}
}
