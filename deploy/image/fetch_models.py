"""Downloads the models of a HEEDFUL_MODEL value into the hub's cache, as the server would."""

import sys
from pathlib import Path

from heedful_model.checkpoint.hub import locate
from heedful_model.errors import LoadError

for model in filter(None, map(str.strip, sys.argv[1].split(","))):
    source = model.split("=", 1)[-1]
    if Path(source).is_dir():
        sys.exit(f"cannot bake in {source}: it is a folder, and MODEL takes hub ids")
    try:
        revision = locate(source).revision
    except LoadError as error:
        sys.exit(f"cannot bake in {source}: {error}")
    print(f"baked in {source} at {revision}")
