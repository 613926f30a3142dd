"""Parsing chats from the shapes in which people store them.

A parsed chat is a list of turns. Each turn has a `role`, which is user, assistant, system or tool, and a
`content`, which is a string. The order of a turn's keys is fixed, because `corpus` hashes it into ids.
"""

import json
import re
from typing import Any

from prereg.plugins import TableError

Turn = dict[str, Any]
Chat = list[Turn]

CHAT_COLUMNS = ("messages", "conversations", "conversation")
"""The names that datasets give to a column of chats."""

_JSON_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_OPTIONAL_KEYS = ("name", "tool_call_id", "reasoning_content", "thinking")
"""What a turn may have besides its role, content and tool calls."""
_USUAL_ROLES = ("user", "assistant")
_ROLE_OF_SPEAKER = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "model": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "observation": "tool",
}


class ChatError(TableError):
    """The error says what is wrong with a chat. A caller that knows where the chat came from adds that."""


def parse_chat(value: object) -> Chat:
    """Return the chat in a list of ShareGPT's turns or of `messages`, or in either of them as JSON text.

    Raises ChatError if the value is no chat.
    """
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ChatError(f"the chat is not valid JSON ({error})") from None
    if not isinstance(value, list) or not value:
        example = '{"role": "user", "content": "Hi"}'
        raise ChatError(f"this is no chat. A chat is a list of turns, such as {example}")
    return [_parse_turn(turn, number) for number, turn in enumerate(value, 1)]


def _parse_turn(stored: object, number: int) -> Turn:
    if not isinstance(stored, dict):
        raise ChatError(f"turn {number} is not an object with a role and content")
    role, content = stored.get("role"), stored.get("content")
    if len(stored) == 2 and role in _USUAL_ROLES and isinstance(content, str):
        return {"role": role, "content": content}  # Nearly every turn is so already.
    turn: Turn = {"role": _parse_role(stored, number), "content": _parse_content(stored, number)}
    for key in _OPTIONAL_KEYS:
        if stored.get(key):
            turn[key] = stored[key]
    if stored.get("tool_calls"):
        turn["tool_calls"] = _parse_tool_calls(stored["tool_calls"], number)
    return turn


def _parse_role(stored: Turn, number: int) -> str:
    speaker = stored.get("role")
    if speaker is None:
        speaker = stored.get("from")
    role = _ROLE_OF_SPEAKER.get(str(speaker).strip().lower())
    if role is None:
        shown = str(speaker)[:30]
        raise ChatError(f"turn {number} has the role {shown!r}, not user, assistant, system or tool")
    return role


def _parse_content(stored: Turn, number: int) -> str:
    content = stored.get("content")
    if content is None:
        content = stored.get("value")
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(map(_is_text_part, content)):
        return "".join(part["text"] for part in content)
    if content is None and stored.get("tool_calls"):
        return ""
    raise ChatError(f"turn {number} has no text")


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _parse_tool_calls(calls: Any, number: int) -> list[dict[str, Any]]:
    try:
        if isinstance(calls, str):
            calls = json.loads(calls)
        return [_parse_tool_call(call) for call in calls]
    except (ValueError, TypeError, KeyError, AttributeError):
        fault = "without a name, or with arguments that are not JSON"
        raise ChatError(f"turn {number} has a tool call {fault}") from None


def _parse_tool_call(stored: Any) -> dict[str, Any]:
    function = stored.get("function", stored)
    arguments = function.get("arguments") or {}
    # Chat templates expect the arguments as an object, and OpenAI's format has them as JSON text.
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    call: dict[str, Any] = {"type": "function"}
    if "id" in stored:
        call["id"] = stored["id"]
    call["function"] = {**function, "name": str(function["name"]), "arguments": arguments}
    return call


def is_chat(value: object) -> bool:
    """Return whether a table's value is meant as a chat, and not as a text.

    A CSV file holds a chat as JSON text. Any other text stays text, even a JSON list, as a reply may be one.
    """
    if isinstance(value, list):
        return True
    if not isinstance(value, str) or not _JSON_LIST_OF_OBJECTS.match(value):
        return False
    try:
        parse_chat(value)
    except ChatError:
        return False
    return True


def said_by(chat: Chat, role: str) -> list[str]:
    """Return the content of each turn that has this role."""
    return [turn["content"] for turn in chat if turn["role"] == role]


def turn_positions(chat: Chat, *roles: str) -> list[int]:
    """Return the position in the chat of each turn that has one of these roles."""
    return [position for position, turn in enumerate(chat) if turn["role"] in roles]


def up_to_last_prompt(chat: Chat) -> Chat:
    """Return the chat up to the last turn of the user or a tool, which is empty if there is none."""
    positions = turn_positions(chat, "user", "tool")
    return chat[: positions[-1] + 1] if positions else []


def transcript(chat: Chat) -> str:
    """Return the chat as plain text, with the speaker before each turn."""
    return "\n\n".join(f"{turn['role'].capitalize()}: {turn_text(turn)}" for turn in chat)


def turn_text(turn: Turn) -> str:
    """Return what a turn says, followed by a line for each tool that it calls."""
    lines = [turn["content"]] if turn["content"] else []
    for call in turn.get("tool_calls", ()):
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        lines.append(f"[calls the tool {call['function']['name']} with {arguments}]")
    return "\n".join(lines)


def with_system(chat: Chat, system: str | None) -> Chat:
    """Return the chat with this system prompt in front, unless it has a system turn of its own."""
    if not system or chat[0]["role"] == "system":
        return chat
    return [{"role": "system", "content": system}, *chat]
