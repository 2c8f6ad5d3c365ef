package metrics

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxJSONBytes = 64 << 20

// Load returns the results at path: a summary.json, a run folder, or a folder of
// run folders, oldest first.
func Load(path string) ([]*Summary, error) {
	stat, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, cause(err))
	}
	if !stat.IsDir() {
		s, err := readSummary(path)
		return []*Summary{s}, err
	}
	dirs := []string{path}
	if !exists(path, runFile) {
		if dirs, err = runFolders(path); err != nil {
			return nil, err
		}
	}
	results := make([]*Summary, len(dirs))
	for i, dir := range dirs {
		if results[i], err = Summarize(dir); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(results, func(a, b *Summary) int { return a.Started.Compare(b.Started) })
	return results, nil
}

func runFolders(parent string) (dirs []string, err error) {
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", parent, cause(err))
	}
	for _, e := range entries {
		if dir := filepath.Join(parent, e.Name()); exists(dir, runFile) {
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) == 0 {
		return nil, fmt.Errorf("%s is not a run folder: neither it nor a folder in it has a %s", parent, runFile)
	}
	return dirs, nil
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func readSummary(path string) (*Summary, error) {
	s := new(Summary)
	if err := readVersioned(path, s); err != nil {
		return nil, err
	}
	if s.Kind != "run" {
		return nil, fmt.Errorf("%s is not a run's summary; name the run folder or its %s", path, summaryFile)
	}
	return s, nil
}

// readVersioned checks the format version before it trusts any other key.
func readVersioned(path string, v any) error {
	f, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(asUTF8(f), maxJSONBytes+1))
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	if len(data) > maxJSONBytes {
		return fmt.Errorf("%s is over %d MB, too large for a result", path, maxJSONBytes>>20)
	}
	var head struct{ Format int }
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return fmt.Errorf("%s is cut off, or is not a tmbench result: %w", path, err)
	case head.Format < 1:
		return fmt.Errorf("%s is not a tmbench result: it has no format version", path)
	case head.Format > formatVersion:
		return fmt.Errorf("%s has format %d, and this tmbench reads up to %d: upgrade tmbench", path, head.Format, formatVersion)
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// asUTF8 undoes what Windows editors and PowerShell's > do to a file.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
