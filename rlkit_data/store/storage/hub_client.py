"""What reading from the hub and publishing to it share: naming a repository, and explaining faults."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from rlkit_data.errors import DatasetNotFoundError, RlkitError, StorageError, UnreachableError, require

if TYPE_CHECKING:
    import huggingface_hub
    from huggingface_hub import constants, errors, utils
else:
    huggingface_hub = require("huggingface_hub", "hub")
    # The package loads its modules only on demand.
    constants, errors, utils = (
        require(f"huggingface_hub.{name}", "hub") for name in ("constants", "errors", "utils")
    )

_NAME = re.compile(r"(?:hf://datasets/)?([\w.-]+/[\w.-]+)(?:@(.+?))?/?", re.ASCII)
_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that has access to it"


@dataclass(frozen=True)
class Repository:
    """`ref` is a branch, tag or commit of the hub's own history; None stands for `main`."""

    name: str
    ref: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _NAME.fullmatch(text)
        with contextlib.suppress(ValueError):
            if match:
                utils.validate_repo_id(match[1])
                return cls(match[1], match[2])
        raise RlkitError(
            f"'{text}' names no dataset on the hub. Write OWNER/NAME or hf://datasets/OWNER/NAME."
        )

    @property
    def url(self) -> str:
        return f"hf://datasets/{self.name}{f'@{self.ref}' if self.ref else ''}"

    @contextlib.contextmanager
    def explained(self, assurance: str = "") -> Iterator[None]:
        """Turn the client's many errors into ours, with the fix. `assurance` ends each message."""
        try:
            yield
        except RlkitError:
            raise
        except Exception as error:  # A dropped connection has a type of whichever HTTP library is in use.
            kind, text = _explanation(error)
            raise kind(f"{self.url}: {text}. {assurance}".rstrip()) from error


def _explanation(error: BaseException) -> tuple[type[RlkitError], str]:
    chain = [error]
    while chain[-1].__cause__ is not None:  # The client wraps the fault of a download or an upload.
        chain.append(chain[-1].__cause__)
    refusal = next((link for link in chain if isinstance(link, errors.HfHubHTTPError)), None)
    if refusal is None:
        detail = str(chain[-1]).partition("\n")[0].rstrip(".") or type(chain[-1]).__name__
        if isinstance(error, errors.OfflineModeIsEnabled):
            return UnreachableError, "HF_HUB_OFFLINE is set. Unset it to reach the hub"
        if isinstance(error, errors.LocalEntryNotFoundError):
            return UnreachableError, "the hub cannot be reached, and this is not cached. Go online once"
        if isinstance(error, OSError) and error.filename:
            return StorageError, f"{error.filename}: {error.strerror}. Free some space, or set HF_HOME"
        return UnreachableError, f"the connection failed ({detail}). Check the network, then run again"
    status, said = refusal.response.status_code, f" ({refusal.server_message})" * bool(refusal.server_message)
    if isinstance(refusal, errors.RevisionNotFoundError):
        return DatasetNotFoundError, "there is no such branch, tag or commit. Check what follows the @"
    if isinstance(refusal, errors.GatedRepoError):
        return StorageError, f"this dataset is gated. Ask for access on its page on the hub. {_LOG_IN}"
    if isinstance(refusal, errors.RepositoryNotFoundError) and refusal.response.request.method == "GET":
        return DatasetNotFoundError, f"there is no such dataset, or it is private. Check the name. {_LOG_IN}"
    if status in (402, 403, 413) and re.search("storage|quota", said, re.IGNORECASE):
        fix = "Free some there or raise the plan, then run again"
        return StorageError, f"the account has no space left on the hub{said}. {fix}"
    if status in (401, 403):
        return StorageError, f"the hub did not accept the token{said}. {_LOG_IN}"
    if status in (409, 412):
        return StorageError, "someone else published at the same time. Run again to see how the two differ"
    if status == 429:
        return StorageError, f"the hub's rate limit is reached{said}. Wait {_pause(refusal)}, then run again"
    fix = "Run again later" if status >= 500 else "Correct that, then run again"
    return StorageError, f"the hub answered with status {status}{said}. {fix}"


def _pause(refusal: Any) -> str:
    """How long a rate limit lasts. That on commits is counted by the hour, and the others by five minutes."""
    if (seconds := refusal.response.headers.get("Retry-After", "")).isdigit():
        return f"{seconds} seconds"
    return "an hour" if re.search("hour|commits", refusal.server_message or "") else "five minutes"
