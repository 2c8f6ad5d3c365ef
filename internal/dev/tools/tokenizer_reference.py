"""Say what tokenizers and transformers make of test cases.

tokenizer_reference.py expect CASES FOLDER...      print the ids, text and prompts, a line of JSON a model
tokenizer_reference.py goldens internal/hf/testdata   train a tiny tokenizer of each kind, and store the same
"""

import json
import sys
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers import PreTrainedTokenizerFast

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PATTERNS = {
    "llama3": LLAMA3,
    "qwen": LLAMA3.replace("{1,3}", ""),
    "pattern": r" ?\p{Lu}*[\p{Ll}\p{M}]+|\p{N}{2}|\s+(?!\S)",  # leaves gaps, and has no scanner in Go
}
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|eot_id|>", "[INST]", "[/INST]"]
SPACE = "\u2581"


def for_template(message: dict[str, Any]) -> dict[str, Any]:
    """Turn an OpenAI message into the form that transformers documents."""
    content = message["content"] or ""
    message["content"] = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
    if not message.get("tool_calls"):
        message.pop("tool_calls", None)
    for call in message.get("tool_calls", []):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message


def expect(folder: Path, cases_file: Path) -> str:
    cases = json.loads(cases_file.read_bytes())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # Text is decoded after another token, as a reply is, so that it keeps an opening space.
    lead = tokenizer.token_to_id("a")
    texts = []
    for text in cases["texts"]:
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        texts.append({"ids": ids, "special": tokenizer.encode(text).ids, "text": tokenizer.decode([lead, *ids])[1:]})
    chat = PreTrainedTokenizerFast.from_pretrained(folder)
    prompts = []
    for case in cases["chats"]:
        messages, tools = [for_template(m) for m in case["messages"]], case.get("tools") or None
        options = {"tools": tools, "add_generation_prompt": True, "tokenize": False} | case.get("kwargs", {})
        try:
            prompts.append(chat.apply_chat_template(messages, **options))
        except (TemplateError, ValueError):
            prompts.append(None)
    return compact({"size": tokenizer.get_vocab_size(), "texts": texts, "prompts": prompts})


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":")) + "\n"


def train(kind: str, texts: list[str]) -> str:
    tokenizer = Tokenizer(models.BPE())
    pieces = kind in ("mistral", "legacy")
    if pieces:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=kind == "mistral")
        steps = [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        tokenizer.decoder = decoders.Sequence(steps)
    else:
        first = pre.Digits(True) if kind == "smollm" else pre.Split(Regex(PATTERNS[kind]), "isolated")
        tokenizer.pre_tokenizer = pre.Sequence([first, pre.ByteLevel(False, use_regex=kind == "smollm")])
        tokenizer.decoder = decoders.ByteLevel()
    # SmolLM2 lacks some bytes, and a SentencePiece vocabulary most characters.
    alphabet = [] if pieces or kind == "smollm" else pre.ByteLevel.alphabet()
    special = SPECIAL + [f"<0x{byte:02X}>" for byte in range(256) if pieces]
    trainer = trainers.BpeTrainer(
        vocab_size=560, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([t for t in texts if t.isascii() or (not pieces and "\x04" not in t)], trainer)

    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = file["added_tokens"][: len(SPECIAL)]
    model = file["model"]
    if pieces:
        model.update(byte_fallback=True, fuse_unk=True, unk_token="<unk>")
        file["pre_tokenizer"]["split"] = False
    if kind == "llama3":
        model["ignore_merges"] = True
        model["vocab"].setdefault("\u0120CamelCaseHTTPServer", len(model["vocab"]))  # no merge makes it
    if kind == "legacy":
        file["pre_tokenizer"] = None
    tokenizer = Tokenizer.from_str(json.dumps(file))
    if kind == "legacy":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(SPACE), normalizers.Replace(" ", SPACE)])
    if kind == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    if pieces or kind == "llama3":
        single = "<s> $A </s>" if kind == "legacy" else "<s> $A"
        template = processors.TemplateProcessing(single=single, special_tokens=[("<s>", 1), ("</s>", 2)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "<think>er", "</think>")])
    tokenizer.add_tokens([AddedToken("plain words", normalized=True)])
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True)])

    file = json.loads(tokenizer.to_str())
    if kind == "smollm":
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    return compact(file)


def goldens(root: Path) -> None:
    texts = json.loads((root / "cases.json").read_bytes())["texts"]
    for kind in ("smollm", "llama3", "qwen", "mistral", "legacy", "pattern"):
        folder = root / kind
        folder.mkdir(exist_ok=True)
        (folder / "tokenizer.json").write_text(train(kind, texts))
        config: dict[str, Any] = {"bos_token": "<s>", "eos_token": {"__type": "AddedToken", "content": "</s>"}}
        if kind == "qwen":
            config["chat_template"] = "chat_template.jinja wins"
        elif kind == "mistral":
            named = {"default": "mistral", "tool_use": "mistral", "rag": "smollm"}
            config["chat_template"] = [
                {"name": name, "template": name + (root / "templates" / f"{file}.jinja").read_text()}
                for name, file in named.items()
            ]
        elif kind != "pattern":
            config["chat_template"] = (root / "templates" / f"{kind}.jinja").read_text()
        (folder / "tokenizer_config.json").write_text(compact(config))
        (folder / "expected.json").write_text(expect(folder, root / "cases.json"))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["expect", cases_path, *folders]:
            sys.stdout.writelines(expect(Path(folder), Path(cases_path)) for folder in folders)
        case ["goldens", testdata]:
            goldens(Path(testdata))
        case _:
            sys.exit(__doc__)
