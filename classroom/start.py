"""Make work/, the folder for your own files. Git ignores it, so no `git restore` can touch it."""

import shutil
from pathlib import Path


def main(argv: list[str] | None = None) -> None:
    Path("work").mkdir(exist_ok=True)
    yours = Path("work", "exercises.py")
    if not yours.exists():
        shutil.copy(Path(__file__).with_name("exercises.py"), yours)
    print(f"Write your functions in {yours}, and check them with: python -m pytest classroom")


if __name__ == "__main__":
    main()
