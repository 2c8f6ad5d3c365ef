// Package safetensors reads the weights in a Hugging Face model folder: one
// model.safetensors, or the shards that model.safetensors.index.json lists.
//
// The format has no checksum, so damage shows only where it breaks the structure.
package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const (
	single = "model.safetensors"
	index  = single + ".index.json"
)

// Checkpoint is the open files of a model.
type Checkpoint struct {
	Tensors map[string]Tensor // by name
	files   []*os.File
}

// Open reads the headers of the files in dir. The caller must call Close.
func Open(dir string) (*Checkpoint, error) {
	names, err := fileNames(dir)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Tensors: map[string]Tensor{}}
	for _, name := range names {
		if err := c.add(filepath.Join(dir, name)); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close ends the use of every tensor's Data.
func (c *Checkpoint) Close() {
	for _, f := range c.files {
		f.Close()
	}
}

func fileNames(dir string) ([]string, error) {
	if _, err := os.Stat(filepath.Join(dir, single)); err == nil {
		return []string{single}, nil
	}
	path := filepath.Join(dir, index)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has neither %s nor %s; weights in other formats, such as .bin and .gguf, cannot be read", dir, single, index)
	} else if err != nil {
		return nil, err
	}
	var listing struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &listing); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	names := slices.Compact(slices.Sorted(maps.Values(listing.Files)))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s: weight_map lists no file", path)
	}
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s: shard %q is outside the model's folder", path, name)
		}
	}
	return names, nil
}

func (c *Checkpoint) add(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	c.files = append(c.files, f)
	info, err := f.Stat()
	if err != nil {
		return err
	}
	tensors, err := parse(f, info.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for name, t := range tensors {
		if other, ok := c.Tensors[name]; ok {
			return fmt.Errorf("%s: tensor %q is also in %s", path, name, other.File)
		}
		t.File = path
		c.Tensors[name] = t
	}
	return nil
}
