from types import SimpleNamespace

import consilium
import numpy as np
import pytest
import torch
from torch import nn

timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")
grad_cam = pytest.importorskip("pytorch_grad_cam")

SIZE = (64, 96)


def patches(extra):
    return lambda x: x[:, extra:].reshape(1, 4, 6, -1).permute(0, 3, 1, 2)


def channels_last(x):
    return x.permute(0, 3, 1, 2)


def build(name):
    torch.manual_seed(1)
    if name == "torchvision":
        return torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [4, 4], num_classes=3).eval()
    name, options = {
        "vit": ("vit_tiny_patch16_224", {"img_size": SIZE, "depth": 2}),
        "registers": ("vit_tiny_patch16_224", {"img_size": SIZE, "depth": 2, "reg_tokens": 4}),
        "pooled": ("vit_tiny_patch16_224", {"img_size": SIZE, "depth": 2, "class_token": False, "global_pool": "avg"}),
        "swin": ("swin_tiny_patch4_window7_224", {"img_size": SIZE, "embed_dim": 24, "depths": (2, 2, 2, 2)}),
        "convnext": ("convnext_tiny", {"dims": (8, 16, 32, 64), "depths": (1, 1, 1, 1), "ls_init_value": 1.0}),
    }[name]
    model = timm.create_model(name, num_classes=3, **options).eval()
    for module in model.modules():
        if hasattr(module, "fused_attn"):
            module.fused_attn = False  # so that attention's weights pass through a module
    return model


@pytest.mark.parametrize("method", ["gradcam", "gradcam++"])
@pytest.mark.parametrize(("name", "layer", "named", "reshape", "shape"), [
    ("vit", "blocks.1.norm1", False, patches(1), (4, 6)),
    ("vit", "blocks.0", True, patches(1), (4, 6)),
    ("registers", "blocks.1.norm1", False, patches(5), (4, 6)),
    ("pooled", "blocks.1", False, patches(0), (4, 6)),
    ("swin", "norm", False, channels_last, (2, 3)),
    ("swin", "layers.2.blocks.1.norm1", True, channels_last, (4, 6)),
    ("swin", "layers.1", True, channels_last, (8, 12)),
    ("torchvision", "norm", False, channels_last, (8, 12)),
    ("torchvision", "features.0.1", True, channels_last, (16, 24)),
    ("convnext", "stages.3", False, None, (2, 3)),
    ("convnext", "stages.2.blocks.0.mlp", True, channels_last, (4, 6)),
])
def test_maps_are_those_of_the_grad_cam_package(name, layer, named, reshape, shape, method):
    model, lit = build(name), 0
    layer = model.get_submodule(layer)
    for image in torch.randn(4, 3, *SIZE):
        ours = consilium.explain(model, image, layer=layer if named else None, method=method)
        with (grad_cam.GradCAM if method == "gradcam" else grad_cam.GradCAMPlusPlus)(model, [layer], reshape_transform=reshape) as cam:
            cam.get_target_width_height = lambda _: shape[::-1]
            theirs = cam(image[None], None)[0]
        assert ours.cells.shape == shape
        if ours.cells.any() or theirs.any():
            lit += 1
            assert np.corrcoef(ours.cells.ravel(), theirs.ravel())[0, 1] > 0.99
    assert lit


@pytest.mark.parametrize(("name", "layer", "cause"), [
    ("vit", "blocks.1.attn.attn_drop", "gives no feature map"),
    ("vit", "blocks.1.attn.q_norm", "gives no feature map"),
    ("vit", "head", "gives no feature map"),
    ("vit", "norm", "has no say"),
    ("swin", "layers.3.blocks.1.attn.softmax", "gives no feature map"),
    ("swin", "layers.0.blocks.0.attn", "gives no feature map"),
])
def test_a_layer_that_is_no_map_is_refused(name, layer, cause):
    model = build(name)
    with pytest.raises(ValueError, match=f"{layer} {cause}"):
        consilium.explain(model, torch.randn(3, *SIZE), layer=model.get_submodule(layer))


def test_dictionary_items_score_as_pairs_do():
    monai = pytest.importorskip("monai")
    torch.manual_seed(1)
    model = nn.Sequential(nn.Conv2d(1, 8, 4, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))
    pairs = [(torch.randn(1, 16, 16), i % 2) for i in range(5)]
    hello = SimpleNamespace(ask="describe", settings={"site": "north", "data": "", "seed": 1, "share": 0, "shares": 1, "probe": 2, "method": "gradcam"})
    site = consilium.Site(SimpleNamespace(send=lambda *_: None), hello)
    want = site.classify(model, pairs)
    items = [{"image": image, "label": label, "note": None} for image, label in pairs]
    typed = monai.transforms.EnsureTyped(["image", "label"])
    for transform in typed, monai.transforms.Compose([typed, monai.transforms.AsDiscreted("label", to_onehot=2)]):
        got = site.classify(model, monai.data.Dataset(items, transform), batch=2)
        assert got.labels == want.labels and np.allclose(got.probabilities, want.probabilities)
        assert [p.map.cells.tolist() for p in got._probed] == [p.map.cells.tolist() for p in want._probed] != []
    assert consilium.explain(model, items[0]).cells.shape == (8, 8)
    with pytest.raises(ValueError, match="no 'image'"):
        site.classify(model, [{"scan": pairs[0][0], "label": 0}])
    with pytest.raises(ValueError, match="gives no feature map"):
        site.classify(model, pairs, layer=model[3])
