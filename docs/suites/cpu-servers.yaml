# The bundled engine, llama-server and Ollama, serving SmolLM2-135M-Instruct on two CPU cores.
# Run it in the folder where the servers and the model are installed:
#
#   internal/dev/tools/install.sh llama-native model ollama
#   repository=$PWD && cd "$(internal/dev/tools/install.sh path)"
#   tmbench suite "$repository/docs/suites/cpu-servers.yaml" --out "$repository/runs/cpu-servers"
#
# Each server has the same weights and KV cache in 16 bits (bf16 in the engine, f16 in the GGUF file),
# two threads, and four slots of 1,024 tokens. The others run under nice, as the bundled engine does.
trials: 3
exclusive: false # all three fit in memory together, so their trials are interleaved
extra-body: {temperature: 0}
output-tokens: 8 # Ollama ignores ignore_eos, but the model rarely stops this early

targets:
  - name: tmbench
    engine-args: --model HuggingFaceTB/SmolLM2-135M-Instruct --backend cpu --threads 2 --max-batch 4 --context 1024 --cache-tokens 4096
  - name: llama-server
    url: http://127.0.0.1:18080
    start: [nice, -n, 10, llama-native/bin/llama-server, --model, model.gguf, --alias, smollm2, --host, 127.0.0.1, --port, 18080,
      --threads, 2, --parallel, 4, --ctx-size, 4096, --flash-attn, "on", --no-ui, --offline]
  - name: ollama
    url: http://127.0.0.1:18434
    model: smollm2
    context-tokens: 1024
    env:
      OLLAMA_HOST: 127.0.0.1:18434
      OLLAMA_NO_CLOUD: 1
      OLLAMA_NUM_PARALLEL: 4
      OLLAMA_CONTEXT_LENGTH: 1024
      OLLAMA_FLASH_ATTENTION: 1
      OLLAMA_KEEP_ALIVE: 1h
    # Ollama imports a GGUF file through its running server. It gets a home of its own, which is removed afterwards.
    start:
      - sh
      - -c
      - |
        HOME=$(mktemp -d) || exit
        export HOME OLLAMA_MODELS="$HOME/models"
        trap 'rm -rf "$HOME"' EXIT
        trap 'wait; exit' TERM
        printf 'FROM %s/model.gguf\nPARAMETER num_thread 2\n' "$PWD" > "$HOME/Modelfile"
        nice -n 10 ollama/bin/ollama serve &
        until ollama/bin/ollama list; do kill -0 $! || exit; sleep 1; done
        ollama/bin/ollama create smollm2 --file "$HOME/Modelfile" && wait

workloads:
  # Two turns on one shared system prompt, most of which a prefix cache can save.
  - {name: chat, workload: chat, prefixes: 1, prefix-tokens: 128, input-tokens: 16, turns: 2, think-time: 0s, history: fixed, sessions: 4}
  # Only the chat template is shared.
  - {name: random, workload: random, input-tokens: 64}

requests: 8
loads:
  - concurrency: 1
  - concurrency: 2
  - concurrency: 4
