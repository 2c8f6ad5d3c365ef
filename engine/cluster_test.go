package engine

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestForClusterSettlesTheBackEndOrRefuses(t *testing.T) {
	for _, c := range []struct {
		cluster Cluster
		backend string
		gpus    int
		want    string
	}{
		{Cluster{Replicas: 2}, "auto", 0, "cpu"},
		{Cluster{Replicas: 2}, "auto", 2, "cuda"},
		{Cluster{Replicas: 2}, "sim", 1, "sim"},
		{Cluster{Disaggregate: true}, "auto", 2, "cpu"},
		{Cluster{Replicas: 2}, "auto", 1, "--replicas 2 needs a GPU for each, and this machine shows 1"},
		{Cluster{Replicas: 2}, "cuda", 0, "--backend cuda: no GPU"},
		{Cluster{Disaggregate: true}, "cuda", 2, "--disaggregate cannot transfer KV blocks between real GPUs"},
		{Cluster{Replicas: 65}, "cpu", 0, "--replicas must be from 1 to 64"},
		{Cluster{Replicas: 1, Router: "session"}, "cpu", 0, "--router has nothing to choose from"},
		{Cluster{Replicas: 2, Router: "random"}, "cpu", 0, "--router must be round-robin, session or cache-aware"},
	} {
		s := DefaultSettings()
		s.Cluster, s.Backend = c.cluster, c.backend
		s, err := s.forCluster(func() (int, error) {
			if c.gpus == 0 {
				return 0, errors.New("no GPU")
			}
			return c.gpus, nil
		})
		got := s.Backend
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestReplicasWithFP4PassOverTheGPUs(t *testing.T) {
	s := DefaultSettings()
	s.Replicas, s.KVDtype = 2, "fp4"
	if s, err := s.forCluster(func() (int, error) { return 2, nil }); err != nil || s.Backend != "cpu" {
		t.Errorf("got %q and %v", s.Backend, err)
	}
}

func TestReplicasOfAModelWithoutCUDAKernelsPassOverTheGPUs(t *testing.T) {
	for folder, want := range map[string]string{"llama3": "cuda", "mixtral-window": "cpu", "deepseek-v2-lite": "cpu"} {
		s := DefaultSettings()
		s.Replicas, s.Model = 2, "internal/cpu/testdata/"+folder
		settled, err := s.forCluster(func() (int, error) {
			return s.usableGPUs(t.Context(), io.Discard, func() (int, error) { return 2, nil })
		})
		if err != nil || settled.Backend != want {
			t.Errorf("%s: got %q and %v", folder, settled.Backend, err)
		}
	}
}

func TestProcessesMustFitTheMemoryTogether(t *testing.T) {
	s := Settings{Cluster: Cluster{Replicas: 3, Disaggregate: true}, Tiers: Tiers{HostCache: 10}}
	const need = 6*(100+50) + 3*10
	if err := s.fitProcesses(100, 50, need); err != nil {
		t.Error(err)
	}
	if s.fitProcesses(100, 50, need-1) == nil {
		t.Error("a byte too few was enough")
	}
}
