import ast
from pathlib import Path

import octkeras

ORDER = (
    *(
        "contract",
        "private_api",
        "data",
        "runs",
        "splits",
        "layers",
        "models",
        "reliability",
        "attribution",
    ),
    *("deploy", "evaluation", "training", "commands", "cli", "experiments"),
)


LISTS = ("__init__", "__main__", "layers")  # these only gather names


def test_imports_point_up_the_layout_only():
    root, rank = Path(octkeras.__file__).parent, {name: i for i, name in enumerate(ORDER)}
    faults = []
    for path in root.rglob("*.py"):
        home = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())) if home not in LISTS else ():
            names = [a.name for a in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                if name.startswith("octkeras.") and rank[name.split(".")[1]] > rank[home]:
                    faults.append(f"{path.relative_to(root)} imports {name}")
    assert faults == []


def test_every_public_name_resolves():
    assert [getattr(octkeras, name).__name__ for name in octkeras.__all__] == octkeras.__all__
