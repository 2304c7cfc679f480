"""Counts the cases in the test.xml of each test that a Bazel run names in its build events."""

from __future__ import annotations

import collections
import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def _outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def main(events: str) -> int:
    total: collections.Counter[str] = collections.Counter()
    for event in map(json.loads, Path(events).read_text().splitlines()):
        if "testSummary" in event["id"] and "testSummary" not in event:
            total["failed"] += 1  # it could not be built
        if result := event.get("testResult"):
            outcomes = [
                _outcome(case)
                for output in result.get("testActionOutput", [])
                if output["name"] == "test.xml"
                for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter(
                    "testcase"
                )
            ]
            # A test that crashed may have reported no case, or only good ones.
            if result["status"] != "PASSED" and "failed" not in outcomes:
                outcomes.append("failed")
            total.update(outcomes)
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
