"""Models on the Hugging Face Hub, named "hf:owner/name" or "hf:owner/name@revision"."""

from pathlib import Path

from zoo.core.errors import ZooError
from zoo.core.markers import HUB_PREFIX


def as_local(source: str | Path, *patterns: str) -> Path:
    """A path as it is, or the folder of a hub model, with the files that match downloaded unless cached."""
    if not str(source).startswith(HUB_PREFIX):
        return Path(source).expanduser()
    from huggingface_hub import snapshot_download

    repository, _, revision = str(source).removeprefix(HUB_PREFIX).partition("@")
    try:
        return Path(snapshot_download(repository, revision=revision or None, allow_patterns=list(patterns)))
    except Exception as error:  # the hub passes on its HTTP client's errors, which share no base with its own
        cause = str(error).strip().partition("\n")[0]
        advice = "Check the name, or download the model elsewhere and give its folder."
        raise ZooError(f"{source} could not be downloaded: {cause}\n{advice}") from error


def pinned(source: str) -> str:
    """A hub model's name with the revision that was last fetched for it, if any was. It asks only the cache."""
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(source.removeprefix(HUB_PREFIX), allow_patterns=[], local_files_only=True)
    except FileNotFoundError:
        return source
    return f"{source}@{Path(folder).name}"
