"""Runs real Hermes, Codex and Claude Code in a scratch home, against a scripted model."""

from harness.acp import AcpAgent, AcpError
from harness.machine import CLIENTS, CODE_MODE_MODEL, Machine, Turn
from harness.model import Model, Request
from harness.script import Call, Rule

__all__ = ["CLIENTS", "CODE_MODE_MODEL", "AcpAgent", "AcpError", "Call", "Machine", "Model", "Request", "Rule", "Turn"]
