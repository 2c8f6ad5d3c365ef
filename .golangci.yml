version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # Imports go one way, and each rule lists what its packages may import of this module:
    #   units, spec, hf, metrics/result -> datasets -> workloads -> loadgen/pacing -> metrics
    #   -> ci, loadgen -> runner, cachesim, kvcalc -> reporters -> exit, bundled, progress and the like -> cmd
    # The engine stands apart. Tests may import any package.
    depguard:
      rules:
        engine:
          list-mode: lax
          files:
            - "${base-path}/engine/**"
            - "!$test"
          deny: &therest [{pkg: github.com/tmbench/tmbench/, desc: imports go one way}]
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/inprocess
            - github.com/tmbench/tmbench/engine
        base:
          list-mode: lax
          files:
            - "${base-path}/internal/estimate/**"
            - "${base-path}/internal/inprocess/**"
            - "${base-path}/internal/fingerprint/**"
            - "${base-path}/internal/hf/**"
            - "${base-path}/internal/printable/**"
            - "${base-path}/internal/replyschema/**"
            - "${base-path}/internal/spelling/**"
            - "${base-path}/internal/units/**"
            - "${base-path}/internal/usertext/**"
            - "${base-path}/internal/spec/**"
            - "${base-path}/metrics/result/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics/result
        datasets:
          list-mode: lax
          files:
            - "${base-path}/datasets/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics/result
            - github.com/tmbench/tmbench/datasets
        workloads:
          list-mode: lax
          files:
            - "${base-path}/workloads/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics/result
            - github.com/tmbench/tmbench/datasets
            - github.com/tmbench/tmbench/workloads
        pacing:
          list-mode: lax
          files:
            - "${base-path}/loadgen/pacing/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics/result
            - github.com/tmbench/tmbench/workloads
        metrics:
          list-mode: lax
          files:
            - "${base-path}/metrics/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
        ci:
          list-mode: lax
          files:
            - "${base-path}/ci/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
        loadgen:
          list-mode: lax
          files:
            - "${base-path}/loadgen/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
            - github.com/tmbench/tmbench/loadgen
            - github.com/tmbench/tmbench/internal/replyschema
            - github.com/tmbench/tmbench/internal/inprocess
        analyses:
          list-mode: lax
          files:
            - "${base-path}/internal/cachesim/**"
            - "${base-path}/internal/explain/**"
            - "${base-path}/internal/kvcalc/**"
            - "${base-path}/internal/replay/**"
            - "${base-path}/internal/runner/**"
            - "${base-path}/internal/suite/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
            - github.com/tmbench/tmbench/ci
            - github.com/tmbench/tmbench/datasets
            - github.com/tmbench/tmbench/engine/eviction
            - github.com/tmbench/tmbench/engine/sizing
            - github.com/tmbench/tmbench/loadgen
            - github.com/tmbench/tmbench/internal/cachesim
            - github.com/tmbench/tmbench/internal/explain
            - github.com/tmbench/tmbench/internal/kvcalc
            - github.com/tmbench/tmbench/internal/replay
            - github.com/tmbench/tmbench/internal/runner
            - github.com/tmbench/tmbench/internal/suite
        simulation:
          list-mode: lax
          files:
            - "${base-path}/internal/calibrate/**"
            - "${base-path}/internal/engineflags/**"
            - "${base-path}/internal/virtual/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
            - github.com/tmbench/tmbench/loadgen
            - github.com/tmbench/tmbench/engine
            - github.com/tmbench/tmbench/internal/engineflags
            - github.com/tmbench/tmbench/internal/shellwords
        planner:
          list-mode: lax
          files:
            - "${base-path}/internal/planner/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
            - github.com/tmbench/tmbench/loadgen
            - github.com/tmbench/tmbench/engine
            - github.com/tmbench/tmbench/internal/engineflags
            - github.com/tmbench/tmbench/internal/virtual
        reporters:
          list-mode: lax
          files:
            - "${base-path}/reporters/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/hf
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/internal/spelling
            - github.com/tmbench/tmbench/internal/units
            - github.com/tmbench/tmbench/internal/usertext
            - github.com/tmbench/tmbench/internal/spec
            - github.com/tmbench/tmbench/internal/estimate
            - github.com/tmbench/tmbench/internal/fingerprint
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/workloads
            - github.com/tmbench/tmbench/ci
            - github.com/tmbench/tmbench/datasets
            - github.com/tmbench/tmbench/engine/eviction
            - github.com/tmbench/tmbench/engine/sizing
            - github.com/tmbench/tmbench/loadgen
            - github.com/tmbench/tmbench/internal/cachesim
            - github.com/tmbench/tmbench/internal/explain
            - github.com/tmbench/tmbench/internal/kvcalc
            - github.com/tmbench/tmbench/internal/planner
            - github.com/tmbench/tmbench/internal/runner
            - github.com/tmbench/tmbench/reporters
        process:
          list-mode: lax
          files:
            - "${base-path}/internal/application/**"
            - "${base-path}/internal/bundled/**"
            - "${base-path}/internal/cireport/**"
            - "${base-path}/internal/collector/**"
            - "${base-path}/internal/exit/**"
            - "${base-path}/internal/fleet/**"
            - "${base-path}/internal/progress/**"
            - "!$test"
          deny: *therest
          allow:
            - github.com/tmbench/tmbench/internal/printable
            - github.com/tmbench/tmbench/metrics
            - github.com/tmbench/tmbench/ci
            - github.com/tmbench/tmbench/loadgen
            - github.com/tmbench/tmbench/reporters
            - github.com/tmbench/tmbench/internal/bundled
            - github.com/tmbench/tmbench/internal/exit
            - github.com/tmbench/tmbench/internal/shellwords
  exclusions:
    presets: [std-error-handling]
    rules:
      # avo's instructions are meant to be imported so, and then read as assembly.
      - {path: engine/cmd/genkernels/, linters: [revive], text: dot-imports}
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
