"""Checkpoints of real shapes with random weights, and text for them, made without a network."""

import json
import random
import sys
from pathlib import Path

import sentencepiece
import torch
import transformers as tf

PREFIX = "translate English to French: "


def sentences(count: int) -> list[str]:
    """Distinct lines of 10 to 50 made-up words, each of which becomes one token."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=5)) for _ in range(200)]
    return [" ".join(rng.choices(words, k=rng.randint(10, 50))) for _ in range(count)]


def write_spm(path: Path, lines: list[str]) -> list[tuple[str, float]]:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(PREFIX + line for line in lines),
            model_writer=file,
            vocab_size=400,
            hard_vocab_limit=False,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [(model.id_to_piece(i), model.get_score(i)) for i in range(model.get_piece_size())]


def t5_small(folder: Path, lines: list[str]) -> None:
    pieces = write_spm(folder / "spiece.model", lines)
    tf.T5Tokenizer(vocab=pieces + [(f"▁{i}", -99.0) for i in range(len(pieces), 32128)], extra_ids=0).save_pretrained(
        folder
    )
    torch.manual_seed(0)
    tf.T5ForConditionalGeneration(tf.T5Config(decoder_start_token_id=0)).save_pretrained(folder)


def opus_mt_base(folder: Path, lines: list[str]) -> None:
    pieces = [piece for piece, _ in write_spm(folder / "source.spm", lines)][1:]
    write_spm(folder / "target.spm", lines)
    names = pieces + [f"▁{i}" for i in range(len(pieces), 58100)] + ["<pad>"]
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    shape = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    sizes = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in shape.items()}
    rest = {"d_model": 512, "activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512}
    torch.manual_seed(0)
    tf.MarianMTModel(tf.MarianConfig.from_dict(sizes | rest)).save_pretrained(folder)


def for_ctranslate2(folder: Path) -> Path:
    converted = folder / "ctranslate2"
    try:
        import ctranslate2
    except ImportError as error:
        print(f"CTranslate2 is left out: {error}", file=sys.stderr)
    else:
        ctranslate2.converters.TransformersConverter(str(folder)).convert(str(converted))
    return converted
