"""This module has ResNet-18 (He et al., 2015), with the ImageNet weights of timm's `resnet18.a1_in1k` (Apache-2.0)."""

from armnb import layers
from armnb.errors import Error
from armnb.files import PathLike, as_path
from armnb.graph import Array, Network, Tensor

REPOSITORY = "timm/resnet18.a1_in1k"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STATISTICS = ("running_mean", "running_var", "bias", "weight")


def resnet18(weights: PathLike | None = None) -> Network:
    """Return a trained classifier. It takes RGB images [batch, 224, 224, 3] from 0 to 255, and gives 1000 logits.

    `weights` is the path of its .safetensors file. Without a path, the file is downloaded once from Hugging Face: 47
    MB.
    """
    arrays, net = _read(weights), Network("resnet18")

    def constant(name: str, *order: int) -> Tensor:
        if name not in arrays:
            raise Error(f"{weights} has no {name}; it must hold the weights of {REPOSITORY}")
        return net.constant(arrays[name].transpose(order or (0,)), name)

    def convolution(x: Tensor, name: str, norm: str, stride: int = 1) -> Tensor:
        filters = constant(f"{name}.weight", 0, 2, 3, 1)
        x = net.add(layers.Convolution2d(stride, filters.sizes[1] // 2), x, filters, name=name)
        return net.add(layers.BatchNormalization(1e-5), x, *(constant(f"{norm}.{s}") for s in STATISTICS), name=norm)

    def relu(x: Tensor, name: str) -> Tensor:
        return net.add(layers.Activation("ReLu"), x, name=name)

    def block(x: Tensor, name: str, stride: int) -> Tensor:
        y = relu(convolution(x, f"{name}.conv1", f"{name}.bn1", stride), f"{name}.act1")
        y = convolution(y, f"{name}.conv2", f"{name}.bn2")
        x = convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride) if stride > 1 else x
        return relu(net.add(layers.ElementwiseBinary("Add"), y, x, name=f"{name}.add"), f"{name}.act2")

    scaling = ([255 * m for m in MEAN], [(255 * d) ** 2 for d in DEVIATION], [0.0] * 3, [1.0] * 3)
    x = net.input("image", ("batch", 224, 224, 3))
    x = net.add(layers.BatchNormalization(0), x, *map(net.constant, scaling), name="normalize")
    x = net.add(layers.Pooling2d("Max", 3, 2, 1), relu(convolution(x, "conv1", "bn1", 2), "act1"), name="maxpool")
    for stage in range(1, 5):
        x = block(block(x, f"layer{stage}.0", min(stage, 2)), f"layer{stage}.1", 1)
    x = net.add(layers.Mean((1, 2)), x, name="pool")
    net.output(
        net.add(layers.FullyConnected(), x, constant("fc.weight", 1, 0), constant("fc.bias"), name="fc"), "logits"
    )
    return net


def _read(path: PathLike | None) -> dict[str, Array]:
    try:
        from safetensors.numpy import load_file

        if path is None:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(REPOSITORY, "model.safetensors")
        return load_file(as_path(path))
    except ImportError:
        raise Error("ResNet-18's weights need two more packages: pip install huggingface-hub safetensors") from None
    except Exception as error:  # the two packages raise their own kinds of error
        raise Error(f"cannot get the weights from {path or REPOSITORY}: {error}") from None
