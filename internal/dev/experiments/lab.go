package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A lab runs tmbench in a scratch folder.
type lab struct {
	program, scratch string
	quick            bool
}

func (l *lab) open(ctx context.Context) (err error) {
	if l.scratch, err = os.MkdirTemp("", "tmbench-experiments"); err != nil {
		return err
	}
	if l.program == "" {
		l.program = filepath.Join(l.scratch, "tmbench")
		build := exec.CommandContext(ctx, "go", "build", "-o", l.program, "./cmd/tmbench")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = build.Run()
	}
	// The datasets and models are then named in a command as they are in the clone.
	for _, folder := range []string{prompts, models} {
		if err == nil {
			err = os.CopyFS(filepath.Join(l.scratch, folder), os.DirFS(folder))
		}
	}
	if err != nil {
		l.close()
		return fmt.Errorf("run this from the root of a clone: %w", err)
	}
	return nil
}

func (l *lab) close() { os.RemoveAll(l.scratch) }

// tmbench runs a command, and reads the JSON that it prints into result.
func (l *lab) tmbench(ctx context.Context, result any, args ...string) error {
	log.Println("tmbench", strings.Join(args, " "))
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, l.program, append(args, "--format", "json")...)
	cmd.Dir, cmd.Stderr = l.scratch, &said
	printed, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &said)
	}
	return json.Unmarshal(printed, result)
}
