"""Runs the steps.json of manual.py. With no GPU, it goes on past the statements that need one."""

import ast
import json
import subprocess
from pathlib import Path

from trtmc.runtime import why_no_gpu


def main():
    cause, variables, stopped = why_no_gpu(), {}, False
    for language, text in json.loads(Path("steps.json").read_text()):
        for statement in ast.parse(text).body if language == "python" else [text]:
            try:
                if language == "python":
                    exec(compile(ast.Module([statement], []), "the manual", "exec"), variables)
                else:
                    result = subprocess.run(text, shell=True, capture_output=True, text=True)
                    print(result.stdout, end="")
                    assert result.returncode == 0, f"{text}\n{result.stderr}"
            except Exception as error:
                lacks_result = isinstance(error, NameError) or "does not exist" in str(error)
                follows = stopped and lacks_result
                if not cause or not (cause in str(error) or follows):
                    raise
                stopped = True
    if stopped:
        print("A step needs a GPU")


if __name__ == "__main__":
    main()
