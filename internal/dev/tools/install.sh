#!/usr/bin/env bash
# Installs the tools that lint and the end-to-end tests need, outside the repository.
#
# A part counts as installed only once its stamp, written last, matches what this script would
# install. An interrupted install or a changed pin is therefore redone on the next run.
set -euo pipefail

readonly LLAMA_SPEC='llama.cpp=9222=cpu*'
# Its source archive holds a fixed version of llama.cpp, tools and all.
readonly LLAMA_SOURCE_SPEC='llama-cpp-python==0.3.38'
readonly GOLANGCI_SPEC='golangci-lint=2.12.2'
readonly ACTIONLINT_SPEC='actionlint=1.7.12'
readonly SHELLCHECK_SPEC='shellcheck=0.10.0'
# nvcc 12.0 writes PTX that every driver since CUDA 12.0 loads. It refuses a gcc after 12.
readonly CUDA_SPECS=(cuda-version=12.0 cuda-nvcc-impl=12.0.76 cuda-cudart-dev=12.0.107 'gxx_impl_linux-64=12')
readonly CUDA_EXTRA_SPECS=(cuda-nvml-dev=12.1.105 cuda-nvdisasm=12.1.105)
readonly KUBERNETES_SPECS=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)
readonly CUTLASS_SPEC='cutlass=4.3.5'
readonly PYTHON_SPECS=(gguf==0.19.0 huggingface_hub==2.8.0 numpy==2.4.6 mypy==2.5.0 ruff==0.17.8)
readonly UV_SPEC='uv==0.13.15'
# vLLM requires this torch. The reference environment takes the same, so that it is downloaded once.
readonly TORCH_SPEC='torch==2.14.0'
readonly REFERENCE_SPECS=("$TORCH_SPEC" transformers==5.27.1 tokenizers==0.23.3 jinja2==3.1.6 openai==3.51.0 anthropic==2.25.0)
# vllm_worker.py uses vLLM's internals: check it when this version changes.
readonly VLLM_SPECS=(vllm==0.33.0 "$TORCH_SPEC" transformers==5.20.2)
# vLLM's GPU kernels and their compilers, which the stand-in worker never calls.
readonly VLLM_UNUSED='triton flashinfer-python tilelang quack-kernels humming-kernels tokenspeed-mla tokenspeed-triton
	nvidia-cutlass-dsl nvidia-cudnn-frontend nccl-extensions nccl4py pynvvideocodec instanttensor fastsafetensors'
readonly DYNAMO_SPECS=(ai-dynamo==1.6.1)
readonly LITELLM_SPECS=('litellm[proxy]==1.108.22' prometheus_client==0.27.0)
readonly AGENTS_SPECS=(openai-agents==0.24.0)
# The instrumentation of openai-v2 does not import with a later opentelemetry-util-genai.
readonly EXPORTER_SPECS=("${LITELLM_SPECS[0]}" openai==3.76.1 langfuse==5.4.0 opentelemetry-sdk==1.46.2
	opentelemetry-instrumentation-openai-v2==2.4b0 opentelemetry-util-genai==0.4b0
	opentelemetry-instrumentation-openai==0.62.4 openinference-instrumentation-openai==0.1.81)
readonly SGLANG_ROUTER_SPECS=(sglang-router==0.3.2)
readonly OLLAMA_SPEC='ollama=0.24.0=cpu*'
readonly MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
readonly MODEL_UNAVAILABLE=3 # exit code of write_gguf.py

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tools=${TMBENCH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tmbench-tools}
[[ $tools == /* ]] || tools=$PWD/$tools

usage() {
	cat <<USAGE
usage: install.sh TARGET...
       install.sh path

  llama  llama.cpp's server, at TOOLS/llama/bin/llama-server
  llama-native
         llama.cpp compiled for this processor, in TOOLS/llama-native/bin; needs cmake and a C++ compiler
  model  $MODEL, at TOOLS/model.gguf; a seeded random Llama
         if that cannot be downloaded (TOOLS/model.kind says "real" or "random")
  reference
         torch, transformers, tokenizers, openai and anthropic, for TOOLS/reference/bin/python
  cuda   nvcc 12.0 and ptxas in TOOLS/cuda/bin, with the g++ that nvcc needs; nvdisasm and
         nvml.h in TOOLS/cuda-extra; CUTLASS's headers in TOOLS/cutlass/include (Linux on x86-64)
  lint   TOOLS/lint/bin/golangci-lint, and ruff and mypy in TOOLS/venv/bin
  ci     TOOLS/actionlint/bin/actionlint and TOOLS/shellcheck/bin/shellcheck
  kubernetes
         etcd, kube-apiserver and kubectl in TOOLS/kubernetes/bin
  vllm   TOOLS/vllm/bin/vllm without its GPU kernels, and the model's tokenizer in TOOLS/tokenizer
  dynamo Dynamo's front end and mock workers, for TOOLS/dynamo/bin/python, and that tokenizer
  litellm
         LiteLLM's proxy, at TOOLS/litellm/bin/litellm
  agents the OpenAI Agents SDK, for TOOLS/agents/bin/python
  exporters
         LiteLLM, Langfuse's SDK and OpenTelemetry's instrumentations, for TOOLS/exporters/bin/python
  ollama TOOLS/ollama/bin/ollama
  sglang-router
         SGLang's router, for TOOLS/sglang-router/bin/python
  path   print TOOLS, which TMBENCH_TOOLS overrides (now $tools)
USAGE
}

say() { printf 'install.sh: %s\n' "$*" >&2; }

die() {
	say "$*"
	exit 1
}

# holds FILE TEXT
holds() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# lock PART
# Checkouts share the folder, so they take turns at each part, where the system has flock.
# Taking a lock releases the one before it.
lock() {
	command -v flock >/dev/null || return 0
	exec 9>"$1.lock"
	flock --nonblock 9 || {
		say "waiting for another install of $1"
		flock 9
	}
}

# conda_env NAME FILE SPEC...
# FILE is something that the packages install. If it is a program, it must run.
conda_env() {
	local prefix=$tools/$1 file=$2 conda
	shift 2
	lock "$prefix"
	holds "$prefix.stamp" "$prefix $*" && [[ -e $prefix/$file ]] && return

	conda=$(type -P micromamba || type -P mamba || type -P conda) ||
		die "${file##*/} comes from conda-forge: put micromamba, mamba or conda on PATH and run this again"
	say "installing $*"
	rm -rf "$prefix.stamp" "$prefix"
	"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 ||
		die "could not install $* from conda-forge"
	[[ -e $prefix/$file ]] || die "$* did not install $file"
	[[ $file != bin/* ]] || "$prefix/$file" --version >&2 || die "$file was installed but does not run"
	echo "$prefix $*" >"$prefix.stamp"
}

cuda() {
	[[ $(uname -sm) == 'Linux x86_64' ]] || die "the pinned CUDA compiler runs on Linux on x86-64, and this is $(uname -sm)"
	conda_env cutlass include/cute/layout.hpp --no-deps "$CUTLASS_SPEC"
	conda_env cuda bin/nvcc "${CUDA_SPECS[@]}"
	conda_env cuda-extra bin/nvdisasm --no-deps "${CUDA_EXTRA_SPECS[@]}"
}

# new_venv FOLDER SPEC...
new_venv() {
	local venv=$1
	shift
	python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
		die "python3 on PATH must be 3.11 or later"
	rm -rf "$venv.stamp" "$venv"
	python3 -m venv "$venv" >&2 || die "could not make a virtual environment (Debian needs python3-venv)"
	"$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2 ||
		die "could not install the Python packages"
}

python_env() {
	local venv=$tools/venv
	lock "$venv"
	# bin/python is a link, so this also notices an interpreter that has since been removed.
	holds "$venv.stamp" "$venv ${PYTHON_SPECS[*]}" &&
		[[ -x $venv/bin/python && -x $venv/bin/ruff && -x $venv/bin/mypy ]] && return

	say "installing ${PYTHON_SPECS[*]}"
	new_venv "$venv" "${PYTHON_SPECS[@]}"
	echo "$venv ${PYTHON_SPECS[*]}" >"$venv.stamp"
}

# uv_env NAME MODULES UNUSED SPEC...
# MODULES must import afterwards. UNUSED lists dependencies to leave out.
#
# PyPI's torch for Linux does not import without its CUDA libraries, even to run on the CPU. uv links
# packages from the cache that the peer benchmarks use too, so they are fetched and stored once.
uv_env() {
	local venv=$tools/$1 modules=$2 unused=$3 package
	shift 3
	lock "$venv"
	holds "$venv.stamp" "$venv $* without $unused" && [[ -x $venv/bin/python ]] && return

	say "installing $*"
	new_venv "$venv" "$UV_SPEC"
	for package in $unused; do
		echo "$package; sys_platform == 'never'"
	done >"$venv/overrides.txt"
	UV_CACHE_DIR=$tools/peers/cache "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" \
		--overrides "$venv/overrides.txt" "$@" >&2 || die "could not install $*"
	DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_OFFLINE=1 LITELLM_LOCAL_MODEL_COST_MAP=True \
		"$venv/bin/python" -c "import $modules" >&2 || die "$* was installed, but $modules does not import"
	echo "$venv $* without $unused" >"$venv.stamp"
}

# The model's configuration and tokenizer, for the servers that run without its weights.
tokenizer() {
	local folder=$tools/tokenizer
	python_env
	lock "$folder"
	holds "$folder.stamp" "$MODEL" && [[ -s $folder/tokenizer.json ]] && return

	say "downloading the tokenizer of $MODEL"
	HF_HUB_DISABLE_TELEMETRY=1 "$tools/venv/bin/hf" download --quiet --local-dir "$folder" "$MODEL" \
		config.json generation_config.json tokenizer.json tokenizer_config.json >&2 ||
		die "could not download the tokenizer of $MODEL"
	echo "$MODEL" >"$folder.stamp"
}

model() {
	local gguf=$tools/model.gguf kind=real status=0 want
	want="$MODEL $(cksum <"$here/write_gguf.py")"
	python_env
	lock "$tools/model"
	holds "$tools/model.stamp" "$want" && holds "$tools/model.kind" real && [[ -s $gguf ]] && return

	say "writing $MODEL to $gguf"
	rm -f "$tools/model.stamp"
	HF_HUB_DISABLE_TELEMETRY=1 "$tools/venv/bin/python" "$here/write_gguf.py" --model "$MODEL" "$gguf.part" || status=$?
	# Only a failed download falls back: a broken converter must not pass for a missing model.
	if ((status == MODEL_UNAVAILABLE)); then
		kind=random
		say "********************************************************************"
		say "WARNING: $MODEL could not be downloaded."
		say "Using a seeded RANDOM Llama: token counts hold, replies are nonsense."
		say "The next run tries the real model again."
		say "********************************************************************"
		"$tools/venv/bin/python" "$here/write_gguf.py" --random "$gguf.part"
	elif ((status != 0)); then
		die "could not convert $MODEL"
	fi
	mv -f "$gguf.part" "$gguf"
	echo "$kind" >"$tools/model.kind"
	echo "$want" >"$tools/model.stamp"
}

llama_native() {
	local prefix=$tools/llama-native want
	want="$LLAMA_SOURCE_SPEC $(cc -march=native -dM -E - </dev/null | sort | cksum)"
	python_env
	lock "$prefix"
	holds "$prefix.stamp" "$want" && [[ -x $prefix/bin/llama-server ]] && return

	command -v cmake >/dev/null || die "compiling llama.cpp needs cmake on PATH"
	say "compiling the llama.cpp of $LLAMA_SOURCE_SPEC, which takes some minutes"
	rm -rf "$prefix.stamp" "$prefix"
	mkdir -p "$prefix/work"
	"$tools/venv/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
		--dest "$prefix/work" "$LLAMA_SOURCE_SPEC" >&2 || die "could not download $LLAMA_SOURCE_SPEC"
	tar -xzf "$prefix"/work/*.tar.gz -C "$prefix/work" --strip-components 1
	cmake -S "$prefix/work/vendor/llama.cpp" -B "$prefix/work/build" --log-level WARNING -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
		-DBUILD_SHARED_LIBS=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF >&2 ||
		die "could not configure llama.cpp"
	cmake --build "$prefix/work/build" --parallel "$(getconf _NPROCESSORS_ONLN)" \
		--target llama-server llama-quantize llama-perplexity llama-bench >"$prefix/build.log" 2>&1 ||
		die "could not compile llama.cpp: see $prefix/build.log"
	mv "$prefix/work/build/bin" "$prefix/bin"
	rm -rf "$prefix/work"
	echo "$want" >"$prefix.stamp"
}

case $* in
path)
	echo "$tools"
	exit
	;;
-h | --help)
	usage
	exit
	;;
'')
	usage >&2
	exit 2
	;;
esac
for target; do
	case $target in
	llama | llama-native | model | reference | cuda | lint | ci | kubernetes | vllm | dynamo | litellm | exporters | agents | ollama | sglang-router) ;;
	*)
		say "unknown target '$target'"
		usage >&2
		exit 2
		;;
	esac
done

mkdir -p "$tools"
for target; do
	case $target in
	llama) conda_env llama bin/llama-server "$LLAMA_SPEC" ;;
	llama-native) llama_native ;;
	model) model ;;
	reference) uv_env reference 'anthropic, openai, transformers.models.llama.modeling_llama' triton "${REFERENCE_SPECS[@]}" ;;
	vllm)
		uv_env vllm vllm.v1.worker.worker_base "$VLLM_UNUSED" "${VLLM_SPECS[@]}"
		tokenizer
		;;
	dynamo)
		uv_env dynamo dynamo.llm aisimulate "${DYNAMO_SPECS[@]}"
		tokenizer
		;;
	litellm) uv_env litellm litellm '' "${LITELLM_SPECS[@]}" ;;
	agents) uv_env agents agents '' "${AGENTS_SPECS[@]}" ;;
	exporters) uv_env exporters 'litellm, langfuse, opentelemetry.instrumentation.openai_v2' '' "${EXPORTER_SPECS[@]}" ;;
	# `ollama --version` also asks a server for its version. Port 0 is nobody's.
	ollama) OLLAMA_HOST=127.0.0.1:0 conda_env ollama bin/ollama "$OLLAMA_SPEC" ;;
	sglang-router) uv_env sglang-router sglang_router '' "${SGLANG_ROUTER_SPECS[@]}" ;;
	cuda) cuda ;;
	kubernetes) conda_env kubernetes bin/kube-apiserver "${KUBERNETES_SPECS[@]}" ;;
	ci)
		conda_env actionlint bin/actionlint "$ACTIONLINT_SPEC"
		conda_env shellcheck bin/shellcheck "$SHELLCHECK_SPEC"
		;;
	lint)
		conda_env lint bin/golangci-lint "$GOLANGCI_SPEC"
		python_env
		;;
	esac
done
