"""Does rounding a language model's weights to a few bits make it worse?

distilgpt2 and a quantised copy predict each token of the passages in passages.txt. Tokens of one
passage are not independent, so the intervals and the test take the passage as their unit.
"""

import copy
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lossmith as ls

MODEL, BITS, BATCH, PADDING = "distilbert/distilgpt2", 5, 4, -100


def quantised(model, bits):
    """A copy whose blocks' weights are rounded to `bits`, with a scale for each output."""
    model = copy.deepcopy(model)
    for weight in model.transformer.h.parameters():
        if weight.ndim == 2:
            step = weight.abs().amax(dim=0) / (2 ** (bits - 1) - 1)
            weight.copy_((weight / step).round() * step)
    return model


def batches():
    """The passages' numbers, their padded tokens, and the label of each token."""
    passages = Path(__file__).with_name("passages.txt").read_text("utf-8").splitlines()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    for start in range(0, len(passages), BATCH):
        tokens = tokenizer(passages[start : start + BATCH], padding=True, return_tensors="pt")
        labels = tokens.input_ids.masked_fill(tokens.attention_mask == 0, PADDING)
        yield start + torch.arange(len(labels)), tokens, labels


@torch.no_grad()
def main():
    full = AutoModelForCausalLM.from_pretrained(MODEL)
    models = {"full": full, f"{BITS}-bit": quantised(full, BITS)}
    running = ls.Accumulator(["perplexity"], raw=True, ignore_index=PADDING, baseline="full")
    for passages, tokens, labels in batches():
        # Each position predicts the next token.
        logits = {name: model(**tokens).logits[:, :-1] for name, model in models.items()}
        running.update(labels[:, 1:], logits, cluster=passages)
    return running.compare()


if __name__ == "__main__":
    print(main())
