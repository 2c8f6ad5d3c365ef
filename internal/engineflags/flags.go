// Package engineflags is the flags of tmbench serve that describe an engine. It turns them into
// engine.Settings and back, for serve itself and for whatever takes or gives --engine-args.
package engineflags

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/sizing"
	"github.com/tmbench/tmbench/engine/timing"
)

// Sim is the name of the simulated back end.
const Sim = "sim"

// Register binds a flag to each of the settings. It calls section with each part of the help.
func Register(s *engine.Settings, section func(title string, register func(*pflag.FlagSet))) {
	section("Model", func(set *pflag.FlagSet) {
		set.StringVar(&s.Model, "model", s.Model, "`MODEL` to serve: builtin (small, with random weights), a folder, or a Hugging Face id; with --backend sim, also a config.json or a model name that tmbench kv knows")
		set.StringVar(&s.LoadFormat, "load-format", s.LoadFormat, "`FORMAT` of the weights: auto, safetensors, or dummy for random weights")
		set.StringVar(&s.Backend, "backend", s.Backend, "`NAME` of the back end: cuda, cpu, auto (cuda if a GPU works), or sim, which simulates a GPU's timing without running the model")
		set.StringVar(&s.WeightDtype, "weight-dtype", "", "quantise the weights to `TYPE` as they load: int8 or int4, on the CPU; with --backend sim, also fp8 and others (default: the checkpoint's)")
		set.IntVar(&s.Context, "context", 0, "context window: the most `TOKENS` in a prompt plus its reply (default: depends on the model)")
		set.IntVar(&s.Threads, "threads", s.Threads, "run the CPU back end on `N` threads")
	})
	section("KV cache", func(set *pflag.FlagSet) {
		set.IntVar(&s.CacheTokens, "cache-tokens", 0, "KV cache capacity in `TOKENS` (default: the GPU's free memory, or up to 4 GiB on the CPU)")
		set.Var(size(&s.CacheBytes), "cache-bytes", "KV cache capacity in bytes, such as 512MB, instead of --cache-tokens")
		set.IntVar(&s.BlockTokens, "block-tokens", s.BlockTokens, "`TOKENS` in each KV cache block; only whole blocks are reused")
		set.StringVar(&s.KVDtype, "kv-dtype", "auto", "data `TYPE` of the KV cache: bf16 (auto and fp16 mean the same), fp8, or fp4 (not on CUDA)")
		set.StringVar(&s.KVScales, "kv-scales", "", "with fp8 or fp4, keep one scale for each `UNIT`: tensor or head (default head)")
		set.BoolVar(&s.NoPrefixCache, "no-prefix-cache", false, "compute every prompt in full, with prefix caching off")
		set.StringVar(&s.Eviction, "eviction", s.Eviction, "eviction `POLICY`: lru, ttl, or survival, which keeps the sessions that are likeliest to return and needs the X-Session-Id header")
		set.DurationVar(&s.TTL, "ttl", 0, "evict a block that has been idle for `TIME`; implies --eviction ttl (default 5m under that policy)")
	})
	section("KV offloading", func(set *pflag.FlagSet) {
		set.Var(size(&s.HostCache), "host-cache", "offload the blocks that the GPU evicts to this much host memory, such as 40GB")
		set.StringVar(&s.DiskCache, "disk-cache", "", "offload blocks to files in `DIR`, which survive a restart")
		set.Var(size(&s.DiskCacheSize), "disk-cache-size", "size limit of --disk-cache (default 10GB)")
		set.StringVar(&s.Restore, "restore", "", "`MODE` on a GPU cache miss: load the KV from a slower tier (swap), compute it again (recompute), or pick the faster (auto, the default)")
		set.BoolVar(&s.Migrate, "migrate", false, "offload a session's blocks while it is idle, and load them back just before its next turn is due; needs the X-Session-Id header")
	})
	section("Batching", func(set *pflag.FlagSet) {
		set.IntVar(&s.MaxBatch, "max-batch", s.MaxBatch, "run at most `N` requests at once; the rest wait in the queue (like vLLM's --max-num-seqs)")
		set.IntVar(&s.MaxQueue, "max-queue", s.MaxQueue, "queue at most `N` requests beyond --max-batch; the rest get HTTP 429")
		set.IntVar(&s.PrefillChunk, "prefill-chunk", 0, "chunked prefill: the most prompt `TOKENS` in one step (default: 2048 on a GPU, 256 on the CPU)")
	})
	section("Speculative decoding", func(set *pflag.FlagSet) {
		set.IntVar(&s.Speculate, "speculate", 0, "draft up to this many `TOKENS` per step: from the request's earlier text, by --draft-model, or with --backend sim by --spec-method")
		set.IntVar(&s.SpeculateNgram, "speculate-ngram", 0, "draft only if at least this many `TOKENS` match earlier text (default 2)")
		set.BoolVar(&s.SpeculateAlways, "speculate-always", false, "draft in full wherever possible, even when that is not expected to be faster")
		set.StringVar(&s.SpecMethod, "spec-method", "", "with --backend sim, the `DRAFTER` to simulate: draft_model, eagle or mtp")
		set.StringVar(&s.DraftModel, "draft-model", "", "smaller `MODEL` with the same tokenizer that drafts, given as --model is; runs on the CPU or under --backend sim, and implies --speculate 4")
		set.StringVar(&s.DraftWeightDtype, "draft-weight-dtype", "", "quantise the draft model's weights at load to `TYPE`: int8 or int4 (default: the checkpoint's)")
		set.Float64Var(&s.AcceptanceRate, "acceptance-rate", 0, "with --backend sim, the `CHANCE` that a drafted token is accepted if those before it were, such as 0.7")
		set.Float64Var(&s.AcceptanceLength, "acceptance-length", 0, "instead of --acceptance-rate, the mean `TOKENS` that a step makes for a request, as a run or vLLM reports it")
	})
	section("Replicas and disaggregation", func(set *pflag.FlagSet) {
		set.IntVar(&s.Replicas, "replicas", 1, "run `N` engines behind one router, each a process with its own cache")
		set.StringVar(&s.Router, "router", "", "routing `POLICY` among replicas: round-robin, session or cache-aware (default cache-aware)")
		set.BoolVar(&s.Disaggregate, "disaggregate", false, "run prefill in a second process, which transfers the KV blocks to this one for decoding")
	})
	section("Autoscaling, in virtual time", func(set *pflag.FlagSet) {
		set.IntVar(&s.MaxReplicas, "max-replicas", 0, "start with --replicas, and follow the load with up to `N`")
		set.IntVar(&s.MinReplicas, "min-replicas", 0, "keep at least `N` replicas (default 1)")
		set.Float64Var(&s.ScaleTarget, "scale-target", 0, "aim for `N` requests in flight on each replica, running or queued")
		set.DurationVar(&s.ReplicaStart, "replica-start", 0, "`TIME` from asking for a replica until it takes requests, with a cold cache")
		set.DurationVar(&s.ScaleDownDelay, "scale-down-delay", 0, "drain a replica once fewer have been enough for `TIME` (default 5m)")
	})
	section("Simulated hardware, with --backend sim", func(set *pflag.FlagSet) {
		set.StringVar(&s.GPU, "gpu", "", "`GPU` to simulate: "+strings.Join(sizing.GPUs(), ", ")+" (default h100)")
		set.IntVar(&s.TensorParallel, "tensor-parallel", 0, "split the model across `N` GPUs (default 1)")
		set.IntVar(&s.PipelineParallel, "pipeline-parallel", 0, "split the layers into `N` stages, each on --tensor-parallel GPUs of its own (default 1)")
		set.IntVar(&s.DataParallel, "data-parallel", 0, "run attention on `N` ranks, each with its own requests, cache and --tensor-parallel GPUs, that share the experts of an MoE model (default 1)")
		set.BoolVar(&s.EnableExpertParallel, "enable-expert-parallel", false, "give each GPU whole experts, instead of a slice of every expert")
		set.StringVar(&s.ServerKind, "server-kind", "", "`SERVER` whose timing and order of steps to simulate: "+strings.Join(timing.Servers(), ", ")+" (default vllm)")
		set.Var(&s.Calibration, "calibration", "keep time by the costs that --calibrate fitted to a real server, and not by --gpu and --model")
		set.Var(rate(&s.HostLink), "host-link", "bandwidth between the GPUs and host memory, such as 63GB/s (default: the GPUs' PCIe links)")
		set.Var(rate(&s.StorageLink), "storage-link", "bandwidth of --disk-cache (default 7GB/s)")
		set.Var(rate(&s.TransferLink), "transfer-link", "bandwidth between the prefill and decode processes (default: 400Gb/s per GPU)")
		set.BoolVar(&s.DualPath, "dual-path", false, "with --disaggregate, read --disk-cache over the storage links of both prefill and decode")
	})
}

// Resolve checks the parsed flags for what the engine cannot, and fills in the settings that follow from others.
func Resolve(set *pflag.FlagSet, s *engine.Settings) error {
	if set.Changed("ttl") && s.TTL <= 0 {
		return fmt.Errorf("--ttl must be above 0, not %v", s.TTL)
	}
	if set.Changed("scale-down-delay") && s.ScaleDownDelay == 0 {
		return errors.New("--scale-down-delay must be above 0; give 1s to scale down at the next decision")
	}
	if s.TTL > 0 && !set.Changed("eviction") {
		s.Eviction = eviction.TTL
	}
	if s.DraftModel != "" && !set.Changed("speculate") {
		s.Speculate = engine.DefaultSpeculate
	}
	return refuseIgnored(set, *s)
}

// refuseIgnored refuses what the engine cannot tell from a flag that was left out.
// An empty value most likely comes from a variable that is not set.
func refuseIgnored(set *pflag.FlagSet, s engine.Settings) error {
	given := func(name, value string) bool { return set.Changed(name) && set.Lookup(name).Value.String() == value }
	for _, name := range []string{"kv-dtype", "kv-scales", "disk-cache", "restore", "router", "gpu", "weight-dtype", "spec-method", "draft-model", "draft-weight-dtype"} {
		if given(name, "") {
			return fmt.Errorf("--%s is empty; give it a value, or leave the flag out", name)
		}
	}
	for _, name := range []string{"context", "cache-tokens", "prefill-chunk", "speculate-ngram", "replicas", "tensor-parallel", "pipeline-parallel", "data-parallel", "min-replicas", "max-replicas"} {
		if given(name, "0") {
			return fmt.Errorf("--%s must be above 0; leave the flag out for its default", name)
		}
	}
	for _, name := range []string{"threads", "load-format"} {
		if set.Changed(name) && s.Backend == Sim {
			return fmt.Errorf("--%s has no effect under --backend sim, which loads and runs no weights; leave it out", name)
		}
	}
	return nil
}
