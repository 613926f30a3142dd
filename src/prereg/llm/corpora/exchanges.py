"""Trimming a conversation to what can be trained on, or to what can be held out as a test."""

from itertools import pairwise

from prereg.llm.chats import Chat, turn_positions


def training_chats(conversation: Chat, *, as_pairs: bool) -> list[Chat]:
    """Return the conversation as one chat or, with `as_pairs`, as a chat for each exchange.

    Each has the conversation's system turn, begins with the user and ends with the assistant. A chat in
    which the assistant says nothing is left out, so the list may be empty.
    """
    system = conversation[:1] if conversation[0]["role"] == "system" else []
    parts = _pairs(conversation) if as_pairs else [_from_first_prompt_to_last_reply(conversation)]
    return [system + turns for turns in parts if _has_reply(turns)]


def first_exchange(chat: Chat) -> Chat:
    """Return the chat up to, and without, the user's second turn."""
    prompts = turn_positions(chat, "user")
    return chat[: prompts[1]] if len(prompts) > 1 else chat


def _pairs(conversation: Chat) -> list[Chat]:
    pairs = []
    for turn, next_turn in pairwise(conversation):
        if turn["role"] == "user" and next_turn["role"] == "assistant":
            pairs.append([turn, next_turn])
    return pairs


def _from_first_prompt_to_last_reply(conversation: Chat) -> Chat:
    start = 0
    stop = len(conversation)
    while start < stop and conversation[start]["role"] != "user":
        start += 1
    while start < stop and conversation[stop - 1]["role"] != "assistant":
        stop -= 1
    return conversation[start:stop]


def _has_reply(turns: Chat) -> bool:
    for turn in turns:
        if turn["role"] == "assistant" and (turn["content"].strip() or turn.get("tool_calls")):
            return True
    return False
