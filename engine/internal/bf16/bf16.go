// Package bf16 converts between float32 and bfloat16, which is its upper half.
package bf16

import "math"

// Value is a bfloat16 number.
type Value uint16

// From rounds a finite x to the nearest Value, ties to even.
func From(x float32) Value {
	bits := math.Float32bits(x)
	return Value((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float returns v exactly.
func (v Value) Float() float32 { return math.Float32frombits(uint32(v) << 16) }

// Pair packs two values into a word.
func Pair(low, high Value) uint32 { return uint32(low) | uint32(high)<<16 }

// Low returns the first value of a pair.
func Low(pair uint32) float32 { return math.Float32frombits(pair << 16) }

// High returns the second value of a pair.
func High(pair uint32) float32 { return math.Float32frombits(pair &^ 0xffff) }
