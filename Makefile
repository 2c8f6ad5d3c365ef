# `make test` needs only Go. The other targets install what they need, outside the repository.
TOOLS = $(shell internal/dev/tools/install.sh path)
PYTHON_SOURCES = internal/dev/tools engine/cmd/gpucheck docs/examples

.PHONY: build dist kernels gpu-check bin/gpu-check test race lint e2e e2e-full fit fuzz bench bench-peers bench-engine bench-explain bench-virtual experiments explain-accuracy

build:
	CGO_ENABLED=0 go build -o bin/tmbench ./cmd/tmbench

DIST = dist
dist:
	go run ./internal/dev/dist -out "$(DIST)" -version "$(VERSION)" -targets "$(TARGETS)"

kernels:
	internal/dev/tools/install.sh cuda
	NVCC="$(TOOLS)/cuda/bin/nvcc" internal/dev/tools/kernels.sh

# Copy the program to a machine with a GPU, and run it there. Set GOARCH if that machine differs.
gpu-check: bin/gpu-check

bin/gpu-check:
	CGO_ENABLED=0 GOOS=linux go build -trimpath -o $@ ./engine/cmd/gpucheck

# It is a module of its own, so that avo is no dependency of tmbench.
GENKERNELS = engine/cmd/genkernels
test:
	go test ./...
	go test -C $(GENKERNELS) .

RACE = ./...
# On several processors the detector can crash in a synctest bubble (golang/go#78156).
# It goes by happens-before, so it finds races on one too.
race:
	go test -race -cpu 1 $(RACE)

lint:
	internal/dev/tools/install.sh lint
	go mod tidy -diff
	go vet -tags e2e ./...
	GOOS=windows go vet ./...
	"$(TOOLS)/lint/bin/golangci-lint" run --allow-parallel-runners
	cd $(GENKERNELS) && go vet . && "$(TOOLS)/lint/bin/golangci-lint" run --allow-parallel-runners
	"$(TOOLS)/venv/bin/ruff" check --config internal/dev/tools/ruff.toml $(PYTHON_SOURCES)
	"$(TOOLS)/venv/bin/ruff" format --check --config internal/dev/tools/ruff.toml $(PYTHON_SOURCES)
	"$(TOOLS)/venv/bin/mypy" --strict --config-file internal/dev/tools/mypy.ini $(PYTHON_SOURCES)

# The names of the CUDA back end's tests that need NVIDIA's tools. The rest run in `make test`.
CUDA_E2E = $(shell grep -rlx --include '*_test.go' '//go:build e2e.*' engine/internal/cuda | \
	xargs grep -ho '^func Test[A-Za-z0-9_]*' | sed 's/^func /^/; s/$$/$$/' | paste -sd '|' -)

e2e:
	internal/dev/tools/debian.sh chromium chromium fonts-liberation
	internal/dev/tools/debian.sh slurmctld slurmctld slurmd slurm-client munge
	internal/dev/tools/debian.sh qemu-aarch64 qemu-user
	internal/dev/tools/debian.sh aarch64-linux-gnu-objdump binutils-aarch64-linux-gnu
	internal/dev/tools/debian.sh --unpack "$(TOOLS)/nginx" nginx nginx
	internal/dev/tools/install.sh llama model reference ci cuda vllm
	TMBENCH_TOOLS="$(TOOLS)" go test -tags e2e -count 1 -v -run '$(CUDA_E2E)' ./engine/internal/cuda/...
	TMBENCH_TOOLS="$(TOOLS)" go test -tags e2e -count 1 -v -timeout 2h ./internal/dev/e2e $(E2E_FLAGS)

e2e-full:
	GOOS=darwin GOARCH=arm64 go vet ./...
	internal/dev/tools/debian.sh ip iproute2
	internal/dev/tools/wine.sh "$(TOOLS)/wine"
	internal/dev/tools/install.sh llama-native kubernetes dynamo litellm exporters agents ollama sglang-router
	go test -tags e2e -count 1 -v -run TestFitOnRealGPUs ./engine/calibration
	go test -count 1 -v -timeout 1h $(FIT) -full
	$(MAKE) e2e E2E_FLAGS=-full

# The second is built on what the first writes.
FIT = ./engine/internal/timingfit ./internal/dev/accuracy
fit:
	test -d "$(TMBENCH_TEST_DATA)/gpu" || { echo "set TMBENCH_TEST_DATA to a folder with gpu and models"; exit 2; }
	for package in $(FIT); do go test -count 1 -v -timeout 1h $$package -update || exit; done

# A measurement, like the benchmarks: it prints each miss of a target, and goes on.
explain-accuracy:
	internal/dev/tools/install.sh model vllm
	-go test -count 1 -v -run TestExplainNamesWhatWasPlanted ./internal/dev/apps -seed 5000 -apps 1140
	TMBENCH_TOOLS="$(TOOLS)" go test -tags e2e -count 1 -v -timeout 1h -run 'TestPredictions|TestVLLM/predictions' ./internal/dev/e2e -explain-experiment

FUZZ_TIME = 30s
fuzz:
	@grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=: read -r file func; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$${func#func }$$" -fuzztime $(FUZZ_TIME) || exit; \
	done

bench:
	go run ./internal/dev/bench client

bench-peers:
	go run ./internal/dev/bench peers

bench-engine:
	go run ./internal/dev/bench engine

bench-explain:
	go run ./internal/dev/bench explain

bench-virtual:
	go run ./internal/dev/bench virtual

experiments:
	go run ./internal/dev/experiments $(EXPERIMENTS)
