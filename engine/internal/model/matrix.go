package model

import (
	"encoding/binary"
	"runtime"

	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/kernels"
)

// Matrix has a row for each output and an even number of columns, one for each
// input. Every kernels.PanelWidth rows make a panel, and rows of zeros fill the last.
type Matrix struct {
	Rows, Columns int
	Format        kernels.Format
	Words         []uint32  // valid for as long as the Matrix is reachable
	Bias          []float32 // nil, or what is added to each output

	arena *arena
}

// Panels returns how many panels the rows take.
func (m *Matrix) Panels() int { return (m.Rows + kernels.PanelWidth - 1) / kernels.PanelWidth }

// PanelWords returns the distance from one panel to the next.
func (m *Matrix) PanelWords() int {
	if m.Format.Integer() {
		return kernels.Groups(m.Columns) * m.Format.GroupWords()
	}
	return m.Columns / 2 * m.Format.PairWords()
}

// place returns the panel that holds a row, and the row's column in that panel.
func (m *Matrix) place(row int) ([]uint32, int) {
	return m.Words[row/kernels.PanelWidth*m.PanelWords():], row % kernels.PanelWidth
}

// AddRow adds the weights of one output to x.
func (m *Matrix) AddRow(x []float32, row int) {
	defer runtime.KeepAlive(m.arena)
	panel, c := m.place(row)
	if m.Format.Integer() {
		m.Format.AddColumn(x[:m.Columns], panel, c)
		return
	}
	stride := m.Format.PairWords()
	if m.Format == kernels.BF16 { // the common case, without a call for each pair
		for p := range m.Columns / 2 {
			pair := panel[p*stride+c]
			x[2*p] += bf16.Low(pair)
			x[2*p+1] += bf16.High(pair)
		}
		return
	}
	for p := range m.Columns / 2 {
		even, odd := m.Format.Pair(panel[p*stride:], c)
		x[2*p] += even
		x[2*p+1] += odd
	}
}

// NarrowRow writes the weights of one output to x, rounded to bf16. The format is a float.
func (m *Matrix) NarrowRow(x []bf16.Value, row int) {
	defer runtime.KeepAlive(m.arena)
	panel, c := m.place(row)
	stride := m.Format.PairWords()
	for p := range m.Columns / 2 {
		if m.Format == kernels.BF16 {
			pair := panel[p*stride+c]
			x[2*p], x[2*p+1] = bf16.Value(pair), bf16.Value(pair>>16)
		} else {
			even, odd := m.Format.Pair(panel[p*stride:], c)
			x[2*p], x[2*p+1] = bf16.From(even), bf16.From(odd)
		}
	}
}

// rowSetter returns what fills a row of zeros from its little-endian elements, which are
// of the matrix's own format unless that is an integer one.
func (m *Matrix) rowSetter(stored kernels.Format) func(row int, raw []byte) {
	if !m.Format.Integer() {
		return m.copyRow
	}
	weights := make([]float32, m.Columns)
	return func(row int, raw []byte) {
		stored.Decode(weights, raw)
		panel, c := m.place(row)
		m.Format.SetColumn(panel, c, weights)
	}
}

func (m *Matrix) copyRow(row int, raw []byte) {
	const width = kernels.PanelWidth
	panel, c := m.place(row)
	switch m.Format {
	case kernels.BF16:
		for p := range m.Columns / 2 {
			panel[p*width+c] = binary.LittleEndian.Uint32(raw[4*p:])
		}
	case kernels.F16:
		for k := range m.Columns {
			panel[(k*width+c)/2] |= uint32(binary.LittleEndian.Uint16(raw[2*k:])) << (c % 2 * 16)
		}
	case kernels.F32:
		for k := range m.Columns {
			panel[k*width+c] = binary.LittleEndian.Uint32(raw[4*k:])
		}
	}
}
