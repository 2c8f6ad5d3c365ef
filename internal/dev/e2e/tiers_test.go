//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// A diskEngine is a process with a disk cache, which a test can kill.
type diskEngine struct {
	t   *testing.T
	cmd *exec.Cmd
	url string
}

// startOnDisk runs the engine after a line of shell, such as a ulimit.
func startOnDisk(t *testing.T, shell, dir string) diskEngine {
	t.Helper()
	return startDiskEngine(t, exec.Command("sh", "-c", shell+`; exec "$@"`, "sh", binary, "serve", "--backend", "cpu", "--port", "0", "--disk-cache", dir, "--restore", "swap"))
}

func startDiskEngine(t *testing.T, cmd *exec.Cmd) diskEngine {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	e := diskEngine{t: t, cmd: cmd}
	t.Cleanup(e.kill)
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	var ok bool
	e.url, ok = strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("the engine did not start, and said %q", line)
	}
	return e
}

func (e diskEngine) kill() {
	_ = e.cmd.Process.Kill()
	_ = e.cmd.Wait()
}

// document asks about the n-th text, of which 640 tokens can be cached.
func (e diskEngine) document(n int) (text string, cached int, err error) {
	prompt := string(rune('a'+n%26)) + string(rune('a'+n/26)) + strings.Repeat(" word", 645)
	response, err := http.Post(e.url+"/v1/completions", "application/json",
		strings.NewReader(fmt.Sprintf(`{"prompt": %q, "max_tokens": 4, "ignore_eos": true}`, prompt)))
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	var reply struct {
		Choices []struct{ Text string }
		Usage   struct {
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || len(reply.Choices) == 0 {
		return "", 0, fmt.Errorf("%s: %w", response.Status, err)
	}
	return reply.Choices[0].Text, reply.Usage.Details.Cached, nil
}

// documents asks about the first n, and returns the replies and the cached tokens.
func (e diskEngine) documents(n int) (texts string, cached int) {
	e.t.Helper()
	for i := range n {
		text, hit, err := e.document(i)
		if err != nil {
			e.t.Fatal(err)
		}
		texts, cached = texts+text+"\n", cached+hit
	}
	return texts, cached
}

func (e diskEngine) awaitWrites() {
	e.t.Helper()
	none := regexp.MustCompile(`(?m)^tmbench:disk_cache_unwritten_blocks.* 0$`)
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(e.url + "/metrics"); err == nil {
			page, _ := io.ReadAll(response.Body)
			response.Body.Close()
			if none.Match(page) {
				return
			}
		}
	}
	e.t.Fatal("blocks stay unwritten")
}

func TestTheDiskCacheSurvivesAKill(t *testing.T) {
	dir := t.TempDir()
	e := startOnDisk(t, ":", dir)
	want, _ := e.documents(3)
	e.awaitWrites()
	if _, stderr, code := tmbench(t, "serve", "--port", "0", "--disk-cache", dir); code != 2 || !strings.Contains(stderr, "another engine") {
		t.Errorf("a second engine on the folder exited with %d: %s", code, stderr)
	}
	e.kill()
	if got, cached := startOnDisk(t, ":", dir).documents(3); got != want || cached != 3*640 {
		t.Errorf("%d tokens were cached, and the replies are\n%swant %d and\n%s", cached, got, 3*640, want)
	}
}

func TestKillsInTheMidstOfWritingChangeNoReply(t *testing.T) {
	rounds := 4
	if *full {
		rounds = 40
	}
	dir := t.TempDir()
	for round := range rounds {
		e, ended := startOnDisk(t, ":", dir), make(chan struct{})
		go func() {
			defer close(ended)
			_, _, _ = e.document(round) // it may or may not be answered
		}()
		time.Sleep(time.Duration(20+round*37%200) * time.Millisecond)
		e.kill()
		<-ended
	}
	want, _ := startOnDisk(t, ":", t.TempDir()).documents(rounds)
	got, cached := startOnDisk(t, ":", dir).documents(rounds)
	t.Logf("%d of %d tokens had reached the disk", cached, rounds*640)
	if got != want {
		t.Errorf("the replies are\n%swant\n%s", got, want)
	}
}

// A limit on a file's size fails writes as a full disk does, and needs no privilege.
func TestAFullDiskOnlyStopsTheCacheGrowing(t *testing.T) {
	dir := t.TempDir()
	e := startOnDisk(t, "ulimit -f 400", dir)
	want, _ := e.documents(3)
	e.awaitWrites()
	e.kill()
	e = startOnDisk(t, "ulimit -f 400", dir)
	text, cached, err := e.document(2)
	if err != nil || !strings.HasSuffix(want, text+"\n") || cached == 0 {
		t.Errorf("the latest document gave %q with %d tokens cached, and %v", text, cached, err)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.kv"))
	if info, err := os.Stat(files[0]); err != nil || info.Size() > 400<<10 {
		t.Errorf("the limit did not hold: %v, %v", info, err)
	}
}

func TestARunReportsAWarmRestartByTier(t *testing.T) {
	args := []string{
		"--workload", "longdoc", "--prefix-tokens", "600", "--requests", "8", "--salt", "same",
		"--engine-args", "--backend cpu --restore swap --disk-cache " + t.TempDir(),
	}
	cold, warm := summary(t, run(t, args...)).Server, summary(t, run(t, args...)).Server
	if cold.HitRateByTier["disk"] != 0 || warm.HitRateByTier["disk"] < 0.1 || *warm.HitRate < 0.95 || warm.AMAT == nil || warm.RestoreSeconds["disk"] <= 0 {
		t.Errorf("cold: %v; warm: %v, restored in %v", cold.HitRateByTier, warm.HitRateByTier, warm.RestoreSeconds)
	}
}
