"""Models for the encoder tests: a real masked-language model, and small ones of random weights."""

import pickle
import random

import numpy as np
import pytest

REAL_MODEL = "distilbert/distilbert-base-uncased"
WORDS = [a + b for a in ("ka", "lo", "mi", "nu", "pe", "ro", "su", "ti") for b in "bcdfghjklmnpqrstvwxz"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", "##ing", *WORDS]


def word_collection(seed, size, words=WORDS):
    """Documents numbered from 0. The first words are in many of them, and most are rare enough for feedback."""
    rng = random.Random(seed)
    shares = [1 / (3 + rank) for rank in range(len(words))]
    return [
        (str(number), {word: rng.randint(1, 12) for word in rng.choices(words, shares, k=rng.randint(1, 22))})
        for number in range(size)
    ]


def texts(seed, count, longest=12):
    rng = random.Random(seed)
    endings = ["", "", "", "s", "ing"]
    return [
        " ".join(rng.choice(WORDS) + rng.choice(endings) for _ in range(rng.randint(1, longest))) for _ in range(count)
    ]


def save_real_model(folder):
    """SPLADE and SLIM are fine-tuned from such a model, and have its head."""
    transformers = pytest.importorskip("transformers")
    try:
        model = transformers.AutoModelForMaskedLM.from_pretrained(REAL_MODEL)
        transformers.AutoTokenizer.from_pretrained(REAL_MODEL).save_pretrained(folder)
    except OSError:
        pytest.skip(f"needs {REAL_MODEL}")
    model.config.save_pretrained(folder)
    return _save_weights(folder, model.state_dict())


def save_small_masked_model(folder):
    model = _small_bert(folder, "BertForMaskedLM")
    model.cls.predictions.bias.data.fill_(-3)  # so that most words get no weight
    return _save_weights(folder, model.state_dict())


def save_small_unicoil(folder, prefix="coil_encoder."):
    import torch

    weights = {f"bert.{name}": value for name, value in _small_bert(folder, "BertModel").state_dict().items()}
    weights |= {"tok_proj.weight": torch.randn(1, 32) / 4, "tok_proj.bias": torch.ones(1)}
    return _save_weights(folder, {prefix + name: value for name, value in weights.items()})


def small_sparse_encoder(folder):
    layers = pytest.importorskip("sentence_transformers.sparse_encoder.models")
    modules = [layers.MLMTransformer(save_small_masked_model(folder)), layers.SpladePooling("max")]
    return pytest.importorskip("sentence_transformers").SparseEncoder(modules=modules)


def write_slim_corpus(folder, size):
    from scipy import sparse

    rng = np.random.default_rng(5)
    stops = rng.integers(1, 9, size).cumsum().tolist()
    weights = rng.random((stops[-1], len(VOCABULARY)), np.float32)
    folder.mkdir()
    sparse.save_npz(folder / "sparse_vec.npz", sparse.csr_matrix(weights * (weights > 0.8)))
    (folder / "sparse_range.pkl").write_bytes(pickle.dumps(list(zip([0, *stops], stops, strict=False))))


def _small_bert(folder, class_name):
    import torch

    transformers = pytest.importorskip("transformers")
    folder.mkdir(parents=True)
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    transformers.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(VOCABULARY), initializer_range=0.3, **sizes)
    config.save_pretrained(folder)
    torch.manual_seed(0)
    return getattr(transformers, class_name)(config)


def _save_weights(folder, weights):
    """In the published checkpoints' format, which is the only one that Pyserini 2 reads for them."""
    import torch

    torch.save(weights, folder / "pytorch_model.bin")
    return str(folder)
