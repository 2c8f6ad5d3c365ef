package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

const (
	lengthBytes = 8
	// maxHeader is the format's own limit.
	maxHeader = 100_000_000
)

// elementBytes has the types whose sizes are checked. Others are only listed.
var elementBytes = map[string]int64{"BF16": 2, "F16": 2, "F32": 4}

// Tensor is an array in a file: row-major and little-endian.
type Tensor struct {
	File  string
	Type  string // as the file names it, such as BF16
	Shape []int

	from        io.ReaderAt
	start, size int64
}

// Data returns a new reader of the tensor's bytes.
func (t Tensor) Data() *io.SectionReader { return io.NewSectionReader(t.from, t.start, t.size) }

// ElementBytes returns the size of an element, or 0 for a type other than BF16, F16 and F32.
func (t Tensor) ElementBytes() int { return int(elementBytes[t.Type]) }

type entry struct {
	Type    string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// parse lists the tensors of a file of that size. They must fill it exactly.
func parse(file io.ReaderAt, size int64) (map[string]Tensor, error) {
	header, dataStart, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	delete(header, "__metadata__")
	names, tensors := slices.Sorted(maps.Keys(header)), map[string]Tensor{}
	for _, name := range names {
		var e entry
		err := json.Unmarshal(header[name], &e)
		if err == nil {
			err = e.check(size - dataStart)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		tensors[name] = Tensor{Type: e.Type, Shape: e.Shape, from: file, start: dataStart + e.Offsets[0], size: e.Offsets[1] - e.Offsets[0]}
	}

	slices.SortStableFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(tensors[a].start, tensors[b].start), cmp.Compare(tensors[a].size, tensors[b].size))
	})
	end := dataStart
	for _, name := range names {
		if tensors[name].start != end {
			return nil, fmt.Errorf("tensor %q starts at byte %d, but what comes before it ends at %d", name, tensors[name].start, end)
		}
		end += tensors[name].size
	}
	if end != size {
		return nil, fmt.Errorf("%d bytes follow the last tensor", size-end)
	}
	return tensors, nil
}

func readHeader(file io.ReaderAt, size int64) (header map[string]json.RawMessage, end int64, err error) {
	if size < lengthBytes {
		return nil, 0, fmt.Errorf("it has only %d bytes", size)
	}
	prefix := make([]byte, lengthBytes)
	if _, err := file.ReadAt(prefix, 0); err != nil {
		return nil, 0, err
	}
	length := binary.LittleEndian.Uint64(prefix)
	switch {
	case string(prefix) == "version ":
		return nil, 0, errors.New("it is a Git LFS pointer, not the weights; run git lfs pull")
	case length > maxHeader:
		return nil, 0, errors.New("it is not a safetensors file")
	case int64(length) > size-lengthBytes:
		return nil, 0, fmt.Errorf("it is cut short: its header alone takes %d bytes, and it has %d", length, size)
	}
	if err := json.NewDecoder(io.NewSectionReader(file, lengthBytes, int64(length))).Decode(&header); err != nil {
		return nil, 0, fmt.Errorf("its header is not a JSON object: %w", err)
	}
	return header, lengthBytes + int64(length), nil
}

func (e entry) check(dataBytes int64) error {
	if len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
		return fmt.Errorf("data_offsets %v is not a range", e.Offsets)
	}
	if e.Offsets[1] > dataBytes {
		return fmt.Errorf("the file is cut short: the tensor ends at byte %d of the data, which has %d", e.Offsets[1], dataBytes)
	}
	// A float64 cannot wrap around, and is exact for any size that a file has.
	needed := float64(elementBytes[e.Type])
	for _, n := range e.Shape {
		if n < 0 {
			return fmt.Errorf("shape %v has a negative size", e.Shape)
		}
		needed *= float64(n)
	}
	if size := e.Offsets[1] - e.Offsets[0]; elementBytes[e.Type] > 0 && needed != float64(size) {
		return fmt.Errorf("shape %v of %s does not take its %d bytes", e.Shape, e.Type, size)
	}
	return nil
}
