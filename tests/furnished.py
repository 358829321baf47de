"""A small store with something of every kind, all of it made up."""

import json
import re
from datetime import datetime, timedelta

from scripted import Chat

from backstory.base.history import USER
from backstory.kinds.archive import Header, Message
from backstory.kinds.kind import Place

LESSONS = {
    "My balcony faces north and gets three hours of sun": "User's balcony faces north and gets three hours of sun",
    "I always bake bread on Sundays": "User bakes bread on Sundays",
    "I prefer trains to flying": "User prefers trains to flying",
}
CHATS = {
    "Herbs for a shady balcony": [
        "My balcony faces north and gets three hours of sun. Which herbs would grow there?",
        "Mint, parsley and chives all do well in shade. Keep the mint in a pot of its own, because it spreads.",
        "How often should I water them?",
        "When the top two centimetres of soil are dry, which in shade is about twice a week.",
    ],
    "Sourdough that will not rise": [
        "I always bake bread on Sundays. Why is my loaf so dense?",
        "The starter is probably weak. Feed it twice on Saturday, and use it once it has **doubled**.",
    ],
    "A week by rail": [
        "I prefer trains to flying. What would make a good week in the Alps?",
        "Take the slow line from Chur to Tirano, and stop for two nights on the way.",
    ],
}
NOTE = """Start seeds indoors, and move them out after the last frost.

## What goes where

| Plant | Pot | Litres |
|---|---|--:|
| Mint | Its own | 5 |
| Parsley and chives | The long trough | 12 |

## Each week

- Turn the pots by a quarter
- Pinch out flowers, so that the herbs keep their taste
"""


def learning(body):
    """A model that learns the lessons, and merges nothing."""
    lines = re.findall(r"(?m)^(\d+)\. (.*?)\.?$", body["messages"][-1]["content"])
    if not body.get("response_format"):
        return "Fine."
    return json.dumps({number: [LESSONS[line], "years"] for number, line in lines if line in LESSONS})


def furnish(memory, model, url):
    model.respond = learning
    model.load(4096)
    for days, (title, texts) in enumerate(CHATS.items(), 1):
        created = (datetime.now() - timedelta(days=days * 9)).isoformat(timespec="seconds")
        messages = [Message(role=("user", "assistant")[i % 2], content=text) for i, text in enumerate(texts)]
        memory.chats.append(Header(id=title.split()[0].lower(), title=title, created=created), messages)
    memory.learning.run()
    memory.remember("User diet: vegetarian")
    memory.remember("User units: metric")
    memory.remember("User units: cups and spoons", "chat", Place("sourdough"))
    memory.save("herbs", "garden", "shade-herbs", [1, 2])
    memory.save("sourdough", "kitchen", "dense-loaf")
    with memory.home.change(USER) as change:
        memory.notes.write_note("Planting plan", NOTE, change, ["garden", "spring"], "Which herbs go in which pot.")
    with memory.home.change(USER) as change:
        memory.notes.write_skill("scale-a-recipe", "Use when a recipe serves too few.", "1. Weigh it all.", change)
    memory.catch_up()
    chat = Chat(url, "You are a helpful assistant.", chat="supper", chat_name="Supper from the balcony")
    model.replies = [
        "Make a **herb tabbouleh**: 150 g of bulgur, two big handfuls of your parsley, a little mint and chives, "
        "lemon and olive oil. It is vegetarian, and goes well with Sunday’s bread.",
        "Cut the outer stems at the base, and take no more than a third of each plant.",
    ]
    chat.say("What can I cook tonight with the herbs on my balcony?")
    chat.say("How much can I cut at once?")
    return chat
