"""The example on a real language model, which is a download of 350 MB. So it runs on request."""

import math
import os
import runpy
from pathlib import Path

import pytest

from support import close

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "language_model.py"


@pytest.mark.skipif(not os.environ.get("LOSSMITH_TEST_MODELS"), reason="set LOSSMITH_TEST_MODELS=1")
def test_perplexity_is_that_of_the_models_own_loss():
    transformers = pytest.importorskip("transformers")
    example = runpy.run_path(str(EXAMPLE))
    model = transformers.AutoModelForCausalLM.from_pretrained(example["MODEL"])
    nats = count = 0
    for _, tokens, labels in example["batches"]():
        predicted = int(tokens.attention_mask[:, 1:].sum())
        assert predicted < labels[:, 1:].numel()  # so there is padding
        nats += model.requires_grad_(False)(**tokens, labels=labels).loss.item() * predicted
        count += predicted
    comparison = example["main"]()
    full, (difference,) = comparison.scores.rows[0], comparison.rows
    assert (full.value, full.n) == (close(math.exp(nats / count), 1e-5), count)
    assert full.low < full.value < full.high
    assert comparison.verdict(difference) == "worse"
