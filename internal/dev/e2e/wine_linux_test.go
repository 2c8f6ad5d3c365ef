//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// windows runs the Windows release under Wine, in the workspace, with a drive C: of its own.
type windows struct {
	workspace
	program, prefix string
}

func (w windows) env() []string {
	// The overrides keep Wine from downloading Mono and Gecko, and from adding to the desktop's menus.
	return slices.Concat(os.Environ(), noKeys, []string{
		"WINEPREFIX=" + w.prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=", "DISPLAY=", "WAYLAND_DISPLAY=",
	})
}

func (w windows) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), tool(w.T, "wine/usr/lib/wine/wine64"), args...)
	cmd.Dir, cmd.Env = w.dir, w.env()
	return cmd
}

// boot makes drive C:, and starts Wine's services, which would otherwise hold the first command's pipes open.
func (w windows) boot() {
	server := func(flag string) error {
		cmd := exec.Command(tool(w.T, "wine/usr/lib/wine/wineserver"), flag)
		cmd.Env = w.env()
		return cmd.Run()
	}
	w.check(server("--persistent"))
	w.Cleanup(func() { _, _ = server("--kill"), server("--wait") }) // only this prefix's
	w.check(w.command("wineboot", "--init").Run())
}

func (w windows) tmbench(args ...string) {
	w.Helper()
	said, err := w.command(append([]string{w.program}, args...)...).CombinedOutput()
	w.Logf("\n%s", said)
	w.check(err)
}

// onDriveC returns this system's path for one on drive C:.
func (w windows) onDriveC(path string) string { return filepath.Join(w.prefix, "drive_c", path) }

func TestWindowsRelease(t *testing.T) {
	onlyInFull(t)
	w := windows{workspace: newWorkspace(t), prefix: t.TempDir()}
	w.program = filepath.Join(w.unpackRelease("windows_amd64"), "tmbench.exe")
	w.boot()
	w.check(os.Symlink(w.program, w.onDriveC("tmbench.exe")))
	run := func(name string, test func(windows)) {
		t.Run(name, func(t *testing.T) { test(windows{newWorkspace(t), w.program, w.prefix}) })
	}
	run("the first command", func(w windows) {
		w.tmbench("run", "--workload", "all")
		saved, _ := filepath.Glob(filepath.Join(w.dir, "*", "*", "chat"))
		if len(saved) != 1 {
			w.Fatalf("the runs are %q", saved)
		}
		w.checkMainJob(filepath.Dir(saved[0]))
	})
	run("a disk cache survives a kill", windows.testDiskCache)
	run("a path in engine-args keeps its backslashes", func(w windows) {
		w.tmbench(slices.Concat([]string{"run", "--engine-args", `--disk-cache C:\caches\kv`}, smallLoad)...)
		_, err := os.Stat(w.onDriveC("caches/kv"))
		w.check(err)
	})
	run("a suite stops its server", func(w windows) {
		address := w.writeSuite("requests: 12")
		w.tmbench("suite", "suite.yaml", "--out", "out")
		if s := summary(w.T, filepath.Join(w.dir, "out", "started", "chat", "one")); s.Requests.OK != 12 {
			w.Errorf("%+v", s.Requests)
		}
		w.awaitListener(address, false)
	})
	run("a killed suite leaves no server", func(w windows) {
		address := w.writeSuite("duration: 5m")
		suite := w.command(w.program, "suite", "suite.yaml", "--out", "out")
		w.check(suite.Start())
		w.awaitListener(address, true)
		w.check(suite.Process.Kill())
		_ = suite.Wait()
		w.awaitListener(address, false)
	})
}

func (w windows) testDiskCache() {
	args := []string{w.program, "serve", "--port", "0", "--disk-cache", `C:\kv`, "--restore", "swap"}
	start := func() diskEngine { return startDiskEngine(w.T, w.command(args...)) }
	e := start()
	want, _ := e.documents(3)
	e.awaitWrites()
	if said, err := w.command(args...).CombinedOutput(); err == nil || !strings.Contains(string(said), "another engine") {
		w.Errorf("a second engine on the same folder: %v\n%s", err, said)
	}
	e.kill()
	if got, cached := start().documents(3); got != want || cached != 3*640 {
		w.Errorf("after a restart, %d tokens are cached, and the replies are\n%swant\n%s", cached, got, want)
	}
}

// writeSuite returns the address of its server, which is a child of the command that the suite starts.
func (w windows) writeSuite(length string) (address string) {
	port := freePort(w.T)
	w.write("suite.yaml", fmt.Sprintf(`%s
trials: 1
targets:
  - {name: started, url: "http://127.0.0.1:%s", start: [cmd, /c, 'C:\tmbench.exe', serve, --port, "%[2]s"]}
workloads:
  - {name: chat, workload: chat}
loads:
  - {name: one, concurrency: 1}
`, length, port))
	return "127.0.0.1:" + port
}

func (w windows) awaitListener(address string, want bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		if listens := err == nil; listens == want {
			return
		}
	}
	w.Fatalf("something listens on %s: %t, want %t", address, !want, want)
}
