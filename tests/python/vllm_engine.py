"""Saves a real vLLM engine's logits: `vllm_engine.py MODEL OUT OPTIONS`, with LLM's options as JSON."""

import json
import os
import sys

import torch
from vllm import LLM, SamplingParams
from vllm.model_executor.models import registry

BATCH, MAX_TOKENS = 8, 128


def record_logits(model, recorded):
    """Also dictates the next tokens, so that engines that round differently stay on the same text."""
    compute_logits = model.compute_logits

    def compute_and_record(*args, **kwargs):
        logits = compute_logits(*args, **kwargs)
        recorded.append(logits.clone())
        rows = torch.arange(len(logits), device=logits.device)
        chosen = (37 * len(recorded) + 11 * rows) % logits.shape[1]
        return torch.zeros_like(logits).scatter_(1, chosen[:, None], 100)

    model.compute_logits = compute_and_record


def main(folder, out, options):
    registry._run_in_subprocess = lambda inspect: inspect()  # That would import vLLM once more.
    llm = LLM(
        folder,
        skip_tokenizer_init=True,
        max_model_len=MAX_TOKENS,
        max_num_batched_tokens=MAX_TOKENS,
        max_num_seqs=BATCH,
        enable_prefix_caching=False,
        # Other engines share the GPU, so nothing may go by its free memory.
        gpu_memory_utilization=0.01,
        kv_cache_memory_bytes=64 << 20,
        **json.loads(options),
    )
    recorded = []
    llm.apply_model(lambda model: record_logits(model, recorded))
    torch.manual_seed(0)

    def run(batch, prompt, steps):
        recorded.clear()
        prompts = [{"prompt_token_ids": ids} for ids in torch.randint(3, 500, (batch, prompt)).tolist()]
        sampling = SamplingParams(temperature=0, max_tokens=steps, ignore_eos=True, detokenize=False)
        llm.generate(prompts, sampling, use_tqdm=False)
        return torch.cat(recorded[:steps]).float().cpu()

    logits = {"prefill": torch.cat([run(BATCH, prompt, 1) for prompt in (5, 9, 13, 15, 16)])}
    logits |= {"batch of 1": run(1, 6, 40), f"batch of {BATCH}": run(BATCH, 6, 10)}
    torch.save(logits, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(0)  # An orderly shutdown takes seconds.
