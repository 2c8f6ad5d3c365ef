package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// The model that internal/dev/tools/install.sh converts for llama.cpp.
const (
	engineModel  = "HuggingFaceTB/SmolLM2-135M-Instruct"
	parameters   = 134_515_008
	keptInInt8   = 49152*576 + 30*3*64*576 // under int4: the embedding, and each layer's values
	kvTokenBytes = 2 * 2 * 30 * 3 * 64     // bf16 keys and values, by layers, KV heads and width
)

// A weightType is one of the engine's types, and its like in llama.cpp.
type weightType struct {
	name, dtype, llama string
	bytes              int64 // of the engine's weights
}

// Every 32 integers share a scale of two bytes.
var weightTypes = []weightType{
	{"bf16", "", "F16", 2 * parameters},
	{"int8", "int8", "Q8_0", parameters / 32 * 34},
	{"int4", "int4", "Q4_0", keptInInt8/32*34 + (parameters-keptInInt8)/32*18},
}

func (m *match) llamaProgram(name string) string {
	return filepath.Join(m.tools, "llama-native", "bin", name)
}

// writeGGUF quantises the model as llama.cpp does by default.
func (m *match) writeGGUF(ctx context.Context) error {
	m.gguf = filepath.Join(m.tools, "model.gguf")
	if m.weights.dtype == "" {
		return nil
	}
	f16 := m.gguf
	m.gguf = filepath.Join(m.scratch, m.weights.llama+".gguf")
	if said, err := exec.CommandContext(ctx, m.llamaProgram("llama-quantize"), f16, m.gguf, m.weights.llama).CombinedOutput(); err != nil {
		return fmt.Errorf("llama-quantize: %w\n%s", err, said)
	}
	return nil
}

func (m *match) perplexityChunks() int { return 32 / m.shrink }

func (m *match) perplexity(ctx context.Context) error {
	log.Printf("perplexity in %s", m.weights.name)
	text, err := m.writeProse(ctx)
	if err != nil {
		return err
	}
	chunks := strconv.Itoa(m.perplexityChunks())
	ours := exec.CommandContext(ctx, "go", "run", "./engine/cmd/perplexity", "-model", engineModel, "-weight-dtype", m.weights.dtype, "-text", text, "-chunks", chunks)
	theirs := exec.CommandContext(ctx, m.llamaProgram("llama-perplexity"), "--offline", "--log-verbosity", "4", "--model", m.gguf, "--file", text,
		"--chunks", chunks, "--ctx-size", "512", "--threads", strconv.Itoa(m.threads))
	var values pair[float64]
	for side, cmd := range []*exec.Cmd{ours, theirs} {
		cmd.Dir = m.root
		said, err := cmd.CombinedOutput()
		found := regexp.MustCompile(`(?m)(?:^|Final estimate: PPL = )(\d+\.\d+)(?:$| \+/-)`).FindSubmatch(said)
		if err != nil || found == nil {
			return fmt.Errorf("%s gave no perplexity (%w):\n%s", cmd, err, said)
		}
		values[side], _ = strconv.ParseFloat(string(found[1]), 64) // the pattern matched a number
		m.llamaCPU = strings.Trim(regexp.MustCompile(`CPU : .*`).FindString(string(said)), "| ")
	}
	ratio := values[0] / values[1]
	target, met := "at most 1", ratio <= 1
	if m.weights.dtype == "" { // the same weights, so this shows that both score the same tokens
		target, met = "1, within 0.002", ratio > 0.998 && ratio < 1.002
	}
	m.row("Perplexity", fmt.Sprintf("%.2f", values[0]), fmt.Sprintf("%.2f", values[1]), fmt.Sprintf("%.3f", ratio), target, met)
	return nil
}

// writeProse returns a file with the second half of Newton's Opticks, which comes with Go.
// It has no line breaks: where a printer ended a line is no test of a model.
func (m *match) writeProse(ctx context.Context) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return "", err
	}
	book, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	if err != nil {
		return "", err
	}
	words, path := strings.Fields(string(book)), filepath.Join(m.scratch, "prose.txt")
	return path, os.WriteFile(path, []byte(strings.Join(words[len(words)/2:], " ")), 0o600)
}
