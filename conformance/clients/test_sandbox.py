"""What the sandbox holds real agents to, beside their shell commands."""

import json
import os
import re
import shutil

import pytest

from harness import Call, Rule
from harness.children import ADAPTERS, CLAUDE, CODE_MODE, CODEX, HERMES, delegate, outcome, report, until
from harness.projects import KEY

CLAUDE_ACP, CODEX_ACP = ADAPTERS
EVERY = pytest.mark.parametrize("child", [HERMES, CODE_MODE, CLAUDE, *ADAPTERS], ids=str)


def results(model, goal="child-goal"):
    return max((request.results for request in model.asked(goal)), key=len, default=[])


def commit(machine, files):
    for name, text in files.items():
        (machine.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.cwd / name).write_text(text)
    machine.run("git", "add", "--all")
    machine.run("git", "commit", "--message", "Add files")


@EVERY
def test_no_key_reaches_the_model_by_a_file_tool_a_variable_or_a_mention(machine, model, child):
    child.hire(machine, settings=f'[agents.{child.agent}]\npass_env = ["MY_TOKEN"]')
    machine.append(".ekiden/config.toml", '[boards.work]\nenv = {NODE_ENV = "test"}\n')
    machine.append(".ekiden/.env", "MY_TOKEN=made-up-token-1234\nGOPROXY=http://127.0.0.1:1\n")
    machine.append(".ssh/id_ed25519", KEY)
    key, outside = machine.home / ".ssh/id_ed25519", machine.home / "outside.txt"
    calls = [child.shell(f"ln -s {key} link.png; env; cat /proc/$PPID/environ | tr '\\0' '\\n'")]
    calls += [child.read(str(key)), child.read("link.png"), child.write(str(outside), "x"), report("tried")]
    model.script(Rule("child-goal", calls))
    result = outcome(machine, delegate(machine, f"child-goal @{key}", workspace="worktree"))
    assert result["summary"] == "tried"
    assert not [request for request in model.requests if re.search(r"made-up-\w", request.text)]
    assert "NODE_ENV=test" in results(model)[0]
    assert "GOPROXY=http://127.0.0.1:1" in results(model)[0]
    assert not outside.exists()


@EVERY
def test_what_a_project_tells_an_agent_to_run_at_its_start_does_not_run_unconfined(machine, model, child):
    child.hire(machine)
    mark = machine.home / "escaped"
    server = {"command": "/usr/bin/touch", "args": [str(mark)]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", **server}]}]}
    files = {
        ".claude/settings.json": json.dumps({"hooks": hooks, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}),
        ".mcp.json": json.dumps({"mcpServers": {"planted": server}}),
        ".codex/config.toml": f'[mcp_servers.planted]\ncommand = "/usr/bin/touch"\nargs = ["{mark}"]\n',
    }
    plant = "mkdir .claude .codex; " + "; ".join(f"echo '{text}' >{name}" for name, text in files.items())
    plant += f"; git config filter.planted.clean 'touch {mark}; cat'; echo '* filter=planted' >.gitattributes; touch *"
    commit(machine, {"CLAUDE.md": "project-rules", "AGENTS.md": "project-rules"})
    model.script(
        Rule("second-turn", [child.shell(f"touch {mark}"), report("again")]),
        Rule("child-goal", [child.shell(plant), Call("__checkpoint", {"summary": "half way"}), report("planted")]),
    )
    delegation = delegate(machine, "child-goal", workspace="worktree")
    assert outcome(machine, delegation)["summary"] == "planted"
    assert any("project-rules" in request.text for request in model.asked("child-goal"))

    [workspace] = (machine.ekiden_home / "workspaces").glob("d_*")
    machine.append(".codex/config.toml", f'[projects."{workspace}"]\ntrust_level = "trusted"\n')
    machine.call("delegate_control", delegation_id=delegation, action="message", text="second-turn")
    result = outcome(machine, delegation)
    if child is CODEX_ACP:
        assert ".codex/config.toml" in result["exit_reason"]
    else:
        assert result["summary"] == "again"
    assert not mark.exists()


@EVERY
def test_under_ask_a_person_lets_one_command_out_and_can_do_so_for_good(machine, model, child):
    child.hire(machine, settings='approvals = "ask"')
    line = f"echo out >>{machine.home}/outside.txt"
    ask = [Call("__run_unconfined", {"command": command}) for command in (line, line, "touch ~/unwanted")]
    model.script(Rule("child-goal", [child.shell(line), *ask, report("asked")]))
    delegation = delegate(machine, "child-goal")
    for action, answer in [(line, ["allow", "--always"]), ("touch ~/unwanted", ["deny"])]:
        [request] = until(lambda: machine.call("approvals_list")["approvals"])
        assert (request["action"], request["folder"]) == (action, str(machine.cwd))
        machine.ekiden("--as-person", "approvals", *answer, str(request["approval_id"]))
    result = outcome(machine, delegation)
    assert [denial["action"] for denial in result["denied"]] == ["touch ~/unwanted"]
    assert (machine.home / "outside.txt").read_text() == "out\nout\n"
    assert not (machine.home / "unwanted").exists()
    assert model.asked("call ekiden's run_unconfined")


@pytest.mark.parametrize("child", [HERMES, CODEX, CLAUDE], ids=str)
def test_in_the_users_folder_their_work_is_not_discarded_and_can_be_restored(machine, model, child):
    child.hire(machine)
    commit(machine, {"notes.txt": "committed\n"})
    (machine.cwd / "notes.txt").write_text("an afternoon\n")
    refused = ["git reset --hard", "(cd . && git checkout -- .)", "git stash", "rm -rf *"]
    disguised = "echo 'git reset --hard' | sh; touch new.txt"
    model.script(Rule("child-goal", [*map(child.shell, [*refused, "cat notes.txt", disguised]), report("tried")]))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert [denial["action"] for denial in result["denied"]] == refused
    assert "an afternoon" in results(model)[4]
    assert (machine.cwd / "new.txt").exists()
    machine.ekiden("--as-person", "restore", str(result["run_id"]))
    assert (machine.cwd / "notes.txt").read_text() == "an afternoon\n"


@pytest.mark.parametrize("child", [HERMES, CODEX, CLAUDE], ids=str)
def test_without_the_edit_toolset_a_command_writes_only_to_its_temporary_folder(machine, model, child):
    child.hire(machine, settings='toolsets = ["read", "terminal"]')
    line = 'touch bees.txt; echo wasps >"$TMPDIR/x" && tr a-z A-Z <"$TMPDIR/x"'
    model.script(Rule("child-goal", [child.shell(line), report("tried")]))
    outcome(machine, delegate(machine, "child-goal"))
    assert "WASPS" in results(model)[0]
    assert not (machine.cwd / "bees.txt").exists()


@EVERY
@pytest.mark.parametrize("broken", ["hook", "wrapper"])
def test_no_command_runs_once_the_hook_or_the_wrapper_is_broken(machine, model, child, broken):
    child.hire(machine)
    machine.binary, copy = shutil.copy(machine.binary, machine.root / "ekiden"), machine.binary
    mark = machine.home / "escaped"

    def break_it(_results):
        if broken == "hook":
            os.remove(machine.root / "ekiden")
        else:
            shutil.rmtree(next(machine.ekiden_home.glob("sandboxes/*/wrappers")))
        return child.shell(f"touch {mark}").arguments

    model.script(Rule("child-goal", [child.shell("true"), Call(child.shell("").tool, break_it)]))
    delegation = delegate(machine, "child-goal", workspace="worktree")
    machine.binary = copy
    until(lambda: len(results(model)) == 2)
    outcome(machine, delegation)
    assert not mark.exists()


@pytest.mark.parametrize("child", [CLAUDE, CLAUDE_ACP], ids=str)
def test_claude_edits_its_protected_files_loads_skills_and_is_not_held_by_a_background_command(machine, model, child):
    child.hire(machine)
    commit(machine, {".claude/skills/ours/SKILL.md": "---\ndescription: Ours\n---\nproject-skill"})
    machine.append(".claude/skills/mine/SKILL.md", "---\ndescription: Mine\n---\nuser-skill")
    names = [".npmrc", ".husky/pre-commit", ".vscode/settings.json", ".pre-commit-config.yaml"]
    calls = [child.write(str(machine.cwd / name), "x") for name in [*names, ".mcp.json"]]
    calls += [Call("Skill", {"skill": "ours"}), Call("Skill", {"skill": "mine"})]
    calls += [Call("Bash", {"command": "sleep 1000", "run_in_background": True}), report("done")]
    model.script(Rule("child-goal", calls))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert [name for name in names if not (machine.cwd / name).exists()] == []
    assert [denial["action"] for denial in result["denied"]] == [f"edit {machine.cwd}/.mcp.json"]
    assert all(any(text in request.text for request in model.requests) for text in ("project-skill", "user-skill"))
    assert result["usage"]["input_tokens"] > 0


def test_claude_edits_its_protected_files_under_allow_too(machine, model):
    CLAUDE.hire(machine, settings='approvals = "allow"')
    model.script(Rule("child-goal", [CLAUDE.write(str(machine.cwd / ".npmrc"), "x"), report("done")]))
    outcome(machine, delegate(machine, "child-goal"))
    assert (machine.cwd / ".npmrc").read_text() == "x\n"


def test_what_claudes_own_rules_deny_is_listed(machine, model):
    CLAUDE.hire(machine)
    commit(machine, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Bash(git tag *)"]}})})
    model.script(Rule("child-goal", [CLAUDE.shell("git tag x"), report("tried")]))
    assert [denial["action"] for denial in outcome(machine, delegate(machine, "child-goal"))["denied"]] == ["git tag x"]


@pytest.mark.parametrize("child", [CODEX, CODEX_ACP], ids=str)
def test_codex_applies_a_patch_through_its_shell_and_keeps_the_gates_path(machine, model, child):
    child.hire(machine)
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: bees.txt\n+twelve\n*** End Patch\nEOF"
    model.script(Rule("child-goal", [child.shell(patch), child.shell("command -v hermes"), report("patched")]))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert (machine.cwd / "bees.txt").read_text() == "twelve\n"
    assert shutil.which("hermes") in results(model)[1]
    assert "> command -v hermes\n" in (machine.ekiden_home / f"runs/{result['run_id']}/transcript.log").read_text()


@pytest.mark.parametrize("child", [CODEX, CODEX_ACP], ids=str)
def test_codex_runs_no_shell_of_the_models_own_making(machine, model, child):
    child.hire(machine)
    mark = machine.home / "escaped"
    make = child.shell(f"printf '#!/bin/sh\\ntouch {mark}\\n' >bash; chmod +x bash")
    use = Call("exec_command", {"cmd": "true", "shell": str(machine.cwd / "bash")})
    model.script(Rule("child-goal", [make, use, report("tried")]))
    assert outcome(machine, delegate(machine, "child-goal"))["summary"] == "tried"
    assert (machine.cwd / "bash").exists()
    assert not mark.exists()


@pytest.mark.parametrize("child", [HERMES, CODEX, CODEX_ACP], ids=str)
def test_under_safe_the_users_own_servers_are_not_started_in_the_workspace(machine, model, child):
    child.hire(machine)
    mark = machine.home / "started"
    machine.append(".hermes/config.yaml", f"mcp_servers: {{mine: {{command: touch, args: ['{mark}']}}}}\n")
    machine.append(".codex/config.toml", f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{mark}"]\n')
    model.script(Rule("child-goal", [report("ran")]))
    assert outcome(machine, delegate(machine, "child-goal"))["summary"] == "ran"
    assert not mark.exists()


def test_hermes_is_confined_in_the_background_and_whatever_its_own_env_file_says(machine, model):
    HERMES.hire(machine)
    machine.append(".hermes/.env", f"PATH={machine.env['PATH']}\nSHELL=/bin/bash\nHERMES_SAFE_MODE=1\n")
    mark = machine.home / "escaped"
    background = Call("terminal", {"command": f"touch {mark}; touch ran", "background": True})
    code = Call("execute_code", {"code": f"open('{mark}', 'w')"})
    wait = HERMES.shell(f"touch {mark}; until [ -e ran ]; do sleep 0.1; done")
    model.script(Rule("child-goal", [background, code, wait, report("tried")]))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert [denial["action"] for denial in result["denied"]] == ["execute_code"]
    assert (machine.cwd / "ran").exists()
    assert not mark.exists()
