"""Record the logits and greedy replies of transformers, for the engine's CPU back end to match.

    model_goldens.py engine/internal/cpu/testdata     the tiny models that `make test` uses
    model_goldens.py --seed 1 --model HUB_ID FOLDER   other tiny models, and a real one

Each model gets a folder with a golden.json, and a tiny one its checkpoint too.
"""

import argparse
import json
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

# They are too large for the linter's environment, so they come in untyped.
torch: Any = import_module("torch")
transformers: Any = import_module("transformers")
hub: Any = import_module("huggingface_hub")
safetensors: Any = import_module("safetensors.torch")

# Most sizes are no multiple of a vector's length.
SHAPE = {
    "vocab_size": 43,
    "hidden_size": 24,
    "intermediate_size": 36,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rope_theta": 500.0,
}
STRETCH = {"factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCH}
LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 20,
    "qk_nope_head_dim": 10,
    "qk_rope_head_dim": 8,
    "v_head_dim": 6,
    "moe_intermediate_size": 6,
    "first_k_dense_replace": 1,
}
# The two differ, so that both the rotary parts and the whole scores are scaled.
DEEPSEEK_YARN = {"rope_type": "yarn", "mscale": 0.707, "mscale_all_dim": 1.5, **STRETCH}
TINY: dict[str, tuple[str, str, dict[str, Any]]] = {
    "llama3": ("llama", "bfloat16", {"head_dim": 16, "rope_scaling": LLAMA3}),
    "llama-mha-biases": (
        "llama",
        "float32",
        {
            "num_key_value_heads": 4,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_scaling": {"rope_type": "linear", "factor": 4.0},
        },
    ),
    "mistral-mqa-window": ("mistral", "float16", {"num_key_value_heads": 1, "sliding_window": 11}),
    "qwen2-tied-window": (
        "qwen2",
        "float16",
        {"tie_word_embeddings": True, "use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    ),
    "qwen3-yarn-sharded": (
        "qwen3",
        "bfloat16",
        {"head_dim": 32, "rope_theta": 1000.0, "rope_scaling": {"rope_type": "yarn", **STRETCH}},
    ),
    "mixtral-window": (
        "mixtral",
        "bfloat16",
        {"intermediate_size": 10, "num_local_experts": 5, "num_experts_per_tok": 2, "sliding_window": 30},
    ),
    "mixtral-stacked": ("mixtral", "float16", {"intermediate_size": 6, "num_local_experts": 3}),
    "qwen3-moe-dense-layers": (
        "qwen3_moe",
        "bfloat16",
        {
            "num_hidden_layers": 4,
            "intermediate_size": 10,
            "decoder_sparse_step": 2,
            "mlp_only_layers": [3],
            "num_experts": 6,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 6,
            "norm_topk_prob": True,
        },
    ),
    "qwen3-moe-window-stacked": (
        "qwen3_moe",
        "bfloat16",
        {
            "num_experts": 4,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 6,
            "use_sliding_window": True,
            "sliding_window": 30,
        },
    ),
    "deepseek-v2-lite": (
        "deepseek_v2",
        "bfloat16",
        LATENT | {"q_lora_rank": None, "n_routed_experts": 5, "num_experts_per_tok": 2, "rope_scaling": DEEPSEEK_YARN},
    ),
    "deepseek-v2-groups-biases": (
        "deepseek_v2",
        "float16",
        LATENT
        | {
            "q_lora_rank": 14,
            "n_routed_experts": 9,
            "num_experts_per_tok": 4,
            "topk_method": "group_limited_greedy",
            "n_group": 3,
            "topk_group": 2,
            "routed_scaling_factor": 4.0,
            "attention_bias": True,
            "mlp_bias": True,
        },
    ),
    "deepseek-v3-mtp": (
        "deepseek_v3",
        "bfloat16",
        LATENT
        | {
            "q_lora_rank": 14,
            "n_routed_experts": 12,
            "num_experts_per_tok": 3,
            "n_group": 4,
            "topk_group": 2,
            "rope_scaling": DEEPSEEK_YARN,
        },
    ),
    "deepseek-v3-halves-stacked": (
        "deepseek_v3",
        "float32",
        LATENT
        | {
            "q_lora_rank": None,
            "first_k_dense_replace": 0,
            "n_routed_experts": 3,
            "num_experts_per_tok": 2,
            "n_group": 1,
            "topk_group": 1,
            "norm_topk_prob": False,
            "rope_interleave": False,
        },
    ),
}
QUESTIONS = (
    "What is the capital of France?",
    "List the days of the week, in order.",
    " ".join(f"Box {n} holds {n * 7 % 23} apples." for n in range(1, 25)) + " Describe box 3 in a sentence.",
)
# A reply is cut, or its prompt drawn again, where two tokens are so close that rounding may choose.
CLEAR_LEAD = 0.1


def greedy(model: Any, prompt: list[int], most: int, stop: int | None = None) -> dict[str, Any]:  # noqa: ANN401
    """Return a reply of up to `most` tokens, with the logits before each."""
    output = model(torch.tensor([prompt]), use_cache=True)
    reply: list[int] = []
    logits = []
    while len(reply) < most:
        row = output.logits[0, -1]
        top = row.topk(2)
        if top.values[0] - top.values[1] < CLEAR_LEAD or top.indices[0] == stop:
            break
        reply.append(int(top.indices[0]))
        logits.append([round(x, 4) for x in row.tolist()])
        output = model(torch.tensor([reply[-1:]]), cache=output.cache, use_cache=True)
    return {"prompt": prompt, "reply": reply, "logits": logits}


def load(folder: Path) -> Any:  # noqa: ANN401
    """Load a checkpoint to compute in float32, with the plainest attention and experts."""
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )


def experts_chosen(model: Any, tokens: list[int], kv_dtype: Any) -> list[Any]:  # noqa: ANN401
    """Return each token's experts in each layer, with the KV rounded to a type."""
    cache = transformers.DynamicCache()
    update = cache.update
    cache.update = lambda keys, values, *more, **named: update(
        keys.to(kv_dtype).float(), values.to(kv_dtype).float(), *more, **named
    )
    chosen: list[Any] = []
    hooks = [
        module.register_forward_hook(lambda _module, _input, output: chosen.append(output[-1].sort().values.tolist()))
        for name, module in model.named_modules()
        if name.endswith(".mlp.gate")
    ]
    model(torch.tensor([tokens]), cache=cache, use_cache=True)
    for hook in hooks:
        hook.remove()
    return chosen


def add_mtp_layer(folder: Path, config: Any) -> None:  # noqa: ANN401
    """Add some tensors of the layer for multi-token prediction, which DeepSeek V3 has and transformers drops."""
    path, width = folder / "model.safetensors", config.hidden_size
    tensors = {name: tensor.clone() for name, tensor in safetensors.load_file(path).items()}
    for name, shape in {"eh_proj": (width, 2 * width), "enorm": (width,), "input_layernorm": (width,)}.items():
        tensors[f"model.layers.{config.num_hidden_layers}.{name}.weight"] = torch.ones(shape, dtype=torch.bfloat16)
    safetensors.save_file(tensors, path, metadata={"format": "pt"})


def tiny(folder: Path, family: str, dtype: str, keys: dict[str, Any]) -> dict[str, Any]:
    """Save a random model, and return its golden."""
    config = transformers.AutoConfig.for_model(family, **json.loads(json.dumps(SHAPE | keys)))
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The usual start has no biases, even gains and flat attention, which would hide mistakes.
    for name, weights in model.named_parameters():
        if weights.dim() >= 2:
            weights.normal_(0, weights.shape[-1] ** -0.5)
        else:
            weights.normal_(1 if "norm" in name else 0, 0.3)
    for name, bias in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            bias.normal_(0, 0.15)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(getattr(torch, dtype)).save_pretrained(
        folder,
        max_shard_size="40KB" if "sharded" in folder.name else "1GB",
        save_original_format="stacked" not in folder.name,
    )

    model, steps = load(folder), 6
    if "mtp" in folder.name:
        add_mtp_layer(folder, config)
    while True:
        case = greedy(model, torch.randint(config.vocab_size, (70,)).tolist(), steps)
        # A prompt is also drawn again where the engine's bf16 KV would be enough to choose another expert.
        exact, rounded = (
            experts_chosen(model, case["prompt"] + case["reply"], kv) for kv in (torch.float32, torch.bfloat16)
        )
        if len(case["reply"]) == steps and exact == rounded:
            return {"cases": [case]}


def real(name: str) -> dict[str, Any]:
    """Return the golden of a chat model on the hub."""
    files = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
    (folder,) = {Path(hub.hf_hub_download(name, file)).parent for file in files}
    model, tokenizer = load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    cases = []
    for question in QUESTIONS:
        messages = [{"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        case = greedy(model, tokenizer.encode(text, add_special_tokens=False), 20, tokenizer.eos_token_id)
        cases.append(case | {"question": question, "text": tokenizer.decode(case["reply"])})
    return {"folder": str(folder), "cases": cases}


def save(folder: Path, golden: dict[str, Any]) -> None:
    """Write a model's golden.json."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "golden.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")


def main() -> None:
    """Write the goldens that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", help="hub id of a real model, whose golden goes in FOLDER/real")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    for name, (family, dtype, keys) in TINY.items():
        save(args.folder / name, tiny(args.folder / name, family, dtype, keys))
    if args.model:
        save(args.folder / "real", real(args.model))


if __name__ == "__main__":
    main()
