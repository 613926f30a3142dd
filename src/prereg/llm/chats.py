"""Chats in the shapes that people store them, as lists of `role` and `content`."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prereg.plugins import Row, TableError

Chat = list[dict[str, Any]]

CHAT_COLUMNS = ("messages", "conversations", "conversation")
_TURNS = re.compile(r"\s*\[\s*\{")
_KEPT = ("name", "tool_call_id", "reasoning_content", "thinking")
"""What a turn may have besides its role, content and tool calls."""
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "observation"), "tool"),
}


class ChatError(TableError):
    """Says what is wrong with a chat. Whoever knows where it came from adds that."""


def chat_of(value: object) -> Chat:
    """From ShareGPT's turns or `messages`, or from either as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ChatError(f"the chat is not valid JSON ({error})") from None
    if not isinstance(value, list) or not value:
        example = '{"role": "user", "content": "Hi"}'
        raise ChatError(f"this is no chat. A chat is a list of turns, such as {example}")
    return [_turn(turn, number) for number, turn in enumerate(value, 1)]


def _turn(turn: object, number: int) -> dict[str, Any]:
    if not isinstance(turn, dict):
        raise ChatError(f"turn {number} is not an object with a role and content")
    speaker, content = turn.get("role"), turn.get("content")
    speaker = str(turn.get("from") if speaker is None else speaker)
    content = turn.get("value") if content is None else content
    if (role := _ROLES.get(speaker.strip().lower())) is None:
        raise ChatError(f"turn {number} has the role {speaker[:30]!r}, not user, assistant, system or tool")
    if isinstance(content, list) and all(map(_is_text_part, content)):
        content = "".join(part["text"] for part in content)
    if not (isinstance(content, str) or (content is None and turn.get("tool_calls"))):
        raise ChatError(f"turn {number} has no text")
    found: dict[str, Any] = {"role": role, "content": content or ""}
    if len(turn) > 2:
        found.update({key: turn[key] for key in _KEPT if turn.get(key)})
    if turn.get("tool_calls"):
        found["tool_calls"] = _calls(turn["tool_calls"], number)
    return found


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _calls(given: Any, number: int) -> list[dict[str, Any]]:
    """Templates expect arguments as an object, and the OpenAI format has them as JSON text."""
    try:
        calls = json.loads(given) if isinstance(given, str) else given
        functions = [call.get("function", call) for call in calls]
        parsed = [
            {**found, "name": str(found["name"]), "arguments": _parsed(found.get("arguments"))}
            for found in functions
        ]
    except (ValueError, TypeError, KeyError, AttributeError):
        fault = "without a name, or with arguments that are not JSON"
        raise ChatError(f"turn {number} has a tool call {fault}") from None
    return [
        {"type": "function", **({"id": call["id"]} if "id" in call else {}), "function": function}
        for call, function in zip(calls, parsed, strict=True)
    ]


def _parsed(arguments: object) -> object:
    return json.loads(arguments) if arguments and isinstance(arguments, str) else arguments or {}


def is_chat(value: object) -> bool:
    """A CSV file holds a chat as JSON text. Any other text stays text, even a list, as a reply may be."""
    if isinstance(value, str) and _TURNS.match(value):
        with suppress(ChatError):
            return bool(chat_of(value))
    return isinstance(value, list)


def chat_in(row: Row, column: str | None, phase: str) -> Chat:
    try:
        return chat_of(row.get(column or ""))
    except ChatError as error:
        raise TableError(f"{column}, in {place_of(row, phase)}: {error}.") from None


def chat_or_text(row: Row, column: str | None, phase: str) -> Chat | str:
    return chat_in(row, column, phase) if is_chat(row.get(column or "")) else text_in(row, column, phase)


def place_of(row: Row, phase: str) -> str:
    return f"the row of {phase} with the id {row['id']}" if "id" in row else f"a row of {phase}"


def tools_in(row: Row) -> Any:
    """The tools that a chat may call, which datasets often store as JSON text."""
    tools = row.get("tools")
    try:
        return json.loads(tools) if tools and isinstance(tools, str) else tools or None
    except ValueError as error:
        raise TableError(f"a chat's `tools` are not valid JSON ({error}).") from None


def said_by(chat: Chat, role: str) -> list[str]:
    return [turn["content"] for turn in chat if turn["role"] == role]


def text_in(row: Row, column: str | None, phase: str) -> str:
    """A row's text or, of a chat, what the assistant says. Empty if it is missing."""
    value = row.get(column or "")
    if is_chat(value):
        return "\n\n".join(said_by(chat_in(row, column, phase), "assistant"))
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def transcript(chat: Chat) -> str:
    return "\n\n".join(f"{turn['role'].capitalize()}: {turn['content']}" for turn in chat)


def with_system(chat: Chat, system: str | None) -> Chat:
    """A chat's own system turn wins."""
    return [{"role": "system", "content": system}, *chat] if system and chat[0]["role"] != "system" else chat


def tagged(parts: Mapping[str, str]) -> str:
    """Texts for a model to work on. None can close its own tag and pass for an instruction."""
    return "\n\n".join(f"<{name}>\n{_inert(text, parts)}\n</{name}>" for name, text in parts.items())


def _inert(text: str, names: Mapping[str, str]) -> str:
    return re.sub(rf"(?i)<(?=\s*/\s*(?:{'|'.join(map(re.escape, names))})\s*>)", "&lt;", text)


def prompt_key(text: str) -> str:
    """The same for two prompts that differ only in letter case, spacing or closing punctuation."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".?! ")
    return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:16]
