# `make test` needs only Go. The other targets install what they need, outside the repository.
TOOLS = $(shell ci/tools/install.sh path)

.PHONY: build test race lint e2e e2e-full fuzz bench bench-peers bench-engine

build:
	CGO_ENABLED=0 go build -o bin/tmbench ./cmd/tmbench

test:
	go test ./...

race:
	go test -race ./...

lint:
	ci/tools/install.sh lint
	go mod tidy -diff
	go vet -tags e2e ./...
	GOOS=windows go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	"$(TOOLS)/lint/bin/golangci-lint" run --allow-parallel-runners
	"$(TOOLS)/venv/bin/ruff" check ci/tools
	"$(TOOLS)/venv/bin/ruff" format --check ci/tools
	"$(TOOLS)/venv/bin/mypy" --strict --config-file ci/tools/mypy.ini ci/tools

e2e:
	ci/tools/chromium.sh
	ci/tools/install.sh llama model reference ci
	TMBENCH_TOOLS="$(TOOLS)" go test -tags e2e -count 1 -v -timeout 2h ./ci/e2e $(E2E_FLAGS)

e2e-full:
	$(MAKE) e2e E2E_FLAGS=-full

FUZZ_TIME = 30s
fuzz:
	@grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=: read -r file func; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$${func#func }$$" -fuzztime $(FUZZ_TIME) || exit; \
	done

bench:
	go run ./ci/bench client

bench-peers:
	go run ./ci/bench peers

bench-engine:
	go run ./ci/bench engine
