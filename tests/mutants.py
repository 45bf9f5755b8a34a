"""Change crl_shield/safety in one small way at a time, and list what tests/safety lets through.

`python tests/mutants.py [FILE ...]` works on a temporary copy. It fails if a mutant survives that
is not listed in HARMLESS.
"""

import ast
import copy
import importlib
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 60
"""A mutant that takes longer than this counts as killed."""
HARMLESS = {
    "any negative number is no hazard's index": ["NOTHING, UNTRIED = -1, -(3)"],
    "the box is only a shortcut": [
        "elif (max(x - front, -x - back, y - left, -y - right) - radius > least):",
        "elif (min)(x - front, -x - back, y - left, -y - right) - radius >= least:",
    ],
    "names the other of two hazards that are equally near": ["if (gap - radius <= least):"],
    "speeds never rise, so the remaining ticks are skipped too": ["check.py: continue"],
    "a micron of travel": ["padded, farthest = swept.copy(), np.int32((1))"],
    "dividing by ±1 is multiplying": [
        "return support[:, None] * NORMALS + (along[:, None] * NORMALS[:, ::-1] / (-1, 1))",
        "turn = np.maximum(turn, self.turn + (angle[:, None] / (-1, 1)))",
    ],
    "numpy infers a length from any negative number": [
        "return turned(supports, turn) + shift.reshape(len(turn), *[1] * (supports.ndim - 2), -(2))"
    ],
    "changes the bulge by under 0.5%": [
        "twice, radius = np.concatenate((part, part)), (part.max() * math.cos(STEP / 2))",
        "twice, radius = np.concatenate((part, part)), part.max() / math.cos((STEP * 2))",
        "twice, radius = np.concatenate((part, part)), part.max() / math.cos(STEP / (3))",
    ],
    "a spare row that is never read": ["outlines = np.empty((HEADINGS + (2), DIRECTIONS))"],
    "leaving the loop early only saves time": ["if (least < overruns[i]):", "tubes.py: continue"],
}
"""The changed lines that no test can or should tell from the original, by the reason."""

_PAIRS = [
    *((ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.And, ast.Or), (ast.Eq, ast.NotEq)),
    *((ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Break, ast.Continue)),
    *(("min", "max"), ("minimum", "maximum"), ("sin", "cos"), ("ceil", "floor")),
]
SWAPS = {**dict(_PAIRS), **{b: a for a, b in _PAIRS}}
SWAPS |= {ast.Pow: ast.Mult, ast.FloorDiv: ast.Mult, ast.Mod: ast.Mult}
REVERSED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


def changes(node: ast.AST) -> Iterator[ast.AST]:
    """What might stand in place of this node."""

    def having(**fields: object) -> ast.AST:
        vars(changed := copy.copy(node)).update(fields)
        return changed

    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op) if type(op) in SWAPS:
            yield having(op=SWAPS[type(op)]())
        case ast.Compare(ops=[op]):
            yield from (
                having(ops=[new[type(op)]()]) for new in (SWAPS, REVERSED) if type(op) in new
            )
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            yield having(value=value + 1 if isinstance(value, int) else value * 1.1 or 0.1)
        case ast.Name(id=name) if name in SWAPS:
            yield having(id=SWAPS[name])
        case ast.Attribute(attr=name) if name in SWAPS:
            yield having(attr=SWAPS[name])
        case ast.Break() | ast.Continue():
            yield SWAPS[type(node)]()
        case ast.Expr(value=ast.Call()):
            yield ast.Pass()


def mutants(source: str) -> Iterator[tuple[int, str, str]]:
    """The line's number, the line as changed, and the whole changed source."""
    lines = source.encode().splitlines(keepends=True)  # columns count bytes
    for node in ast.walk(ast.parse(source)):
        for changed in changes(node):
            text = (
                f"({ast.unparse(changed)})"
                if isinstance(changed, ast.expr)
                else ast.unparse(changed)
            )
            first, last = node.lineno - 1, node.end_lineno - 1
            line = (
                lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
            )
            whole = b"".join([*lines[:first], line, *lines[last + 1 :]])
            yield node.lineno, line.decode().strip(), whole.decode()


def passes(folder: Path, module: str) -> bool:
    """Run the tests in a fork, the module's own first."""
    import pytest

    if not (child := os.fork()):
        try:
            signal.alarm(SECONDS)
            for stream in 1, 2:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            os.chdir(folder)
            sys.path.insert(0, str(folder))
            assert Path(importlib.import_module("crl_shield").__file__).is_relative_to(folder)
            names = dict.fromkeys([module, "convex", "hazards", "tubes", "footprint", "check"])
            options = ["-x", "--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
            os._exit(pytest.main([*options, *(f"tests/test_{name}.py" for name in names)]))
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def main(names: list[str]) -> int:
    os.environ.update(
        NUMBA_DISABLE_JIT="1", OMP_NUM_THREADS="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    for module in "numba", "pytest", "hypothesis.strategies", "scipy.spatial":
        importlib.import_module(module)  # once, and not in every fork
    from hypothesis import HealthCheck, Phase, settings

    sys.dont_write_bytecode = True
    seeded = {"derandomize": True, "deadline": None, "database": None, "phases": [Phase.generate]}
    settings.register_profile("mutants", **seeded, suppress_health_check=[*HealthCheck])
    settings.load_profile("mutants")
    count, survivors = 0, []
    with tempfile.TemporaryDirectory() as temporary:
        folder, ignore = Path(temporary), shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "crl_shield", folder / "crl_shield", ignore=ignore)
        shutil.copytree(ROOT / "tests/safety", folder / "tests", ignore=ignore)
        if not passes(folder, "check"):
            sys.exit("tests/safety fails without any change")
        safety = folder / "crl_shield/safety"
        for file in [safety / name for name in names] or sorted(safety.glob("*.py")):
            source = file.read_text()
            for number, line, mutant in sorted(mutants(source)):
                file.write_text(mutant)
                count += 1
                if passes(folder, file.stem):
                    keys = {line, f"{file.name}: {line}"}
                    why = next((why for why, lines in HARMLESS.items() if keys & {*lines}), None)
                    survivors.append(why)
                    print(f"{file.name}:{number}: {line}\n    {why or 'UNEXPLAINED'}", flush=True)
            file.write_text(source)
    print(f"{count} mutants, {len(survivors)} survived, {survivors.count(None)} unexplained")
    return int(None in survivors)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
