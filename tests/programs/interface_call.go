// A hot interface call that a profile lets Go devirtualize, and a hot call of a function that is too large to inline
// without one. It imports nothing, because Go recompiles every imported package for each new profile.
package main

var sink uint64

type shape interface{ mix(value uint64) uint64 }

// Its method has a value receiver, so interface calls go through a generated wrapper.
type square struct{ side, seed uint64 }

type circle struct{ radius uint64 }

func (s square) mix(value uint64) uint64 {
	for i := uint64(0); i < s.side; i++ {
		value = value*31 + s.seed
	}
	return value
}

func (c *circle) mix(value uint64) uint64 {
	return value + c.radius
}

func scramble(value uint64) uint64 {
	for i := 0; i < 3; i++ {
		value = (value^value>>3)*5 + (value^value>>7)*9 + (value^value>>11)*13
		value = (value^value>>5)*7 + (value^value>>9)*11 + (value^value>>13)*15
		value = (value^value>>2)*17 + (value^value>>4)*19 + (value^value>>6)*21
		value = (value^value>>8)*23 + (value^value>>10)*25 + (value^value>>12)*27
	}
	return value
}

//go:noinline
func work(shapes []shape) {
	for i := 0; i < 5000000; i++ {
		sink = shapes[i%len(shapes)].mix(sink)
		sink += scramble(sink)
	}
}

func main() {
	work([]shape{square{40, 1}, square{40, 2}, &circle{3}})
	println(sink)
}
