"""Where a local Model's files are, and which revision they are."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from unstick.errors import UnstickError
from unstick.models.cache import Cache

MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja"}


@dataclass(frozen=True)
class ModelFiles:
    """A model's folder or its repository on the Hugging Face Hub, at one revision."""

    place: str
    revision: str
    is_folder: bool

    @property
    def portable_name(self) -> str:
        """Says nothing of this machine's folders. With the revision, `locate` finds it again."""
        return f"./{Path(self.place).name}" if self.is_folder else self.place

    @property
    def arguments(self) -> dict[str, Any]:
        """For `from_pretrained`. A repository's own code is never run."""
        return {"revision": None if self.is_folder else self.revision, "trust_remote_code": False}


def locate(place: str, revision: str | None = None) -> ModelFiles:
    """Find a model's files. An earlier download is used as it is, so reruns need no network."""
    if place.startswith((".", "/", "~")):
        return _locate_folder(Path(place).expanduser(), revision)
    try:
        config = try_to_load_from_cache(place, "config.json", revision=revision)
        if not isinstance(config, str):
            config = hf_hub_download(place, "config.json", revision=revision)
    except Exception as error:
        cause = str(error).strip().splitlines()[0]
        raise UnstickError(
            f"Cannot get the model {place} from the Hugging Face Hub: {cause} "
            "Check the name, or give a folder as hf/./path."
        ) from None
    return ModelFiles(place, Path(config).parent.name, is_folder=False)


def _locate_folder(folder: Path, revision: str | None) -> ModelFiles:
    seen = Cache()
    if revision and not folder.is_dir():
        remembered = seen.get([f"folder {revision}".encode()]).values()
        folder = next((Path(path.decode()) for path in remembered), folder)
    if not (folder / "config.json").is_file():
        raise UnstickError(f"{folder} is not a model folder: it has no config.json.")
    found = _checksum(folder)
    if revision not in (None, found):
        raise UnstickError(f"The files in {folder} are not those of revision {revision}.")
    seen.put({f"folder {found}".encode(): str(folder.resolve()).encode()})
    return ModelFiles(str(folder.resolve()), found, is_folder=True)


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in MODEL_FILES:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def quieten_transformers() -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
