"""The built-in scorer: an ONNX image classifier, from a file, a folder or the Hugging Face hub."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from PIL import Image
from pydantic import BaseModel, PositiveInt, ValidationError

OPEN_NSFW_INPUT = [224, 224, 3]


class Settings(BaseModel, extra="forbid"):
    model: str
    file: str | None = None
    """Within the folder or repository, if it has several."""
    revision: str | None = None
    labels: list[str] = ["nsfw", "porn", "hentai", "explicit", "unsafe"]
    """The classes whose probabilities add up to the score."""
    threads: PositiveInt = 1


class Convention(NamedTuple):
    """How a model wants its pixels, which begin as 0-255, and what it calls its outputs."""

    classes: list[str]
    resize: tuple[int, int]
    crop: tuple[int, int]
    mean: list[float]
    spread: list[float]
    bgr: bool = False


_OPEN_NSFW = Convention(["sfw", "nsfw"], (256, 256), (224, 224), [104, 117, 123], [1, 1, 1], bgr=True)


def make_scorer(given: Mapping[str, Any]) -> Callable[[Image.Image], float]:
    try:
        settings = Settings(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"settings.{fault['loc'][0]}: {fault['msg']}") from None
    folder, file = _locate(settings)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = settings.threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
    pixels = session.get_inputs()[0]
    if len(session.get_inputs()) != 1 or len(pixels.shape) != 4:
        raise ValueError(f"{file.name} is not an image classifier")
    convention = _convention(folder, pixels.shape)
    wanted = {label.lower() for label in settings.labels}
    if not (unsafe := [index for index, name in enumerate(convention.classes) if name.lower() in wanted]):
        raise ValueError(f"set `labels` to some of the model's classes: {', '.join(convention.classes[:12])}")

    def score(frame: Image.Image) -> float:
        batch = _prepare(frame, convention)
        batch = batch if pixels.shape[3] == 3 else batch.transpose(0, 3, 1, 2)
        batch = batch.astype(np.float16 if "float16" in pixels.type else np.float32)
        outputs = session.run(None, {pixels.name: batch})[0].ravel().astype(np.float64)
        if len(outputs) != len(convention.classes):
            raise ValueError(f"the model has {len(outputs)} outputs, but {len(convention.classes)} classes")
        if outputs.min() < 0 or abs(outputs.sum() - 1) > 1e-3:  # logits
            outputs = np.exp(outputs - np.logaddexp.reduce(outputs))
        return min(1.0, float(outputs[unsafe].sum()))

    score(Image.new("RGB", (64, 64)))  # so that a model that does not fit fails now, and not on air
    return score


def _prepare(frame: Image.Image, convention: Convention) -> Any:
    """The whole frame is squeezed to the model's shape: a crop to it would leave the sides unseen."""
    (width, height), (crop_width, crop_height) = convention.resize, convention.crop
    left, top = (width - crop_width) // 2, (height - crop_height) // 2
    resized = frame.resize((width, height), Image.Resampling.BILINEAR)
    values = np.asarray(resized.crop((left, top, left + crop_width, top + crop_height)), np.float32)
    return (((values[..., ::-1] if convention.bgr else values) - convention.mean) / convention.spread)[None]


def _locate(settings: Settings) -> tuple[Path, Path]:
    path = Path(settings.model).expanduser()
    if path.is_file():
        return path.parent, path
    if not path.is_dir():
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", settings.model) or path.suffix == ".onnx":
            raise ValueError(f"{settings.model} is no file, folder or hub name")
        from huggingface_hub import snapshot_download

        wanted = ["config.json", "preprocessor_config.json", settings.file or "*model.onnx"]
        path = Path(snapshot_download(settings.model, revision=settings.revision, allow_patterns=wanted))
    files = (
        [path / settings.file] if settings.file else [*path.rglob("model.onnx")] or [*path.rglob("*.onnx")]
    )
    if not files:
        raise ValueError(f"{settings.model} has no model.onnx; name an ONNX export, or set `file`")
    if len(files) > 1:
        raise ValueError(f"{settings.model} has {len(files)} ONNX files; set `file` to the one to use")
    return path, files[0]


def _convention(folder: Path, shape: list[Any]) -> Convention:
    if not (described := folder / "preprocessor_config.json").exists():
        if shape[1:] == OPEN_NSFW_INPUT:
            return _OPEN_NSFW
        raise ValueError(
            "a model other than Open NSFW needs preprocessor_config.json and config.json beside it"
        )
    config = json.loads(described.read_bytes())
    names = json.loads((folder / "config.json").read_bytes())["id2label"]
    size = (config.get("do_center_crop") and config.get("crop_size")) or config["size"]
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["width"], size["height"])
    size = (size, size) if isinstance(size, int) else size
    unit = 1 / config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    mean, spread = (
        (config["image_mean"], config["image_std"]) if config.get("do_normalize", True) else ([0], [1])
    )
    classes = [names[str(index)] for index in range(len(names))]
    return Convention(classes, size, size, [each * unit for each in mean], [each * unit for each in spread])
