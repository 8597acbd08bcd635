"""A published file is downloaded once, and checked whenever it is used."""

from pathlib import Path

import pooch

from unstick.programs.errors import UnstickError

OFFLINE = "`unstick optimize` with no --dataset runs on the bundled sample, with no download."
TIMEOUT_SECONDS = 30


def fetch(url: str, sha256: str, path: Path) -> Path:
    if path.is_file():
        # pooch would replace such a file, which may be the user's own work.
        if pooch.file_hash(str(path)) != sha256:
            raise UnstickError(
                f"{path} is not the published file: its SHA-256 checksum should be {sha256}. "
                "Move it away to have the right one downloaded, or pass its path to --dataset "
                "to use it as your own."
            )
        return path
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
        raise UnstickError(
            f"Cannot download {path.name} ({cause}). Get it from {url} and put it in "
            f"{path.parent}. {OFFLINE}"
        ) from None
    return path
