package exit

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// OnSignal returns a context that ends at the first SIGINT or SIGTERM, with an
// Error of code 130 or 143 as its cause. A second signal exits at once.
func OnSignal(parent context.Context) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for s := range signals {
			cause := Errorf(Interrupted, "interrupted")
			if s == syscall.SIGTERM {
				cause = Errorf(Terminated, "terminated")
			}
			if ctx.Err() != nil {
				os.Exit(Code(cause))
			}
			cancel(cause)
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
	}
}
