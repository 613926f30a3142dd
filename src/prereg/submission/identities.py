"""Gathering what would identify a study's authors, from its records, from git and from this machine."""

import getpass
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from prereg.ledger.git.repository import Repository
from prereg.ledger.record import Record
from prereg.registry.format.phase import Phase
from prereg.registry.format.records import PlanEntry, Result, Run, Seal, body_of
from prereg.registry.planfile.markdown import names_in_front_matter
from prereg.submission.texts import maskable_texts
from prereg.workspace.workspace import Workspace

_NAME_AND_ADDRESS = re.compile(r"(.*?)\s*<(.*)>")
_HOME = re.compile(r"/(?:home\d*|homes|Users|users|user|u|scratch)(?=/([\w.-]+))")
_ABSOLUTE_PATH = re.compile(r"/(\S+)/[^/\s]*")
_SYSTEM_FOLDERS = ("bin", "dev", "etc", "lib", "proc", "sys", "usr")
_COMMON_FOLDERS = frozenset((".venv", "bin", "conda", "mnt", "opt", "venv", "workspace"))
_REMOTE = re.compile(r"(?:\w+://)?(?:([^@/:]+)(?::[^@/]*)?@)?([\w.-]+)(?::\d+(?=/))?[:/]+(.+?)(?:\.git)?/?")
_HUB_NAME = re.compile(r"(?:^|datasets/|[\s:])([\w.-]+)/([\w.-]+)(?:@|$)")
_PINNED_NAME = re.compile(r"[\w.-]+/[\w.-]+@[0-9a-f]{40}")
_SLURM_OPTIONS = frozenset(
    "account clusters comment exclude mail-user nodelist partition qos reservation wckey".split()  # noqa: SIM905
)
_COMMON_WORDS = frozenset(
    """admin all author batch build cluster com compute contact cpu data debug default dev ec2-user edu
    example general git github gitlab gmail google gpu home hotmail huggingface icloud info internal jovyan
    lab large local localdomain localhost login long mail main me medium net node none noreply normal org
    outlook proton protonmail research root runner scratch shared short small standard test tmp train ubuntu
    user users vm work worker yahoo""".split()  # noqa: SIM905
)
"""Logins, hosts, partitions and parts of addresses that point to nobody, and that ordinary text has."""
_ALSO_WORDS = frozenset(
    """best bias bill bin black brown can chance dev done early field free gate gates grant green her high
    hope key king lam lane list low man mark max may min new noise page pan park post power price rank read
    rich rule run seed sun tan the van von wait weight west white will win wood
    young""".split()  # noqa: SIM905
)
"""Names that are ordinary words too. To hide those in a sentence would show the name, and spoil the text."""


class Identities(Struct):
    """The texts to hide, by how each is looked for."""

    authors: dict[str, int] = {}
    """Each way of writing an author whole, with that author's number."""
    names: set[str] = set()
    """The parts of people's names, which count with a capital letter, or in a path or a handle."""
    words: set[str] = set()
    """Logins, hosts, accounts, folders and most names, which count wherever they stand, in any case."""
    asked: set[str] = set()
    """What the user has said to hide, which counts even inside a longer word."""
    owners: set[str] = set()
    """Hub accounts, which count before a slash even if they are common words."""
    hashes: set[str] = set()
    """The ids of commits, trees and records, which a search could find. Their beginnings count too."""
    kept: set[str] = set()
    """What the user has said is to stay, in lower case."""

    def add_words(self, *words: str) -> None:
        """Add each word that could point to someone."""
        for word in words:
            if (
                len(word) > 1
                and any(map(str.isalpha, word))
                and word.lower() not in _COMMON_WORDS | self.kept
            ):
                self.words.add(word)

    def add_person(self, written: str) -> None:
        """Add a person's name, its parts, and the handles that people make from those."""
        match = _NAME_AND_ADDRESS.fullmatch(written)
        name, address = match.groups() if match else (written, "")
        login, _, domain = address.partition("@")
        self.add_words(address, *login.split("+"))
        self.add_host(domain)
        for spelling in _spellings(name):
            parts = [part for part in re.findall(r"[^\s,.()]+", spelling) if len(part) > 1]
            self.names.update(part for part in parts if part.lower() not in _COMMON_WORDS | self.kept)
            self.add_words(
                *(part for part in (spelling, *parts) if len(part) > 2 and part.lower() not in _ALSO_WORDS)
            )
            if len(parts) > 1:
                self.add_words(parts[0] + parts[-1], parts[-1] + parts[0])
            if len(parts) > 1 and len(parts[-1]) > 3:
                self.add_words(parts[0][0] + parts[-1])

    def add_host(self, host: str) -> None:
        """Add a machine's name or a domain, and those of its parts that may name an institution."""
        labels = host.split(".")
        if not _COMMON_WORDS.issuperset(label.lower() for label in labels):
            self.add_words(host, *(label for label in labels if len(label) > 2))

    def add_folder(self, folder: str) -> None:
        """Add a folder outside the study, unless it is the system's. Its path may name a site or a group."""
        parts = folder.lower().split("/")
        harmless = _COMMON_FOLDERS | _COMMON_WORDS | self.kept
        if parts[0] not in _SYSTEM_FOLDERS and not harmless.issuperset(parts):
            self.add_words(folder)

    def add_hub_name(self, address: str, commit: str = "") -> None:
        """Add the owner and the commit of a model or a data set, since any account may be the authors'."""
        match = _HUB_NAME.search(address)
        if match is None or match[1].lower() in self.kept:
            return
        owner, name = match.groups()
        self.hashes.add(commit or address.partition("@")[2].partition("/")[0])
        self.owners.add(owner)
        # A model's name may hold its owner's inside a longer word, as Qwen3 and AdaLabLM do.
        inside = "[._-]?".join(map(re.escape, re.split("[._-]", owner)))
        self.add_words(owner, *re.findall(f"[a-z0-9]*{inside}[a-z0-9]*", name, re.IGNORECASE))


def _spellings(name: str) -> set[str]:
    """Return a name with its accents composed, decomposed and left out."""
    decomposed = unicodedata.normalize("NFD", name)
    plain = "".join(character for character in decomposed if not unicodedata.combining(character))
    return {unicodedata.normalize("NFC", name), decomposed, plain}


def find_identities(workspace: Workspace, hide: Iterable[str], keep: Iterable[str]) -> Identities:
    """Return what identifies a study's authors, with the words to `hide` too and less those to `keep`."""
    identities = Identities(kept={word.lower() for word in keep})
    records = workspace.ledger.records()
    _add_authors(identities, records)
    for record in records:
        _add_record(identities, record)
    if workspace.ledger.repository:
        _add_repository(identities, workspace.ledger.repository)
    identities.add_words(str(workspace.root), *_HOME.findall(str(workspace.root)))
    identities.add_host(os.uname().nodename)
    with suppress(KeyError, OSError):  # A container's user may have no name.
        identities.add_words(getpass.getuser())
    identities.asked.update(word.strip() for word in hide if word.strip())
    return identities


def _add_authors(identities: Identities, records: list[Record]) -> None:
    """Number the authors in the order in which they first wrote. A name may have several addresses."""
    numbers: dict[str, int] = {}
    for author in dict.fromkeys(record.author for record in records):
        match = _NAME_AND_ADDRESS.fullmatch(author)
        name = match[1] if match else author
        number = numbers.setdefault(name, len(numbers) + 1)
        for written in (author, name):
            if written and written.lower() not in _COMMON_WORDS | identities.kept:
                identities.authors[" ".join(written.split())] = number
        identities.add_person(author)


def _add_record(identities: Identities, record: Record) -> None:
    identities.hashes.add(record.hash)
    body = body_of(record)
    if isinstance(body, Seal):  # It holds only a signature or a timestamp.
        return
    for text in maskable_texts(body):
        identities.add_words(*_HOME.findall(text))
        if path := _ABSOLUTE_PATH.fullmatch(text):
            identities.add_folder(path[1])
    if isinstance(body, PlanEntry | Run) and body.commit:
        identities.hashes.add(body.commit)
    if isinstance(body, PlanEntry):
        _add_plan(identities, body)
    if isinstance(body, Run):
        identities.add_host(body.host)
        identities.hashes.update(cited.lineage for cited in body.other_tries)
    if isinstance(body, Result):
        identities.add_host(body.facts.get("node", ""))


def _add_plan(identities: Identities, entry: PlanEntry) -> None:
    if entry.snapshot and entry.snapshot.tree:
        identities.hashes.add(entry.snapshot.tree)
    for name in names_in_front_matter(entry.plan.prose):
        identities.add_person(name)
    for phase in (*entry.plan.phases.values(), *entry.smoke.values()):
        _add_cluster(identities, phase)
        _add_models(identities, phase)


def _add_cluster(identities: Identities, phase: Phase) -> None:
    """Add the names in Slurm's options, which may be lists such as `heron[01-04],egret`."""
    for option, value in phase.resources.slurm.items():
        if option in _SLURM_OPTIONS:
            names = re.findall(r"[\w.@-]+", value)
            identities.add_words(*(name for name in names if name.lower() not in _ALSO_WORDS))


def _add_models(identities: Identities, phase: Phase) -> None:
    """Add the owner of each model and data set that a phase names, on a hub or at a service."""
    for address, commit in phase.revisions.items():
        identities.add_hub_name(address, commit)
    for address in phase.hub.values():
        identities.add_hub_name(address)
    for settings in (phase.options, *phase.cell_options.values()):
        for text in filter(_PINNED_NAME.fullmatch, maskable_texts(settings)):
            identities.add_hub_name(text)
        for name in _model_names(settings):
            identities.add_hub_name(name)
            if name.startswith("ft:"):  # OpenAI calls a tuned model ft:BASE:ORGANISATION:SUFFIX:ID.
                identities.add_words(*name.split(":")[2::2])


def _model_names(settings: Mapping[str, object]) -> Iterator[str]:
    """Yield each setting `model`, at any depth, that is no folder of the study."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _model_names(value)
        elif key == "model" and isinstance(value, str) and not value.startswith("."):
            yield value


def _add_repository(identities: Identities, repository: Repository) -> None:
    """Add git's commits, whoever made those of the study, and the hosts and accounts of its remotes."""
    identities.hashes.update(repository.ask("rev-list", "--all", may_fail=True).decode().split())
    form = "--format=%an <%ae>%n%cn <%ce>%n%(trailers:key=Co-authored-by,valueonly)"
    log = repository.ask("log", "--all", "--no-show-signature", form, "--", ".", may_fail=True)
    for person in {*log.decode(errors="replace").splitlines(), repository.author}:
        identities.add_person(person)
    for url in repository.settings(r"^remote\..*\.(push)?url$").values():
        identities.add_words(url, *_HOME.findall(url))
        if match := _REMOTE.fullmatch(url):
            login, host, path = match.groups("")
            identities.add_host(host)
            identities.add_words(login, *path.split("/")[:-1])
            if "/" in path:
                identities.add_words(path)
