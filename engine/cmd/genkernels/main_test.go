package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestCommittedAssemblyIsUpToDate(t *testing.T) {
	fresh := t.TempDir()
	generate := exec.CommandContext(t.Context(), "go", "run", ".", "-pkg", "kernels",
		"-out", filepath.Join(fresh, "simd_amd64.s"), "-stubs", filepath.Join(fresh, "simd_amd64.go"))
	if out, err := generate.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{"simd_amd64.s", "simd_amd64.go"} {
		if !bytes.Equal(code(t, fresh, name), code(t, "../../internal/kernels", name)) {
			t.Errorf("%s is not what the generator writes: run go generate ./engine/internal/kernels", name)
		}
	}
}

// code returns a generated file without its first line, which has the command's paths.
func code(t *testing.T, dir, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := bytes.Cut(text, []byte("\n"))
	return rest
}
