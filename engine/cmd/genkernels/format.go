package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	panelWidth = 16
	lineBytes  = 64
)

// format mirrors kernels.Format.
type format struct {
	name        string
	columnBytes int // from one column of a panel to the next
	pairBytes   int
}

var (
	bf16 = format{"BF16", 4, 4 * panelWidth}
	f16  = format{"F16", 2, 4 * panelWidth}
	f32  = format{"F32", 4, 8 * panelWidth}
)

// widener returns what loads a register's width of one half of a pair, as float32. Loading
// the halves apart leaves AVX2 the registers for six rows.
func (s isa) widener(f format) func(from Mem, half int) reg.VecVirtual {
	var mask reg.VecVirtual
	if f == bf16 {
		mask = s.highHalves()
	}
	return func(from Mem, half int) reg.VecVirtual {
		v := s.vector()
		switch {
		case f == f16:
			VCVTPH2PS(from.Offset(half*f.pairBytes/2), v)
		case f == f32:
			VMOVUPS(from.Offset(half*f.pairBytes/2), v)
		case half == 0:
			VMOVUPS(from, v)
			VPSLLD(U8(16), v, v)
		default:
			s.and(from, mask, v)
		}
		return v
	}
}

// prefetch asks for the bytes that lie ahead of a kernel's loads. The processor's own
// prefetcher stops at every 4 KiB, and then one core cannot keep memory busy.
func (s isa) prefetch(base reg.Register, bytes int) {
	prefetchAt(Mem{Base: base, Disp: s.ahead}, bytes)
}

func prefetchAt(from Mem, bytes int) {
	for line := 0; line < bytes; line += lineBytes {
		PREFETCHT0(from.Offset(line))
	}
}
