import math

import consilium
import pytest
import torch
from consilium._scores import encode
from torch import nn


def test_metrics_of_a_case_worked_by_hand():
    found = consilium.metrics([0, 0, 1, 1], [[0.9, 0.1], [0.4, 0.6], [0.4, 0.6], [0.2, 0.8]])
    assert found["confusion"] == [[1, 1], [0, 2]]
    assert (found["accuracy"], found["auc"], found["macro_f1"]) == pytest.approx((0.75, 0.875, (2 / 3 + 0.8) / 2))
    assert found["loss"] == pytest.approx(-math.log(0.9 * 0.4 * 0.6 * 0.8) / 4)
    assert consilium.metrics([1], [[0.5, 0.5]])["auc"] == 0


def test_each_case_is_kept_within_its_range():
    body, _ = encode(consilium.Scores(means={"distance": [10, math.inf, torch.tensor(40.0)], "dice": [math.nan, 1]}), {"distance": (100, 0), "dice": (0, 1)})
    assert body["means"] == {"distance": {"mean": 50, "count": 3}, "dice": {"mean": 0.5, "count": 2}}


@pytest.mark.parametrize(("means", "advice"), [({"iou": [1]}, "declare it"), ({"dice": 0.5}, "a value for each case")])
def test_a_mean_that_cannot_be_summed_says_why(means, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        encode(consilium.Scores(means=means), {"dice": (0, 1)})


def test_a_map_finds_what_a_frozen_model_with_one_logit_looks_at():
    model = nn.Sequential(nn.Conv2d(1, 1, 4, 4), nn.ReLU(inplace=True), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(1, 1)).requires_grad_(False)
    for layer, weight, bias in (model[0], 1 / 16, 0), (model[4], 10, -5):
        layer.weight.fill_(weight), layer.bias.fill_(bias)
    image = torch.zeros(1, 32, 48)
    image[0, 8:12, 36:40] = 1
    heat = consilium.explain(model, image)
    assert (heat.class_index, heat.cells.shape, heat.cells[2, 9]) == (1, (8, 12), 1)
    assert heat.deletion_auc < 0.2 and heat.faithfulness > 0
    with pytest.raises(ValueError, match="no heat map"):
        consilium.explain(nn.Sequential(nn.Flatten(), nn.Linear(32 * 48, 2)), image)
