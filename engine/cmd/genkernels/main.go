// Command genkernels writes the amd64 assembly of package kernels. It is a module of
// its own, so that avo stays out of the go.mod that users build from.
package main

import (
	"flag"
	"log"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// isa is what differs between the instruction sets. Each kernel is written
// once against it.
type isa struct {
	name     string
	lanes    int // float32 values in a register
	rows     int // of the tallest tile whose accumulators fit the registers
	ahead    int // bytes by which prefetches lead loads; the best on a Zen 3 and on an Ice Lake
	vector   func() reg.VecVirtual
	and, xor func(a, b, dst Op)
}

var (
	avx2 = isa{
		name: "AVX2", lanes: 8, rows: 6, ahead: 1024, vector: YMM,
		and: VPAND, xor: VPXOR,
	}
	avx512 = isa{
		name: "AVX512", lanes: 16, rows: 8, ahead: 2048, vector: ZMM,
		and: func(a, b, dst Op) { VPANDD(a, b, dst) },
		xor: func(a, b, dst Op) { VPXORD(a, b, dst) },
	}
)

func main() {
	ConstraintExpr("!purego")
	constants := expConstants()
	for _, s := range []isa{avx2, avx512} {
		for rows := 1; rows <= s.rows; rows++ {
			for _, f := range []format{bf16, f16, f32} {
				s.dot(f, rows)
			}
			s.mix(rows)
		}
		s.max()
		s.expSum(constants)
		s.swiGLU(constants)
	}
	widenFP8()
	widenFP4()
	transpose()
	quantise()
	integerDots()
	Generate()
	if err := encodeAVXVNNI(flag.Lookup("out").Value.String()); err != nil {
		log.Fatal(err)
	}
}

func (s isa) bytes() int { return 4 * s.lanes }

func (s isa) zero() reg.VecVirtual {
	v := s.vector()
	s.xor(v, v, v)
	return v
}

func (s isa) broadcast(from Op) reg.VecVirtual {
	v := s.vector()
	VBROADCASTSS(from, v)
	return v
}

// param loads an integer or pointer argument. Loading again where it is needed
// keeps it from holding one of the few general registers.
func param(name string) reg.Register { return Load(Param(name), GP64()) }

// byteParam loads an argument that counts 4-byte elements, in bytes.
func byteParam(name string) reg.Register {
	r := param(name)
	SHLQ(U8(2), r)
	return r
}

func ret() {
	VZEROUPPER()
	RET()
}
