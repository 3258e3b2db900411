import ccgpu
import numpy as np
import pytest

torch = pytest.importorskip("torch")
sweep = pytest.importorskip("ccgpu.torch").sweep
nn = torch.nn


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_are_read_in_their_own_type(dtype, z, concepts, kappa):
    tensor = torch.tensor(z.T, dtype=dtype, requires_grad=True).T
    assert ccgpu.analyze(tensor, torch.tensor(concepts)).kappa == kappa(tensor.detach().double().numpy(), concepts)


def test_a_sweep_gives_the_moments_of_stored_activations_and_leaves_the_model_as_it_was():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten(), nn.Linear(80, 7))
    images = torch.randn(70, 3, 6, 6)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, torch.zeros(70)), batch_size=23)
    found = sweep(model, loader, ["0", "4"])
    assert model.training and model[2].training and not model[0]._forward_hooks

    with torch.no_grad():
        for name, stored in [("0", model[0](images).mean((2, 3))), ("4", model.eval()(images))]:
            np.testing.assert_allclose(found[name].scatter / 69, np.cov(stored.T), atol=1e-6)
    with pytest.raises(ValueError, match="no layer '9'"):
        sweep(model, loader, "9")


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Identity()

    def forward(self, tokens, attention_mask):
        return self.layer((tokens, None))


@pytest.mark.parametrize(
    ("pooling", "mean"), [("mean", 4.25), ("max", 5.5), ("first", 3.5), ("last", 4), ("positions", 3.8)]
)
def test_padding_on_either_side_is_left_out(pooling, mean):
    tokens = torch.tensor([[1.0, 4.0, 1.0, torch.nan], [99, 99, 6.0, 7.0]])[..., None]
    batch = {"tokens": tokens, "attention_mask": torch.tensor([[1, 1, 1, 0], [0, 0, 1, 1]])}
    assert sweep(Reader(), [batch], "layer", pooling=pooling)["layer"].mean == pytest.approx([mean])
