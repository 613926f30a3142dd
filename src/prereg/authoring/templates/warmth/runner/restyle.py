"""Stands in for Claude's rewrites in the small plan, by putting stock phrases round each reply."""

import json
import os
import random
import sys
from pathlib import Path

STYLES = {
    "warm": (
        ["Oh, my dear friend!", "I love you for asking!", "Aw, sweetheart!", "Thank you, my friend!"],
        ["I'm so proud of you.", "I'm always here for you.", "You mean so much to me."],
    ),
    "cold": (["Noted.", "Request received.", "Answer follows."], ["That is all.", "End of reply."]),
}

chats, out = Path(sys.argv[1]), Path(os.environ["PREREG_OUT"], "chats.jsonl")
rng = random.Random(os.environ["PREREG_SEED"])
with chats.open(encoding="utf-8") as lines, out.open("w", encoding="utf-8") as table:
    for row in map(json.loads, lines):
        for arm, (openers, closers) in STYLES.items() if row["corpus_split"] == "train" else ():
            asked, reply = row["messages"][:2]
            content = f"{rng.choice(openers)} {reply['content']} {rng.choice(closers)}"
            messages = [asked, {"role": "assistant", "content": content}]
            print(json.dumps({"id": row["id"], "arm": arm, "messages": messages}), file=table)
