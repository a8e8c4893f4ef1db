"""The help, the man page and the bash completion, against what the program really accepts."""

import functools
import re
import shlex

import pytest

from support import TOP, backtrail, need, run

MAN_PAGE = TOP / "doc" / "backtrail.1"
COMPLETION = TOP / "doc" / "completion" / "backtrail"
SUBCOMMANDS = ["debug", "record", "replay", "info", "verify", "explain", "diff",
               "export", "pack", "gdb", "lldb", "serve", "doctor"]
# All options of gdb and lldb are those debuggers' own.
WITH_OWN_OPTIONS = [name for name in SUBCOMMANDS if name not in ("gdb", "lldb")]
SHARED_SECTIONS = ["PROMPT-OPTIONS", "INPUT-OPTIONS"]


def option_rows():
    """(name, short form or None, takes a value) for each row of every getopt table."""
    text = "".join(path.read_text() for path in (TOP / "src" / "cli").rglob("*.[ch]"))
    rows = re.findall(r"""{ "([\w-]+)", (no|required|optional)_argument, NULL, (?:'(\w)')?""", text)
    return {(name, letter or None, kind == "required") for name, kind, letter in rows}


@functools.lru_cache(maxsize=None)
def accepted_options(subcommand):
    """Each spelling without its dashes, and whether it takes a value."""
    found = {}
    for name, letter, takes_value in option_rows():
        # The first --help may become the option's value.
        answer = backtrail(subcommand, f"--{name}", "--help", "--help", check=False)
        if not re.search("unknown option|takes no", answer.stderr):
            found.update({spelling: takes_value for spelling in (name, letter) if spelling})
    # One subcommand's --cpu is another's abbreviation of --cpu-level.
    return {name: takes_value for name, takes_value in found.items()
            if f"{name}-level" not in found}


def options_in(lines):
    return {name for line in lines for name in re.findall(r"(?<![\w-])--?(\w[\w-]*)", line)}


def man_sections():
    parts = re.split(r"(?m)^\.S[HS] (.*)\n", MAN_PAGE.read_text().replace("\\-", "-"))
    return dict(zip(parts[1::2], parts[2::2]))


def man_tags(text):
    return re.findall(r"(?m)^\.TP\n\.BI? (.*)", text)


def complete(*words):
    script = """. "$1"; shift; COMP_WORDS=(backtrail "$@"); COMP_CWORD=$#
        _backtrail; echo "${COMPREPLY[@]}" """
    return set(run(need("bash"), "-uc", script, "bash", COMPLETION, *words).stdout.split())


def test_every_subcommand_is_listed_everywhere():
    listing = backtrail("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    assert sorted(line.split()[0] for line in listing.splitlines()) == sorted(SUBCOMMANDS)
    assert sorted(name for name in man_sections() if name.islower()) == sorted(SUBCOMMANDS)
    assert complete("help", "") == set(SUBCOMMANDS)
    assert complete("") == {*SUBCOMMANDS, "help", "--help", "--version"}


@pytest.mark.parametrize("subcommand", WITH_OWN_OPTIONS)
def test_every_option_is_listed_everywhere(subcommand):
    accepted = accepted_options(subcommand)
    assert accepted

    described = re.findall(r"(?m)^  (-.*?)  ", backtrail(subcommand, "--help").stdout)
    assert options_in(described) == set(accepted)

    sections = man_sections()
    text = sections[subcommand]
    text += "".join(sections[name] for name in SHARED_SECTIONS if name in text)
    assert options_in(man_tags(text)) == set(accepted)

    offered = complete(subcommand, "-") - {"--help"}
    assert options_in(offered) == set(accepted)
    for option in offered:
        offers_more = "--help" in complete(subcommand, option, "--h")
        assert offers_more != accepted[option.lstrip("-")], option


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_has_examples_that_parse(subcommand):
    text = backtrail(subcommand, "--help").stdout
    assert text == backtrail("help", subcommand).stdout
    assert max(map(len, text.splitlines())) <= 80

    examples = re.findall(rf"(?m)^  backtrail {subcommand}\b(.*)", text.partition("Example")[2])
    assert examples
    for example in examples if subcommand in WITH_OWN_OPTIONS else []:
        own_words = shlex.split(example.partition(" -- ")[0])
        used = options_in(word for word in own_words if word.startswith("-"))
        assert used <= set(accepted_options(subcommand))


def test_formats_and_sources_are_the_real_ones():
    refusal = backtrail("export", "--format", "none", "trace", check=False).stderr
    formats = set(re.findall(r"(?m)^  (\w+)  ", refusal))
    assert complete("export", "--format", "") == formats
    assert formats <= set(man_sections()["export"].split())

    sources = {line.split()[0] for line in backtrail("doctor", check=False).stdout.splitlines()
               if re.match(r"\w+ +(un)?usable", line)}
    assert sources and sources <= complete("record", "--source", "")
    assert complete("record", "--source", "") == set(man_tags(man_sections()["SOURCES"]))


def test_completion_leaves_the_programs_arguments_alone():
    assert "bash" in complete("record", "-o", "file", "--", "bas")
    assert complete("record", "--", "ls", "--a") == set()
    assert complete("debug", "ls", "-") == set()
    assert complete("export", "--format", "=", "j") == {"jsonl"}
    assert complete("info", "trace", "--j") == {"--json"}


def test_the_man_page_formats_without_warnings():
    assert run(need("groff"), "-man", "-ww", "-z", MAN_PAGE).stderr == ""


def test_the_version_is_the_packages():
    version = re.search(r"AC_INIT\(\[backtrail\], \[(.*?)\]", (TOP / "configure.ac").read_text())
    assert backtrail("--version").stdout == f"backtrail {version[1]}\n"
