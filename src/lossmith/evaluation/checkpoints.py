"""An accumulator's progress as plain data. A change of meaning here needs a new `VERSION`."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from lossmith.errors import InputError
from lossmith.evaluation.progress import Chosen, Kept, Progress
from lossmith.evaluation.selection import names_of, preset_of
from lossmith.scoring.pile import Pile
from lossmith.scoring.plain import from_plain, to_plain
from lossmith.scoring.stored import restored, stored

FORMAT, VERSION = "lossmith.Accumulator", 1


class Synced(NamedTuple):
    """Which rows other processes hold too, and so must not be sent to them again."""

    token: str  # the same in all those that took part in the last sync
    since: Progress = Progress()


def to_checkpoint(
    progress: Progress, synced: Synced | None, named: Chosen, settings: dict[str, Any]
) -> dict[str, Any]:
    content = {
        "metrics": list(map(repr, named)),
        "settings": settings,
        "progress": _stored(progress),
        "synced": synced and {"token": synced.token, "since": _stored(synced.since)},
    }
    plain = to_plain(content)
    return {"format": FORMAT, "version": VERSION, "checksum": _checksum(plain), **plain}


def _checksum(plain: Mapping[str, Any]) -> int:
    """Without it, a changed total would load, and then give a wrong score or fail far from here."""
    parts = [plain[name] for name in ("metrics", "settings", "progress", "synced")]
    return zlib.crc32(json.dumps(parts, sort_keys=True).encode())


def from_checkpoint(
    checkpoint: Any, named: Chosen, settings: dict[str, Any], options: Mapping[str, Any]
) -> tuple[Progress, Synced | None]:
    if not isinstance(checkpoint, Mapping) or checkpoint.get("format") != FORMAT:
        raise InputError("This is not what Accumulator.state_dict() gave.")
    try:
        if checkpoint["version"] > VERSION:
            raise InputError(
                f"The state is of version {checkpoint['version']}, and this lossmith reads up to "
                f"version {VERSION}. Upgrade lossmith."
            )
        if checkpoint["checksum"] != _checksum(checkpoint):
            raise InputError("The state is damaged: it has changed since state_dict() gave it.")
        found = from_plain(dict(checkpoint))
        _check_same("metrics", found["metrics"], list(map(repr, named)))
        for name, value in found["settings"].items():
            _check_same(name, value, settings[name])
        progress, synced = _restored(found["progress"], named, options), found["synced"]
        if synced:
            synced = Synced(synced["token"], _restored(synced["since"], named, options))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, EOFError) as error:
        raise InputError(f"The state is damaged or incomplete: {error!r}.") from error
    return progress, synced


def _check_same(what: str, then: Any, now: Any) -> None:
    if then != now:
        raise InputError(
            f"The state was stored with {what}={then!r}, but this accumulator has {now!r}."
        )


def _stored(progress: Progress) -> dict[str, Any]:
    choices = []
    for metrics, kept in progress.kept.items():
        choice: dict[str, Any] = {"metrics": list(map(repr, metrics))}
        if isinstance(kept, InputError):
            choice["error"] = str(kept)
        else:
            choice["by baseline"] = [stored(x.whole(), names_of(metrics)) for x in kept.piles]
        choices.append(choice | {"names": list(map(str, metrics))})
    return {"models": list(progress.models), "rows": progress.rows, "choices": choices}


def _restored(found: Mapping[str, Any], named: Chosen, options: Mapping[str, Any]) -> Progress:
    kept: dict[Chosen, Kept | InputError] = {}
    models = tuple(found["models"])
    for choice in found["choices"]:
        metrics = named or preset_of(choice["names"], choice["metrics"], options)
        _check_same("metrics", choice["metrics"], list(map(repr, metrics)))
        if "error" in choice:
            kept[metrics] = InputError(choice["error"])
            continue
        each = (restored(x, metrics, names_of(metrics), len(models)) for x in choice["by baseline"])
        kept[metrics] = Kept([Pile((state,)) for state in each], None)
    return Progress(kept, models, found["rows"])
