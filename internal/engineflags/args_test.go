package engineflags

import (
	"strings"
	"testing"
)

func TestFormatUndoesParse(t *testing.T) {
	for _, args := range []string{
		"",
		"--backend sim --model 'my model' --kv-dtype fp8 --host-cache 200GB --migrate --max-queue 0 --replicas 8 --gpu h200 --host-link 63GB/s",
		"--backend sim --cache-bytes 1234567B --eviction ttl --ttl 1m0s --disk-cache kv --disk-cache-size 3GiB --disaggregate",
	} {
		s, err := Parse(args)
		if got := Format(s); err != nil || got != args {
			t.Errorf("%s came back as %s, %v", args, got, err)
		}
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for args, want := range map[string]string{
		"--backend sim h100": `"h100" is not a flag`, "--gpus 2": "--gpus", "--replicas 0": "--replicas must be above 0", "--model 'a": "quote",
	} {
		if _, err := Parse(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", args, err, want)
		}
	}
}

func TestADraftModelImpliesADraftsLength(t *testing.T) {
	for args, want := range map[string]int{"--draft-model small": 4, "--draft-model small --speculate 2": 2, "": 0} {
		if s, err := Parse(args); err != nil || s.Speculate != want {
			t.Errorf("%q gives --speculate %d, want %d: %v", args, s.Speculate, want, err)
		}
	}
}
