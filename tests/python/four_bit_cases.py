"""Random 4-bit weights, with their values and their checkpoints worked out from each format's definition."""

import dataclasses
import io

import tilesweep
import torch
from torch import Tensor

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)


@dataclasses.dataclass
class Weight:
    format: str
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None
    global_scale: float | None
    g_idx: Tensor

    def values(self):
        def spread(each):
            return each.double()[..., self.g_idx]

        if self.format == "int4":
            return (self.codes.double() - (8 if self.zeros is None else spread(self.zeros))) * spread(
                self.scales
            )
        factor = 2 ** (spread(self.scales) - 127) if self.format == "mxfp4" else spread(self.scales)
        return E2M1[self.codes.long()] * factor * (self.global_scale or 1)

    def packed(self, device="cpu"):
        tensors = [
            None if each is None else each.to(device) for each in (self.codes, self.scales, self.zeros)
        ]
        return tilesweep.pack_4bit(*tensors, format=self.format, global_scale=self.global_scale)


def make_weight(format, *shape, group=128, zeros=False, shuffled=False, dtype=torch.bfloat16):
    """Every weight is exact in bf16 and fp16, but for NVFP4's global scale."""
    *rows, k = shape
    group = {"int4": group, "mxfp4": 32, "nvfp4": 16}[format]

    def random(low, high, width):
        return torch.randint(low, high, (*rows, width), dtype=torch.uint8)

    scales = random(1, 16, k // group)
    scales = {
        "int4": (scales / 512).to(dtype),
        "mxfp4": scales // 3 + 119,
        "nvfp4": scales.to(torch.float8_e4m3fn),
    }
    return Weight(
        format,
        random(0, 16, k),
        scales[format],
        random(0, 16, k // group) if zeros else None,
        0.0037 if format == "nvfp4" else None,
        ((torch.randperm(k) if shuffled else torch.arange(k)) // group).int(),
    )


def saved(thing):
    torch.save(thing, file := io.BytesIO())
    return file.getvalue()


def saved_and_loaded(thing):
    return torch.load(io.BytesIO(saved(thing)), weights_only=False)


def words(values, order=range(8)):
    """Sums each eight values of a row into an int32, with the one that `order` names first at the bottom."""
    eights = values.long().unflatten(-1, (-1, 8))[..., list(order)]
    return (eights * 16 ** torch.arange(8)).sum(-1).int().contiguous()


def gptq(w, version=1):
    zeros = torch.full(w.scales.shape, 8) if w.zeros is None else w.zeros.long()
    return {
        "qweight": words(w.codes).T.contiguous(),
        "qzeros": words(zeros.T - int(version == 1)),
        "scales": w.scales.T.half().contiguous(),
        "g_idx": w.g_idx,
    }


def awq(w):
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    scales = w.scales.T.half().contiguous()
    return {"qweight": words(w.codes.T, order), "qzeros": words(w.zeros.T, order), "scales": scales}


def compressed(w):
    if w.format != "int4":
        divisor = {"weight_global_scale": torch.tensor([1 / w.global_scale])} if w.global_scale else {}
        return {"weight_packed": words(w.codes).view(torch.uint8), "weight_scale": w.scales} | divisor
    tensors = {
        "weight_packed": words(w.codes),
        "weight_scale": w.scales,
        "weight_shape": torch.tensor(w.codes.shape),
    }
    if w.zeros is not None:
        tensors["weight_zero_point"] = words(w.zeros.T).T.contiguous()
    return tensors | ({} if torch.equal(w.g_idx, w.g_idx.sort().values) else {"weight_g_idx": w.g_idx})


def modelopt(w):
    scales = {"weight_scale": w.scales, "weight_scale_2": torch.tensor(w.global_scale)}
    return {"weight": words(w.codes).view(torch.uint8), "input_scale": torch.tensor(0.5)} | scales
