"""An audit as one HTML file that needs nothing else."""

import json
from importlib.resources import files
from pathlib import Path

from crl_shield.bags.audit import Audit
from crl_shield.bags.timeline import outline
from crl_shield.support.atomic import replacing


def write_report(audit: Audit, path: Path) -> None:
    """The bag's text is only data in the page, whose script puts it into text nodes."""
    data = {
        "summary": audit.summary(),
        "zone": outline(audit.shield.tables.sweeps.parts[:1]),
        "moments": audit.timeline.moments(),
        "gaps": audit.timeline.gaps(),
    }
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    page, script = (
        files(__package__).joinpath(f"report.{end}").read_text("utf-8") for end in ("html", "js")
    )
    with replacing(path) as file:
        file.write(page.replace("/*SCRIPT*/", script).replace("/*DATA*/", text).encode())
