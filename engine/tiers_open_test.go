package engine

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tmbench/tmbench/engine/internal/tiers"
)

func TestADiskThatHangsAtTheStartIsReportedAndCanBeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var log strings.Builder
		_, err := awaitDisk(ctx, &log, func() (*tiers.Tiers, error) {
			<-t.Context().Done()
			return nil, errors.New("too late")
		})
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(log.String(), "has not opened") {
			t.Errorf("got error %v after %q", err, &log)
		}
	})
}
