"""How much of what is learned is right, and how many of the facts are found, on a real model.

    python bench/learning.py --upstream http://127.0.0.1:11434/v1 --model NAME [--part tune] [--per-chat 6] [--show]

learning.jsonl holds model-written, model-labelled messages. Each of `facts` is a pattern that some item from that
message must match. An item is right if it matches one of them or of `also`, which are true but not required.
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

from backstory import Memory


def learn(rows: list[dict], arguments: argparse.Namespace) -> list[list[str]]:
    """The texts of the items that each message gave."""
    size = arguments.per_chat
    with tempfile.TemporaryDirectory() as folder:
        file, models = (
            Path(folder, "chats.jsonl"),
            dict.fromkeys(("extract_model", "consolidation_model"), arguments.model),
        )
        with file.open("w", encoding="utf-8") as chats:
            for start in range(0, len(rows), size):
                turns = [[("user", row["text"]), ("assistant", "I see.")] for row in rows[start : start + size]]
                messages = [{"role": role, "content": text} for turn in turns for role, text in turn]
                print(json.dumps({"id": str(start), "messages": messages}), file=chats)
        with Memory(Path(folder, "home"), upstream=arguments.upstream, context_tokens=4096, **models) as memory:
            memory.import_chats(file)
            for failure in memory.learning.run().failures:
                print(failure)
            found: list[list[str]] = [[] for _ in rows]
            # The messages are not one person's, so an item that another has superseded still counts.
            for item in memory.learned.items(superseded=True):
                for finding, source in zip(item.findings, item.sources, strict=True):
                    found[int(source.chat) + source.message // 2].append(finding.text)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--upstream", required=True)
    parser.add_argument("--model", default="")
    parser.add_argument("--messages", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    parser.add_argument("--part", choices=["tune", "test", "hard", "unseen"], default="test")
    parser.add_argument("--per-chat", type=int, default=1, help="messages in each chat")
    parser.add_argument("--show", action="store_true", help="print every item and every miss")
    arguments = parser.parse_args()
    lines = arguments.messages.read_text(encoding="utf-8").splitlines()
    rows, start = [row for row in map(json.loads, lines) if row["part"] == arguments.part], time.monotonic()
    right, found = [], []
    for row, items in zip(rows, learn(rows, arguments), strict=True):
        allowed = row["facts"] + row.get("also", [])
        verdicts = {item: any(re.search(pattern, item, re.IGNORECASE) for pattern in allowed) for item in items}
        hits = {fact: any(re.search(fact, item, re.IGNORECASE) for item in items) for fact in row["facts"]}
        right += verdicts.values()
        found += hits.values()
        if arguments.show and (verdicts or hits):
            print(repr(row["text"][:120]))
            print(*(f"  {'right' if ok else 'WRONG'}: {item}\n" for item, ok in verdicts.items()), sep="", end="")
            print(*(f"  MISSED: {fact}\n" for fact, hit in hits.items() if not hit), sep="", end="")
    print(f"{len(rows)} messages in {time.monotonic() - start:.0f} s")
    print(f"Items right: {sum(right)} of {len(right)} ({sum(right) / max(1, len(right)):.0%})")
    print(f"Facts found: {sum(found)} of {len(found)} ({sum(found) / len(found):.0%})")


if __name__ == "__main__":
    main()
