//go:build e2e

package e2e

import (
	endian "encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// The emulated processors: Graviton 2's, and one from before the instruction SDOT.
const (
	withDotProd    = "neoverse-n1"
	withoutDotProd = "cortex-a72"
)

// emulatedTests runs those of a package's tests that match a pattern, built for arm64, and returns their log.
func (w workspace) emulatedTests(processor, pkg, pattern string) string {
	w.Helper()
	log, code := w.bash(`GOOS=linux GOARCH=arm64 CGO_ENABLED=0 go test -C .tmbench/ -vet off -count 1 -v -timeout 30m \
		-exec "qemu-aarch64 -cpu $PROCESSOR" -run "$PATTERN" "$PACKAGE"`, "PROCESSOR="+processor, "PACKAGE="+pkg, "PATTERN="+pattern)
	if code != 0 {
		w.Fatalf("%s on %s: exit code %d\n%s", pkg, processor, code, log)
	}
	return log
}

// checkSetsPassed fails unless each test that ran for the portable kernels also passed for each of sets.
func checkSetsPassed(t *testing.T, log string, sets ...string) {
	t.Helper()
	tests := regexp.MustCompile(`--- PASS: (\S+)/portable `).FindAllStringSubmatch(log, -1)
	if len(tests) == 0 {
		t.Fatalf("no test ran for each set of kernels:\n%s", log)
	}
	for _, test := range tests {
		for _, set := range sets {
			if !strings.Contains(log, "--- PASS: "+test[1]+"/"+set+" ") {
				t.Errorf("%s did not run with the %s kernels", test[1], set)
			}
		}
	}
}

func TestARM64Kernels(t *testing.T) {
	w := newWorkspace(t)
	checkSetsPassed(t, w.emulatedTests(withDotProd, "./engine/internal/kernels", "."), "NEON_and_DotProd", "NEON")
	// This processor would stop at an SDOT in the plain set.
	checkSetsPassed(t, w.emulatedTests(withoutDotProd, "./engine/internal/kernels", "Integer|Quantise"), "NEON")
}

func TestARM64AgainstTransformers(t *testing.T) {
	onlyInFull(t)
	log := newWorkspace(t).emulatedTests(withDotProd, "./engine/internal/cpu", "TestAgainstTransformers|TestLogitsAreTheSameBits")
	checkSetsPassed(t, log, "NEON_and_DotProd")
}

// The generator encodes by hand what Go's assembler lacks. A disassembler must read
// each such word as its comment says.
func TestARM64WordsAreWhatTheirCommentsSay(t *testing.T) {
	source := string(contents(t, "../../../engine/internal/kernels/simd_arm64.s"))
	words := regexp.MustCompile(`(?m)^\tWORD \$0x([0-9a-f]{8}) // (.+)$`).FindAllStringSubmatch(source, -1)
	if all := strings.Count(source, "WORD"); len(words) != all || all == 0 {
		t.Fatalf("%d of %d words have a comment", len(words), all)
	}
	var code []byte
	for _, word := range words {
		bits, err := strconv.ParseUint(word[1], 16, 32)
		must(t, err)
		code = endian.LittleEndian.AppendUint32(code, uint32(bits))
	}
	w := newWorkspace(t)
	must(t, os.WriteFile(filepath.Join(w.dir, "code"), code, 0o600))
	w.must(`aarch64-linux-gnu-objdump --disassemble-all --target binary --architecture aarch64 --no-show-raw-insn code >listing`)
	read := regexp.MustCompile(`(?m)^ *[0-9a-f]+:\t(.+)$`).FindAllStringSubmatch(w.read("listing"), -1)
	if len(read) != len(words) {
		t.Fatalf("objdump read %d instructions of %d", len(read), len(words))
	}
	for i, word := range words {
		if got := strings.Join(strings.Fields(read[i][1]), " "); got != word[2] {
			t.Errorf("0x%s is %q, and its comment says %q", word[1], got, word[2])
		}
	}
}

// unpackRelease builds one target's archive, and returns the folder that it holds.
func (w workspace) unpackRelease(target string) string {
	w.Helper()
	w.must(`make -C .tmbench/ dist VERSION=v9.9.9 DIST="$PWD/dist" TARGETS="$TARGET"
		case $TARGET in windows_*) python3 -m zipfile --extract dist/*.zip . ;; *) tar -xzf dist/*.tar.gz ;; esac`, "TARGET="+target)
	return filepath.Join(w.dir, "tmbench_v9.9.9_"+target)
}

// This is the README's first command, with two changes that emulation forces. The engine is
// started apart, since an emulated program cannot start another. And the load is small, since
// its arithmetic is slow.
func TestARM64Release(t *testing.T) {
	onlyInFull(t)
	w := newWorkspace(t)
	program := filepath.Join(w.unpackRelease("linux_arm64_static"), "tmbench")
	url, log := serve(t, "qemu-aarch64", "-cpu", withDotProd, program, "serve")
	if said := string(contents(t, log)); !strings.Contains(said, "the CPU (NEON") {
		t.Errorf("the engine does not use the NEON kernels:\n%s", said)
	}
	w.must(`qemu-aarch64 -cpu "$PROCESSOR" "$PROGRAM" run --workload all --out run --url "$URL" \
		--requests 6 --concurrency 1 --prefixes 1 --prefix-tokens 400 --input-tokens 16 --output-tokens 8`,
		"PROCESSOR="+withDotProd, "PROGRAM="+program, "URL="+url)
	w.checkMainJob(filepath.Join(w.dir, "run"))
}
