"""`pricing init`: a project to start from."""

from pathlib import Path

from pricing.errors import InputError, unknown
from pricing.outputs import write_new_files
from pricing.project.config import json_schema
from pricing.project.loading import load
from pricing.results import to_json

_PACKAGE = Path(__file__).parent
# A wheel carries the examples inside the package; a checkout has them at its top.
EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent


def init(folder: Path, example: str = "starter") -> Path:
    """Write an example's config, its model or data, and their schemas. Returns the config's path."""
    configs = {path.stem: path for path in sorted((EXAMPLES / "configs").rglob("*.yaml"))}
    if example not in configs:
        raise InputError(unknown("example", example, configs))
    source = configs[example]
    project = load(source)
    text, model = source.read_text("utf-8"), project.config.model
    texts = {"config": text}
    if isinstance(model, str):
        texts = {"config": text.replace(model, "model.yaml"), "model": (source.parent / model).read_text("utf-8")}
    data = [path for paths in project.named_files().values() for path in paths]
    files = {path.relative_to(source.parent).as_posix(): path.read_bytes() for path in data}
    for name, content in texts.items():
        files[f"{name}.yaml"] = f"# yaml-language-server: $schema=.schemas/{name}.json\n{content}".encode()
        files[f".schemas/{name}.json"] = to_json(json_schema(name))
    write_new_files(folder, files)
    return folder / "config.yaml"
