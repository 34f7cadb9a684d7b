"""Write timm_reference.json. Run it where PyTorch and timm are installed; octkeras is not used."""

import hashlib
import json
from pathlib import Path

import numpy as np
import timm
import torch

MODELS = (
    "vgg16.tv_in1k",
    "resnet18.tv_in1k",
    "resnet50.a1_in1k",
    "tf_efficientnetv2_b0.in1k",
    "tf_efficientnetv2_s.in21k_ft_in1k",
)
LARGE = "tf_efficientnetv2_l.in21k"

rows, columns = np.mgrid[:96, :96]
scan = torch.tensor((rows * 7 + columns**2 // 5) % 256 / 255, dtype=torch.float32)
reference = {}
for name in MODELS:
    model = timm.create_model(name, pretrained=True).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    if name.startswith("resnet18"):  # as the compact network trims it
        model = timm.create_model(name, pretrained=True, in_chans=1).eval()
        model.maxpool, model.layer4 = torch.nn.MaxPool2d(3, 2, ceil_mode=True), model.layer4[:1]
        mean, std = mean.mean(0, keepdim=True), std.mean(0, keepdim=True)
    with torch.no_grad():
        features = model.forward_features(((scan - mean) / std)[None])[0].permute(1, 2, 0).numpy()
    # Every position and every channel enters one of these sums.
    sums = features.reshape(9, 8, -1).sum(-1)
    reference[name] = [round(float(x), 4) for x in sums.ravel()]

large = timm.create_model(LARGE, num_classes=0)
lines = sorted(f"{k} {tuple(v.shape)}" for k, v in large.state_dict().items() if v.ndim)
reference[LARGE] = {
    "tensors": len(lines),
    "sha256": hashlib.sha256("\n".join(lines).encode()).hexdigest(),
    "mean": large.pretrained_cfg["mean"],
    "std": large.pretrained_cfg["std"],
}
Path(__file__).with_name("timm_reference.json").write_text(json.dumps(reference) + "\n")
