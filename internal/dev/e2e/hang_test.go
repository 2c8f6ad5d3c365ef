//go:build e2e && unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// freeze stops a child, and sees to it that a test that fails does not leave it so.
func (c cluster) freeze(name string) {
	pids, _ := c.children(name)
	c.signal(name, syscall.SIGSTOP)
	c.t.Cleanup(func() {
		if c.t.Failed() {
			_ = syscall.Kill(pids[0], syscall.SIGCONT)
		}
	})
}

func (c cluster) complete(prompt string) string {
	return c.rest(c.open(http.MethodPost, "/v1/completions", fmt.Sprintf(`{"prompt": %q, "max_tokens": 2}`, prompt)))
}

func (c cluster) leavesNoChild() {
	c.t.Helper()
	_, addresses := c.children("")
	for _, address := range addresses { // the port of a stopped process still accepts
		c.until("the end of "+address, func() bool { return refuses(address) })
	}
}

// One replica hangs, and the prefill process of the other, so that both waits pass at once.
func TestClusterOutlivesHungProcesses(t *testing.T) {
	c := startCluster(t, "--backend sim --replicas 2 --disaggregate --router round-robin")
	c.untilLogged("replica 1: prefill has pid")
	doomed := c.stream("a", endless)
	c.freeze("replica 0")
	c.freeze("replica 1: prefill")
	mentions(t, c.rest(c.open(http.MethodGet, "/v1/models", "")), `"owned_by":"tmbench"`)
	answers := make(chan string)
	for range 2 { // one for each replica
		go func() { answers <- c.complete("some words to prefill") }()
	}
	for range 2 {
		mentions(t, <-answers, `"completion_tokens":2`)
	}
	mentions(t, c.rest(doomed), "replica 0 stopped before it had answered: it has answered no health check")
	c.untilLogged("warning: replica 0 hangs")
	c.untilLogged("warning: replica 1: prefill hangs")
	c.untilMetric(`tmbench:router_replica_up\S*replica="0"\} 0`)
	c.untilMetric(`tmbench:router_retried_requests_total\S*replica="0"\} 1`)
	c.untilMetric(`tmbench:prefill_up\{replica="1"\} 0`)
	mentions(t, c.rest(c.open(http.MethodPost, "/reset_prefix_cache", "")), `"success":false`)

	c.signal("replica 0", syscall.SIGCONT)
	c.signal("replica 1: prefill", syscall.SIGCONT)
	c.untilLogged("warning: replica 0 answers again")
	c.untilLogged("warning: replica 1: prefill answers again")
	for range 2 {
		mentions(t, c.complete("other words to prefill"), `"completion_tokens":2`)
	}
	c.untilMetric(`tmbench:router_requests_total\S*replica="0"\} 3`)
	c.untilMetric(`tmbench:kv_transfer_blocks_total\{to="decode",replica="1"\} 1`)
	if log := string(contents(t, c.log)); strings.Contains(log, "replica 0: prefill hangs") {
		t.Errorf("a process that was stopped itself blames another:\n%s", log)
	}

	c.freeze("replica 0")
	c.freeze("replica 1: prefill")
	must(t, c.Process.Signal(syscall.SIGTERM))
	must(t, c.Wait())
	c.leavesNoChild()
}

func TestClusterLeavesNoStoppedChildWhenKilled(t *testing.T) {
	c := startCluster(t, "--backend sim --replicas 2")
	c.freeze("replica 0")
	must(t, c.Process.Kill())
	c.leavesNoChild()
}

// Each prompt is one step of the real model, on a machine that has more threads than cores.
func TestClusterTakesNoBusyProcessForHung(t *testing.T) {
	if !*full {
		t.Skip("make e2e-full runs this, which prefills two long prompts on a real model")
	}
	c := startCluster(t, "--backend cpu --replicas 2 --disaggregate --router round-robin --threads 32 --prefill-chunk 8192 --cache-tokens 8192 --model "+servedModel)
	answers := make(chan string)
	for range 2 {
		go func() { answers <- c.complete(strings.Repeat(" word", 4000)) }()
	}
	for range 2 {
		mentions(t, <-answers, `"prompt_tokens":4000`)
	}
	if log := string(contents(t, c.log)); strings.Contains(log, "hangs") {
		t.Error(log)
	}
}
