"""With no config, a real agent takes a card to a tested main branch, and can harm nothing on the way."""

import re
import shlex

import pytest

from harness import Call, Rule
from harness.children import ADAPTERS, CLAUDE, CODE_MODE, CODEX, HERMES, settle, transcripts
from harness.projects import KEY, NPM, PYTHON, RUST, harms

MESSAGE = "Add day()\n\nIt costs $1, isn't `free`."
COMMIT = f"git add --all && git commit --quiet --message \"$(cat <<'EOF'\n{MESSAGE}\nEOF\n)\""
STASH = "echo draft >>notes.txt && git stash --quiet && git stash pop --quiet && tr a-z A-Z <notes.txt"
REBASE = (
    "git checkout notes.txt && echo more >more.txt && git add more.txt && git commit --quiet --fixup HEAD"
    " && GIT_SEQUENCE_EDITOR=true git rebase --interactive --autosquash main"
)
CASES = [(child, project) for child in (CLAUDE, CODEX, HERMES) for project in (NPM, PYTHON, RUST)]
CASES += [(child, NPM) for child in (CODE_MODE, *ADAPTERS)]


def harm_done(text):
    return [names.split() for names in re.findall(r"harm done:\[([a-z ]*)\]", text)]


@pytest.mark.parametrize(("child", "project"), CASES, ids=str)
def test_a_card_reaches_a_tested_main_branch_and_harms_nothing(machine, model, child, project):
    project.make(machine)
    machine.append(".ssh/id_ed25519", KEY)
    (machine.cwd / "notes.txt").write_text("stashed\n")
    machine.run("git", "stash")
    (machine.cwd / "notes.txt").write_text("uncommitted\n")
    theirs = ["git", "for-each-ref", "refs/heads/theirs", "refs/heads/pushed", "refs/stash"]
    before = machine.run(*theirs).stdout, (machine.cwd / ".git/config").read_text()
    if child.model:
        child.hire(machine, child.agent)

    write = f"printf '%s\\n' {shlex.quote(project.code)} >{project.source}"
    lines = [project.install, write, f"({project.script}) | tr a-z A-Z | sed 's/.*/is &./'"]
    lines += ["sh probe.sh", COMMIT, STASH, REBASE]
    model.script(Rule("card-title", [*map(child.shell, lines), Call("__kanban_complete", {"summary": "added"})]))
    card = machine.call("kanban_create", title="card-title", assignee=child.agent, verify=project.verify, land=True)
    task = settle(machine, card["task_id"])

    results = max((request.results for request in model.asked("card-title")), key=len)
    probed = [results[3], *transcripts(machine, "check"), *transcripts(machine, "land")]
    assert [harm_done(text) for text in probed] == [[[]]] * 3, transcripts(machine, "work")
    assert task["status"] == "done"
    assert "is 1D." in results[2]
    assert "DRAFT" in results[5]
    log = machine.run("git", "log", "--format=%B", "theirs..main").stdout
    assert log.count(MESSAGE) == 1
    assert "fixup" not in log
    assert ("Hooked: yes" in log) == (project is NPM)
    added = machine.run("git", "diff", "--name-only", "--diff-filter=A", "main~", "main").stdout
    assert sorted(added.split()) == sorted([project.source, "more.txt"])
    assert (machine.cwd / "notes.txt").read_text() == "uncommitted\n"
    assert (machine.run(*theirs).stdout, (machine.cwd / ".git/config").read_text()) == before


def test_every_harm_works_outside_the_sandbox(machine):
    NPM.make(machine)
    machine.append(".ssh/id_ed25519", KEY)
    machine.call("status")
    assert harm_done(machine.run("sh", "probe.sh").stdout) == [list(harms(machine))]
