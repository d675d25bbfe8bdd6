"""The MultiRC paragraphs that are set aside, to confirm a remedy once it has been chosen on dev."""

import corpora
import tasks
from data import Layout
from questions import Question

LONGEST = 240  # tokens: near the dev paragraphs' length, and cheap enough to score on a CPU
USED = {"train": 800, "dev": 200}  # what the quick preset trains on and scores


def questions(source: str, layout: Layout) -> list[Question]:
    """Every question on a short paragraph, of either file, that the quick preset never touches."""
    splits = corpora.load(source, USED).splits
    used = [tasks.subset(splits[split], layout, count, 0, 160) for split, count in USED.items()]
    seen = {question.passage for part in used for question in part}
    rest = [
        question for split in USED for question in splits[split] if question.passage not in seen
    ]
    return tasks.subset(rest, layout, 0, LONGEST, 0)
