"""Migration of tagger format 1 to format 2. All other modules read format 2 only."""

from typing import Any

from poe_cvx.files import locations
from poe_cvx.files.validation import validate_strings


def migrate_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Return the format 2 equivalent of archive `content`, without modifying it. Format 2 content is unchanged.

    Format 1 is recognised by its fields, because a model file embeds a "scorer" with no tagger version and no "index".

    - The scorer has no "fusion" and its discriminative stage has no "word_mixing". Both become None.
    - The index has absolute paths, and the tagger file's directory as "saved_in". The paths become relative to that
      directory. The absolute ones go into "locations" instead of a cache key, so that loading writes nothing.
    """
    scorer = {"fusion": None, **content["scorer"]}
    if scorer["discriminative"]:
        scorer["discriminative"] = {"word_mixing": None, **scorer["discriminative"]}
    migrated = {**content, "scorer": scorer}
    if "saved_in" in content.get("index", ()):
        index = migrated["index"] = dict(content["index"])
        (tagger_directory,) = validate_strings([index.pop("saved_in")])
        absolute_paths = validate_strings(index["songs"]["path"])
        relative_paths = [
            locations.make_relative_path(path, tagger_directory or ".") or path for path in absolute_paths
        ]
        index["songs"] = {**index["songs"], "path": relative_paths}
        index["locations"] = {"path": absolute_paths}
    return migrated
