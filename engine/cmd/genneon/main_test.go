package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCommittedAssemblyIsUpToDate(t *testing.T) {
	for name, want := range generate() {
		got, err := os.ReadFile(filepath.Join("../../internal/kernels", name))
		if err != nil {
			t.Fatal(err)
		}
		if string(got) != want {
			t.Errorf("%s is not what the generator writes: run go generate ./engine/internal/kernels", name)
		}
	}
}
