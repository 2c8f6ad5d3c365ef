//go:build e2e

package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// mainJob is the README's first command, run by an installed program outside the checkout.
func (w workspace) mainJob(program string) {
	w.Helper()
	out := filepath.Join(w.TempDir(), "run")
	w.must(`"$PROGRAM" run --workload all --out "$OUT" ${SHORT:+--requests 40}`, "PROGRAM="+program, "OUT="+out, "SHORT="+map[bool]string{false: "yes"}[*full])
	w.checkMainJob(out)
}

// checkMainJob checks the folder that the README's first command saves.
func (w workspace) checkMainJob(out string) {
	w.Helper()
	for _, workload := range []string{"chat", "agent", "longdoc"} {
		if s := summary(w.T, filepath.Join(out, workload)); s.Requests.OK == 0 || s.Requests.OK != s.Requests.Total || *s.Cache.HitRate < 0.5 {
			w.Errorf("%s: %+v, with a hit rate of %v", workload, s.Requests, *s.Cache.HitRate)
		}
	}
}

func TestInstallFromArchive(t *testing.T) {
	w, native := newWorkspace(t), "linux_"+runtime.GOARCH
	targets, archives := native+","+native+"_static", 2
	if *full {
		targets, archives = "", 7
	}
	w.must(`make -C .tmbench/ dist VERSION=v9.9.9 DIST="$PWD/dist" TARGETS="$TARGETS"; cd dist; sha256sum --check --strict SHA256SUMS`, "TARGETS="+targets)
	if sums := w.read("dist/SHA256SUMS"); strings.Count(sums, "\n") != archives {
		t.Errorf("want %d archives:\n%s", archives, sums)
	}
	for name, dynamic := range map[string]bool{native: true, native + "_static": false} {
		folder := "tmbench_v9.9.9_" + name
		w.must(`tar -xzf "dist/$FOLDER.tar.gz"; cd "$FOLDER"; test "$(./tmbench --version)" = "tmbench version $(<VERSION)"
			test -x ci/slurm/tmbench.sh; source completions/tmbench.bash; complete -p tmbench`, "FOLDER="+folder)
		for _, of := range []string{"go/LICENSE", "echarts/LICENSE", "github.com/spf13/cobra/LICENSE.txt", "gonum.org/v1/gonum/LICENSE"} {
			if len(w.read(filepath.Join(folder, "licenses", of))) < 500 {
				t.Errorf("%s is no licence", of)
			}
		}
		program := filepath.Join(w.dir, folder, "tmbench")
		linked, err := elf.Open(program)
		w.check(err)
		if libraries, _ := linked.ImportedLibraries(); len(libraries) > 0 != dynamic {
			t.Errorf("%s needs the libraries %q", name, libraries)
		}
		linked.Close()
		w.mainJob(program)
	}
}

func TestInstallFromGit(t *testing.T) {
	w := newWorkspace(t)
	// The repository is made of the working tree, so that this tests what is about to be committed.
	w.must(`git init --quiet origin
		git -C .tmbench/ ls-files -z --cached --others --exclude-standard | tar -C .tmbench/ --null --ignore-failed-read -T - -c | tar -C origin -x
		git -C origin add --all
		git -C origin -c user.name=test -c user.email=test@example.invalid commit --quiet --message snapshot
		git clone --quiet "file://$PWD/origin" clone
		GOBIN="$PWD/bin" CGO_ENABLED=0 go install -C clone -trimpath ./cmd/tmbench`)
	w.check(os.RemoveAll(filepath.Join(w.dir, "clone")))
	w.mainJob(filepath.Join(w.dir, "bin", "tmbench"))
}
