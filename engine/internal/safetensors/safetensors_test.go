package safetensors

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func file(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var (
	first = file(`{"__metadata__":{"format":"pt"},"b":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]},
		"a":{"dtype":"F32","shape":[],"data_offsets":[4,8]}}  `, "bbbbaaaa")
	second = file(`{"c":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}}`, "cc")

	damaged = map[string]string{
		"only 3 bytes":               "abc",
		"Git LFS pointer":            "version 1\noid sha256:0\n",
		"not a safetensors file":     "<!doctype html>",
		"its header alone":           first[:20],
		`"a": the file is cut short`: first[:len(first)-1],
		"1 bytes follow":             first + "x",
		"not a JSON object":          file(`[]`, ""),
		"is not a range":             file(`{"a":{"dtype":"F16","shape":[1],"data_offsets":[2,0]}}`, "aa"),
		"negative size":              file(`{"a":{"dtype":"F16","shape":[-1,-1],"data_offsets":[0,2]}}`, "aa"),
		"does not take its 0 bytes":  file(`{"a":{"dtype":"F16","shape":[65536,65536,65536,65536],"data_offsets":[0,0]}}`, ""),
		`"b" starts at byte`: file(`{"a":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},
			"b":{"dtype":"F16","shape":[1],"data_offsets":[0,2]}}`, "aa"),
	}
)

func TestOpenJoinsShards(t *testing.T) {
	c, err := Open(folder(t, map[string]string{index: `{"weight_map":{"a":"1","b":"1","c":"2"}}`, "1": first, "2": second}))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for name, want := range map[string]string{"a": "aaaa", "b": "bbbb", "c": "cc"} {
		if got, err := io.ReadAll(c.Tensors[name].Data()); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
}

func TestOpenNamesTheFileAndTheDamage(t *testing.T) {
	check := func(files map[string]string, name, reason string) {
		t.Helper()
		if _, err := Open(folder(t, files)); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %s and %q", err, name, reason)
		}
	}
	for reason, content := range damaged {
		check(map[string]string{single: content}, single, reason)
	}
	check(map[string]string{"pytorch_model.bin": ""}, single, "other formats")
	check(map[string]string{index: `{`}, index, "JSON")
	check(map[string]string{index: `{}`}, index, "lists no file")
	check(map[string]string{index: `{"weight_map":{"a":"../shard"}}`}, index, "outside")
	check(map[string]string{index: `{"weight_map":{"a":"absent"}}`}, "absent", "open")
	check(map[string]string{index: `{"weight_map":{"a":"one","c":"two"}}`, "one": second, "two": second}, "two", "is also in")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(first))
	for _, content := range damaged {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _ := parse(bytes.NewReader(data), int64(len(data)))
		for name, tensor := range tensors {
			if n, err := io.Copy(io.Discard, tensor.Data()); err != nil || n != tensor.size {
				t.Errorf("%q gave %d of %d bytes, %v", name, n, tensor.size, err)
			}
		}
	})
}
