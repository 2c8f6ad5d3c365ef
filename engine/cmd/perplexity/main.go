// Command perplexity prints a model's perplexity on a text, on the CPU back end, to show
// what quantised weights cost it.
//
// It scores the tokens that llama.cpp's llama-perplexity does, so that the two can be
// compared: the text is cut into chunks from its start, each is computed on its own, and
// the predictions made in a chunk's second half count.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
	"github.com/tmbench/tmbench/internal/hf"
)

const chunkTokens, blockTokens = 512, 16

func main() {
	name := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a folder or a hub id")
	dtype := flag.String("weight-dtype", "", "int8 or int4 (default: the checkpoint's)")
	text := flag.String("text", "", "a file of prose")
	chunks := flag.Int("chunks", 16, fmt.Sprintf("chunks of %d tokens", chunkTokens))
	flag.Parse()
	perplexity, err := run(context.Background(), *name, *dtype, *text, *chunks)
	if err != nil {
		fmt.Fprintln(os.Stderr, "perplexity:", err)
		os.Exit(2)
	}
	fmt.Printf("%.4f\n", perplexity)
}

func run(ctx context.Context, name, dtype, path string, chunks int) (float64, error) {
	precision, known := model.Precisions[dtype]
	if !known {
		return 0, fmt.Errorf("-weight-dtype must be int8 or int4, not %q", dtype)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("-text: %w", err)
	}
	dir, err := hf.ModelFolder(ctx, name, true, os.Stderr)
	if err != nil {
		return 0, err
	}
	own, err := hf.LoadTokenizer(dir)
	if err != nil {
		return 0, err
	}
	tokens := tokenizer.Pretrained(own).Completion(string(text))
	if chunks < 1 || chunks > len(tokens)/chunkTokens {
		return 0, fmt.Errorf("-chunks must be from 1 to the %d that %s has, not %d", len(tokens)/chunkTokens, path, chunks)
	}
	m, err := model.LoadAs(dir, false, precision)
	if err != nil {
		return 0, err
	}
	return measure(m, tokens[:chunks*chunkTokens])
}

func measure(m *model.Model, tokens []backend.Token) (float64, error) {
	pool := backend.Pool{Blocks: chunkTokens / blockTokens, BlockTokens: blockTokens}
	b, err := cpu.New(m, cpu.Settings{Pool: pool, Threads: runtime.GOMAXPROCS(0), Kernels: kernels.Available()[0]})
	if err != nil {
		return 0, err
	}
	defer b.Close()
	table := make([]backend.Block, pool.Blocks)
	for i := range table {
		table[i] = backend.Block(i)
	}
	var total, scored float64
	for chunk := range slices.Chunk(tokens, chunkTokens) {
		const half = chunkTokens / 2
		// A segment gives the logits after its last token, so each that is scored is one.
		batch := []backend.Segment{{Tokens: chunk[:half], Table: table}}
		for i := half; i < chunkTokens-1; i++ {
			batch = append(batch, backend.Segment{Tokens: chunk[i : i+1], Position: i, Table: table, Sampling: &backend.Sampling{}})
		}
		if _, err := b.Step(batch); err != nil {
			return 0, err
		}
		for i, next := range chunk[half+1:] {
			total += surprise(b.Logits(i), next)
			scored++
		}
	}
	return math.Exp(total / scored), nil
}

// surprise returns minus the logarithm of a token's chance.
func surprise(logits []float32, token backend.Token) float64 {
	largest, sum := slices.Max(logits), 0.0
	for _, l := range logits {
		sum += math.Exp(float64(l - largest))
	}
	return math.Log(sum) - float64(logits[token]-largest)
}
