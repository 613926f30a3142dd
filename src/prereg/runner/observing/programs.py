"""Telling which of the programs that a cell starts read files without being traced."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from prereg.runner.observing.file_kinds import MAKEFILES

SHELLS = frozenset(("sh", "bash", "dash"))

_HARMLESS = re.compile(
    r"""
    git | git-lfs | uname | hostname | whoami | id | nproc | lscpu | free | df | ps | date | nvidia-smi
    | ldconfig | sysctl | sw_vers | getconf | file | which | stty | tput | echo | true | false | sleep | kill
    | mkdir | rocm-smi | scontrol | squeue | sinfo | wandb-core | torch_shm_manager
    """,
    re.VERBOSE,
)
"""These programs report on the machine or the repository, and take no settings from the study's files."""
_FILTERS = frozenset(("grep", "head", "tail", "wc", "cut", "sort", "tr", "uniq"))
_LAUNCHERS = re.compile(r"\b(srun|sbatch|ssh|mpirun|mpiexec|pdsh)\b")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_ISOLATING_OPTION = re.compile(r"-[a-zA-Z]*[IES][a-zA-Z]*")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_SHELL_VARIABLE = re.compile(r"\$[{(]?([A-Za-z_]\w*)")
_SHELL_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_SHELL_WORD = re.compile(r"[^\s`;|&<>()=]+")
_USES_FILES = re.compile(r"[<`(\n]|>(?!>?\s*(&|/dev/null|\"?\$\{?PREREG_))")
_SEPARATORS = ("|", "||", "&&", ";", "&")
_MOST_SCRIPT_BYTES = 1_000_000


class ShellScript(NamedTuple):
    """A command that has a shell run one file."""

    shell: list[str]
    """The shell, with its options."""
    file: str
    arguments: list[str]

    def command_reading(self, copy: str) -> list[str]:
        """Return a command that runs a copy of the file, and still has the file's own name as `$0`."""
        return [*self.shell, "-c", f". {shlex.quote(copy)}", self.file, *self.arguments]


class Programs:
    """What is known of the programs that one cell has started."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.untraced: set[str] = set()
        """The names of the programs whose reads cannot be seen."""
        self.expects_tracing = False
        self.has_untraced_python = False
        self.reaches_other_machines = False
        self.words: set[str] = set()
        """Every argument, since any may name a file."""
        self.shell_code: list[str] = []
        """The shell scripts, lines of shell and makefiles that were run."""
        self.variables: set[str] = set()
        """The variables that those mention."""

    def named_files(self) -> set[str]:
        """Return every argument and every word of shell code, with variables filled in. Any may be a path."""
        words = set(self.words)
        for code in self.shell_code:
            for word in _SHELL_WORD.findall(re.sub("[\"'\0]", "", code)):
                words.add(os.path.expanduser(os.path.expandvars(word)))
        return words

    def add(self, command: list[str], *, keeps_tracing: bool = True) -> None:
        words = _without_assignments(command)
        if not words:
            return
        name = os.path.basename(words[0])
        if _HARMLESS.fullmatch(name) or words[1:] == ["--version"]:
            return
        self.words.update(words)
        self.words.update(word.partition("=")[2] for word in words)
        if is_python(self._root, words[0]):
            self.expects_tracing = True
            if not keeps_tracing or _is_isolated(words):
                self.untraced.add(name)
                self.has_untraced_python = True
        elif name in SHELLS and len(words) > 2 and words[1] == "-c":
            self._add_shell_line(name, words[2], keeps_tracing)
        else:
            self.untraced.add(name)
            self.reaches_other_machines |= bool(_LAUNCHERS.search(name))
            self._add_script(words)

    def _add_shell_line(self, shell: str, line: str, keeps_tracing: bool) -> None:
        """A shell that only starts other programs reads nothing itself."""
        self._note_shell_code(line)
        commands = _simple_commands(line)
        if commands is None:
            self.untraced.add(shell)
            return
        for command in commands:
            self.add(command, keeps_tracing=keeps_tracing and "PYTHONPATH=" not in line)

    def _add_script(self, words: list[str]) -> None:
        script = shell_script(self._root, words)
        files = [script.file] if script else []
        if os.path.basename(words[0]) == "make":
            files = [name for name in MAKEFILES if (self._root / name).is_file()]
            self.words.update(files)
        for file in files:
            self._note_shell_code(text_in(self._root / file))

    def _note_shell_code(self, code: str) -> None:
        code = _SHELL_COMMENT.sub("", code)
        self.shell_code.append(code)
        self.variables.update(_SHELL_VARIABLE.findall(code))
        self.reaches_other_machines |= bool(_LAUNCHERS.search(code))


def is_python(root: Path | str, program: str) -> bool:
    """Return whether a program is Python, or a script that Python runs."""
    return bool(_PYTHON.fullmatch(os.path.basename(program))) or "python" in _first_line(Path(root), program)


def shell_script(root: Path, words: list[str], first_line: str | None = None) -> ShellScript | None:
    """Return the parts of a command such as `bash -e run.sh x` or `./run.sh x`, or None for any other."""
    if os.path.basename(words[0]) in SHELLS:
        for position, word in enumerate(words[1:], 1):
            if not word.startswith("-"):
                return ShellScript(words[:position], word, words[position + 1 :])
            if not re.fullmatch(r"-[euxv]+", word):
                break
        return None
    if "/" not in words[0]:
        return None
    if first_line is None:
        first_line = _first_line(root, words[0])
    interpreter = first_line.removeprefix("#!").split()
    if interpreter[:1] == ["/usr/bin/env"]:
        interpreter = interpreter[1:]
    if interpreter and os.path.basename(interpreter[0]) in SHELLS:
        return ShellScript(interpreter, words[0], words[1:])
    return None


def _without_assignments(words: list[str]) -> list[str]:
    """Return a command without a leading `env`, or the variables that it sets."""
    for position, word in enumerate(words):
        is_plain_env = os.path.basename(word) == "env" and not "".join(words[1:2]).startswith("-")
        if not (is_plain_env or word == "exec" or _ASSIGNMENT.fullmatch(word)):
            return words[position:]
    return []


def _is_isolated(words: list[str]) -> bool:
    """Return whether a Python command has an option that keeps `sitecustomize` from being imported."""
    for word in words[1:]:
        if _ISOLATING_OPTION.fullmatch(word) and not word.startswith(("-m", "-c", "-W", "-X")):
            return True
        if not word.startswith("-") or word in ("-m", "-c"):
            break
    return False


def _simple_commands(line: str) -> list[list[str]] | None:
    """Return the commands in a line of shell, or None if the shell itself may read or write a file."""
    if _USES_FILES.search(line):
        return None
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return None
    commands: list[list[str]] = [[]]
    for previous, word in zip(["", *words], words, strict=False):
        if word in _SEPARATORS:
            commands.append([])
        elif previous == "|" and word in _FILTERS:
            commands[-1].append("true")  # a filter reads the pipe
        else:
            commands[-1].append(word)
    return commands


def _first_line(root: Path, program: str) -> str:
    """Return a script's `#!` line, or nothing if the program has none."""
    file = root / program if "/" in program else shutil.which(program)
    start = text_in(Path(file), 500) if file else ""
    return start.partition("\n")[0] if start.startswith("#!") else ""


def text_in(file: Path, size: int = _MOST_SCRIPT_BYTES) -> str:
    """Return the start of a file, or nothing if it cannot be read."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ""
    with file.open("rb") as stream:
        return stream.read(size).decode(errors="replace")
