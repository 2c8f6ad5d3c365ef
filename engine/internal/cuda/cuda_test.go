package cuda

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cuda/gpu"
	"github.com/tmbench/tmbench/engine/internal/cuda/ptx"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// These are the checkpoints on which the CPU back end is compared with transformers.
func TestCheckpointsOfEveryFamilyMatchTheCPU(t *testing.T) {
	configs, _ := filepath.Glob("../cpu/testdata/*/config.json")
	if len(configs) == 0 {
		t.Fatal("no checkpoints")
	}
	for _, config := range configs {
		t.Run(filepath.Base(filepath.Dir(config)), func(t *testing.T) {
			t.Parallel()
			m, err := model.Load(filepath.Dir(config), false)
			if err != nil {
				t.Fatal(err)
			}
			worst, err := exercise(ptx.NewDevice(ptx.Settings{}), m, 16, kvformat.BF16, modelTolerance)
			if m.MoE != nil || m.MLA != nil {
				if err == nil || !strings.Contains(err.Error(), "has no CUDA kernels") {
					t.Errorf("experts and MLA must be refused, but the error is %v", err)
				}
				return
			}
			if err != nil {
				t.Error(err)
			}
			t.Logf("the largest error is %.3f standard deviations", worst)
		})
	}
}

func llama8B() model.Config {
	return model.Config{
		Layers: 32, Hidden: 4096, Intermediate: 14336, Heads: 32, KVHeads: 8, HeadDim: 128, Vocab: 128256,
		RopeTheta: 500000, NormEpsilon: 1e-5,
	}
}

// idle is a device on which queued work takes no memory, and does nothing.
type idle struct {
	gpu.Device
	launches, replays int
}

type counter struct{ n *int }

func (c counter) Launch(gpu.Grid, []byte)                    { *c.n++ }
func (c counter) Function(string, int) (gpu.Function, error) { return c, nil }

type replay counter

func (r replay) Launch()      { *r.n++ }
func (r replay) Close() error { return nil }

func (d *idle) Load(string) (gpu.Module, error)  { return counter{&d.launches}, nil }
func (d *idle) Upload(gpu.Pointer, gpu.Pinned)   {}
func (d *idle) Download(gpu.Pinned, gpu.Pointer) {}
func (d *idle) Zero(gpu.Pointer, int)            {}
func (d *idle) Wait() error                      { return nil }
func (d *idle) Capture(queue func()) (gpu.Graph, error) {
	queue()
	return replay{&d.replays}, nil
}

func TestAStepAllocatesNothingAndDecodingIsOneGraph(t *testing.T) {
	d := &idle{Device: ptx.NewDevice(ptx.Settings{})}
	b, err := New(d, model.Builtin(), Settings{BlockTokens: 16, Blocks: 16, MaxRows: 64, MaxSegments: 6, MaxContext: 64})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	next := backend.Segment{Tokens: []backend.Token{1}, Position: 20, Table: []backend.Block{3, 1}, Sampling: &backend.Sampling{Temperature: 1}}
	prompt := backend.Segment{Tokens: make([]backend.Token, 40), Table: []backend.Block{0, 2, 4}}
	free, _, _ := d.Memory()
	for name, batch := range map[string][]backend.Segment{"decode": {next, next, next, next, next}, "mixed": {next, prompt}} {
		d.launches, d.replays = 0, 0
		if n := testing.AllocsPerRun(9, func() { _, err = b.Step(batch) }); n > 0 || err != nil {
			t.Errorf("%s: %g allocations, error %v", name, n, err)
		}
		if replayed := d.replays == 10 && d.launches == 0; replayed != (name == "decode") {
			t.Errorf("%s: %d graphs and %d kernels were launched", name, d.replays, d.launches)
		}
	}
	if after, _, _ := d.Memory(); after != free {
		t.Errorf("steps took %d bytes of the device", free-after)
	}
	if _, err := b.Step([]backend.Segment{prompt, prompt}); err == nil {
		t.Error("a step past the limits was taken")
	}
}

// Padding rows and masked slots read memory that earlier steps have used, so only
// a run of unlike steps shows that none of it leaks.
func TestRandomBatchesMatchTheCPU(t *testing.T) {
	t.Parallel()
	c := model.Config{
		Layers: 2, Hidden: 50, Intermediate: 70, Heads: 3, KVHeads: 3, HeadDim: 22, Vocab: 67,
		QKVBias: true, OutputBias: true, MLPBias: true, Windows: map[int]int{0: 19},
	}
	c.RopeTheta, c.NormEpsilon = 10000, 1e-5
	both, err := newComparison(ptx.NewDevice(ptx.Settings{}), model.Random(c, 3), Settings{BlockTokens: 5, Blocks: 200, MaxRows: 60, MaxSegments: 6, MaxContext: 200}, modelTolerance)
	if err != nil {
		t.Fatal(err)
	}
	defer both.close()
	r, running := rand.New(rand.NewPCG(5, 6)), make([]backend.Segment, 6)
	for range 25 {
		var batch []backend.Segment
		longest := []int{1, 9}[r.IntN(2)]
		for _, i := range r.Perm(len(running))[:1+r.IntN(len(running))] {
			running[i] = both.extend(running[i], 1+r.IntN(longest))
			if r.IntN(4) == 0 {
				running[i].Sampling = nil
			}
			batch = append(batch, running[i])
		}
		if err := both.step(batch...); err != nil {
			t.Fatal(err)
		}
	}
}

// The pool of an 8B model on an H100 has more than 2^32 numbers.
func TestBlocksFarIntoALargePoolGiveTheSameLogits(t *testing.T) {
	t.Parallel()
	s := Settings{BlockTokens: 16, Blocks: 5 << 20, MaxRows: 20, MaxSegments: 1, MaxContext: 32}
	d := ptx.NewDevice(ptx.Settings{MemoryBytes: 21 << 30}) // a block takes 4 KiB
	b, err := New(d, softAttention(Miniature(model.Config{Heads: 2, KVHeads: 1, HeadDim: 32}), 1), s)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	// An offset cut to 32 bits would make one block of those in a table.
	var logits [][]float32
	for _, table := range [][]backend.Block{{1, 2}, {3, 3 + 4<<20}} {
		prompt := backend.Segment{Table: table}
		for i := range 20 {
			prompt.Tokens = append(prompt.Tokens, backend.Token(i))
		}
		for _, segment := range []backend.Segment{prompt, {Tokens: []backend.Token{7}, Position: 20, Table: table, Sampling: &backend.Sampling{}}} {
			if _, err := b.Step([]backend.Segment{segment}); err != nil {
				t.Fatal(err)
			}
		}
		got, err := b.readLogits(0)
		if err != nil {
			t.Fatal(err)
		}
		logits = append(logits, got)
	}
	if !slices.Equal(logits[0], logits[1]) {
		t.Errorf("the logits are %.3g standard deviations apart", distance(logits[1], logits[0]))
	}
}

func TestAPoolPastWhatTheKernelsCanIndexIsRefused(t *testing.T) {
	s := Settings{BlockTokens: 16, Blocks: 1 << 20, MaxRows: 1, MaxSegments: 1, MaxContext: 1}
	if err := Fits(ptx.NewDevice(ptx.Settings{MemoryBytes: 4 << 40}), llama8B(), s); err == nil || !strings.Contains(err.Error(), "about 16777200 tokens") {
		t.Errorf("the error is %v", err)
	}
}

func TestTooWideAHeadIsRefused(t *testing.T) {
	c := llama8B()
	c.HeadDim = 258
	if err := Fits(ptx.NewDevice(ptx.Settings{}), c, Settings{}); err == nil || !strings.Contains(err.Error(), "up to 256, not 258") {
		t.Errorf("the error is %v", err)
	}
}
