package shellwords

import (
	"slices"
	"testing"

	"github.com/kballard/go-shellquote"
)

func TestWindowsKeepsBackslashes(t *testing.T) {
	got, err := splitWindows(`--disk-cache C:\cache\kv --model "\\host\my models\" 'D:\a b'`)
	if want := []string{"--disk-cache", `C:\cache\kv`, "--model", `\\host\my models\`, `D:\a b`}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestALineJoinedOnWindowsSplitsAlikeEverywhere(t *testing.T) {
	words := []string{"--model", `C:\it's here\`, "", `"quoted"`, "~", "uniform(1,2)"}
	line := joinWindows(words)
	for system, split := range map[string]func(string) ([]string, error){"Windows": splitWindows, "POSIX": shellquote.Split} {
		if got, err := split(line); err != nil || !slices.Equal(got, words) {
			t.Errorf("%s reads %s as %q, %v", system, line, got, err)
		}
	}
}
